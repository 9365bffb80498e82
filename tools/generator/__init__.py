"""Seeded random programs, to find where cudalint's models and a GPU disagree."""
