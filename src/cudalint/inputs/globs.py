"""Expands the patterns that a shell has left alone. Python's own `**` follows links in circles, and recurses."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase


def is_pattern(path: str) -> bool:
    return not os.path.lexists(path) and _has_wildcard(path)


def exists(path: str) -> bool:
    """Whether a path, or anything that matches it, is there."""
    return bool(matches(path)) if is_pattern(path) else os.path.lexists(path)


def matches(pattern: str) -> list[str]:
    drive, rest = os.path.splitdrive(pattern)
    found = [drive + os.sep if os.path.isabs(pattern) else drive]
    for part in filter(None, re.split(r"[/\\]" if os.name == "nt" else "/", rest)):
        if part == "**":
            found = list(_everything_below(found))
        elif _has_wildcard(part):
            found = [os.path.join(top, name) for top in found for name in _names(top, part) if fnmatchcase(name, part)]
        else:
            found = [path for top in found if os.path.lexists(path := os.path.join(top, part))]
    return sorted(path for path in set(found) if path and (os.path.isdir(path) or not pattern.endswith("/")))


def _has_wildcard(text: str) -> bool:
    return any(char in text for char in "*?[")


def _names(folder: str, pattern: str) -> list[str]:
    """As in a shell, a wildcard does not match a leading dot."""
    try:
        names = os.listdir(folder or os.curdir)
    except OSError, ValueError:
        return []
    return sorted(name for name in names if pattern.startswith(".") or not name.startswith("."))


def _everything_below(tops: list[str]) -> Iterator[str]:
    visited: set[tuple[int, int]] = set()
    pending = [top for top in reversed(tops) if os.path.isdir(top or os.curdir)]
    while pending:
        path = pending.pop()
        if os.path.isdir(path or os.curdir):
            status = os.stat(path or os.curdir)
            if (status.st_dev, status.st_ino) in visited:
                continue
            visited.add((status.st_dev, status.st_ino))
            below = [os.path.join(path, name) for name in _names(path, "*")]
            # Links come last, so that a folder is found under its real name.
            pending[:0] = filter(os.path.islink, below)
            pending += (entry for entry in below if not os.path.islink(entry))
        yield path
