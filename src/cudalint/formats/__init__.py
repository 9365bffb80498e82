"""Bytes to records. Nothing here knows about programs or rules."""
