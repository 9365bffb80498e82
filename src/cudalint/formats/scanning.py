"""Searches in megabytes of code or names. StringZilla's is ten times as fast as `bytes.find` on these."""

from collections.abc import Callable, Iterator

import stringzilla

find: Callable[[bytes | bytearray, bytes, int, int], int] = stringzilla.find
count: Callable[[bytes | bytearray, bytes, int, int], int] = stringzilla.count
"""Each takes the data, the needle, a start and an end."""


def occurrences(data: bytes | bytearray, needle: bytes, start: int = 0, end: int | None = None) -> Iterator[int]:
    end = len(data) if end is None else end
    while (at := find(data, needle, start, end)) >= 0:
        yield at
        start = at + 1
