"""Which file of a build defines a device symbol, and what keeps a device link from taking it there."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from cudalint.binary import Archive, Binary, Module, ObjectFile
from cudalint.model.driver.images import offered_to_link
from cudalint.model.link import device_symbols
from cudalint.model.link.linker import Link

Obstacle = Literal["", "shared-library", "whole-program", "architecture", "host-only", "linked-already"]


class Definer(NamedTuple):
    file: Binary
    """An input of a link: an object, an archive or a shared library."""
    part: Binary
    """The file itself, or its member."""
    obstacle: Obstacle
    lacking: tuple[int, ...] = ()
    """The architectures of the link that it has no code for."""
    is_hidden: bool = False
    """Whether the link's command gives it to the host linker alone."""


def definers_in(files: Iterable[Binary], name: str, architectures: Sequence[int]) -> Iterator[Definer]:
    for file in files:
        if isinstance(file, Module):
            if not file.is_executable and device_symbols.in_shared_libraries([file], {name}):
                yield Definer(file, file, "shared-library")
            continue
        for part in file.parts:
            if isinstance(part, ObjectFile) and (definer := _in_object(file, part, name, architectures)):
                yield definer


def _in_object(file: Binary, part: ObjectFile, name: str, architectures: Sequence[int]) -> Definer | None:
    # nvcc gives each device function a host placeholder. It is all that is left of one that a whole-program
    # compilation has dropped, and all that can be read of one in LTO-IR.
    has_host_symbol = name in part.definitions
    for fatbin in part.fatbins:
        if fatbin.role == "whole" and (has_host_symbol or name in fatbin.registration.variables):
            return Definer(file, part, "whole-program")
        if fatbin.role != "relocatable" or fatbin.is_device_runtime:
            continue
        if name in fatbin.code(fatbin.sample).defined if fatbin.sample else has_host_symbol:
            lacking = tuple(arch for arch in architectures if not offered_to_link(fatbin, arch))
            return Definer(file, part, "architecture" if lacking else "", lacking)
    return Definer(file, part, "host-only") if has_host_symbol else None


def on_link(link: Link, name: str, architectures: Sequence[int]) -> Iterator[Definer]:
    """The same among a link's inputs, of which nvlink may see fewer than the host linker."""
    taken = set(link.device_objects.values())
    for given in link.inputs:
        for definer in definers_in([given.binary], name, architectures):
            if given.host_only:
                yield definer._replace(is_hidden=True)
            elif definer.obstacle or definer.part in taken:
                yield definer
            else:
                yield definer._replace(obstacle="linked-already")


def likeliest(definers: Iterable[Definer]) -> Definer | None:
    """A library that is ready for the link comes first, and a host function that may be a mere namesake last."""

    def rank(definer: Definer) -> tuple[bool, bool, bool, bool]:
        is_library = isinstance(definer.file, Archive | Module)
        is_ready = definer.obstacle in ("", "shared-library")
        return definer.obstacle == "host-only", not is_ready, not is_library, isinstance(definer.file, Module)

    return min(definers, key=rank, default=None)
