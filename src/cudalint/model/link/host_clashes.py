"""The symbols that two of the host linker's inputs define."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from cudalint.binary import ObjectFile
from cudalint.formats import elf
from cudalint.model.link.linker import Link

_SHN_COMMON = 0xFFF2


class HostClash(NamedTuple):
    first: ObjectFile
    second: ObjectFile
    """The same file, if the command names it twice."""
    names: list[str]


def host_clashes(link: Link, wanted: Callable[[ObjectFile, str], bool]) -> Iterator[HostClash]:
    command = link.command
    if command and (not command.host_link or command.makes_archive or command.allow_multiple_definitions):
        return
    if link.has_loose_objects:
        yield from clashes_among((*link.objects, *link.repeated_objects), wanted)


def clashes_among(files: Iterable[ObjectFile], wanted: Callable[[ObjectFile, str], bool]) -> Iterator[HostClash]:
    owners: dict[str, ObjectFile] = {}
    clashes: dict[tuple[ObjectFile, ObjectFile], list[str]] = {}
    for file in files:
        for name, symbol in file.definitions.items() if file.has_device_code else ():
            if symbol.binding != elf.STB_GLOBAL or symbol.section == _SHN_COMMON:
                continue
            if name not in owners:
                owners[name] = file
            elif wanted(owners[name], name) or wanted(file, name):
                clashes.setdefault((owners[name], file), []).append(name)
    yield from (HostClash(first, second, names) for (first, second), names in clashes.items())
