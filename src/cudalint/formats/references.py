"""The ways in which host code names an address, whatever the processor."""

Reference = tuple[int, int, int]
"""Where in the code, in which of the ways below, and which address. A plain tuple, as there are very many."""

CALL = 1
"""Calls it, or jumps to it."""
SLOT_CALL = 2
"""Calls what the word at that address points to."""
ADDRESS = 3
"""Takes the address."""
LOAD = 4
"""Reads or writes the word at that address."""
