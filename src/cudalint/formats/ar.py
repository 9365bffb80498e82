"""Static archives: GNU, BSD and thin."""

from collections.abc import Iterator
from typing import NamedTuple

from cudalint import limits
from cudalint.formats.source import Source, text

_MAGIC_BYTES = 8
_HEADER_BYTES = 60
_INDEXES = (b"/", b"/SYM64/")
_LONG_NAMES = b"//"
_LONGEST_NAME = 4096


class Member(NamedTuple):
    name: str
    contents: Source | None
    """None in a thin archive, where `name` is a path from the archive's folder."""


def members(source: Source) -> Iterator[Member]:
    thin = source.read(0, _MAGIC_BYTES, "the archive header") == b"!<thin>\n"
    long_names = b""
    offset = _MAGIC_BYTES
    for _ in range(limits.ARCHIVE_MEMBERS):
        if offset >= source.size:
            return
        header = source.read(offset, _HEADER_BYTES, "a member's header")
        name, digits = header[:16].rstrip(), header[48:58].strip()
        if header[58:] != b"`\n" or not digits.isdigit():
            raise source.error(f"corrupt: no member header at byte {offset}")
        start = offset + _HEADER_BYTES
        size = 0 if thin and name not in (*_INDEXES, _LONG_NAMES) else int(digits)
        source.require(start, size, "a member")
        offset = start + size + size % 2
        if name == _LONG_NAMES:
            long_names = source.read(start, size, "the table of names")
            continue
        if name.startswith(b"/") and name[1:].isdigit():
            name = long_names[int(name[1:]) : int(name[1:]) + _LONGEST_NAME].partition(b"\n")[0]
        elif name.startswith(b"#1/") and name[3:].isdigit():
            length = min(int(name[3:]), size, _LONGEST_NAME)
            name, start, size = source.read(start, length).rstrip(b"\0"), start + length, size - length
        if name not in _INDEXES and not name.startswith(b"__.SYMDEF"):
            label = text(name.removesuffix(b"/"))
            yield Member(
                label, None if thin else source.slice(start, size, "a member", member_name(source, label))
            )
    raise source.error(f"more than {limits.ARCHIVE_MEMBERS} members")


def member_name(archive: Source, member: str) -> str:
    return f"{archive.name}({member})"
