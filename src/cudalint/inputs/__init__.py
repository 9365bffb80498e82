"""Turns paths into binaries on disk: named files, and the collections that folders and packages hold."""

from cudalint.inputs.discovery import discover

__all__ = ["discover"]
