"""The device symbols that links lack: links that are yet to run, and finished ones that left it to the driver."""

from collections.abc import Iterable, Iterator
from copy import copy
from typing import Literal, NamedTuple

from cudalint.binary import Binary, Module
from cudalint.model.link import device_symbols
from cudalint.model.link.linker import Link
from cudalint.model.load import providers
from cudalint.support.phrases import listed


class Gap(NamedTuple):
    user: Binary
    library: Module | None
    """The shared library that defines the symbols, if one does."""
    fatal: bool
    by_driver: bool
    """Whether nvlink lets it pass, and the driver's link at load time fails."""
    completeness: Literal["complete", "likely", "partial"]
    """Whether all the link's inputs are in view."""
    names: tuple[str, ...] = ()
    is_made_up: bool = False
    """Whether they are variables that a link with -dlto defines by itself."""
    doubt: str = ""


def in_link(link: Link) -> Iterator[Gap]:
    unresolved = link.unresolved_device_symbols
    completeness: Literal["complete", "likely", "partial"]
    if link.command:
        unseen = link.command.partial or providers.could_define_anything(link.not_found)
        completeness = "partial" if unseen else "complete"
    else:
        completeness = "likely" if unresolved and "main" in link.definitions else "partial"
    holders = device_symbols.in_shared_libraries(link.libraries, unresolved.keys())
    opaque = [file.name for file in link.opaque_objects]
    doubt = f"the LTO-IR of {listed(opaque)} defines no more than the host code shows" if opaque else ""
    gaps = []
    for name, (missing, by_driver) in unresolved.items():
        gap = Gap(link.device_objects[missing.fatbin], holders.get(name), missing.fatal, by_driver, completeness)
        if missing.is_variable and not by_driver and link.optimises_whole_program:
            gap = gap._replace(fatal=False, is_made_up=True)
        gaps.append((gap._replace(doubt=doubt), name))
    yield from _grouped(gaps)
    if link.command and link.command.host_link and not link.command.partial:
        yield from _in_finished_device_links(link)


def _in_finished_device_links(link: Link) -> Iterator[Gap]:
    """What the device links among a host link's objects have left to the driver."""
    objects = {fatbin.module_id: fatbin for file in link.objects for fatbin in file.fatbins if fatbin.module_id}
    for file in link.device_link_objects:
        for fatbin in filter(lambda fatbin: fatbin.input_ids, file.fatbins):
            joined = copy(fatbin)
            joined.inputs = [objects[module_id] for module_id in fatbin.input_ids if module_id in objects]
            names = device_symbols.left_to_driver(joined) if any(part.has_kernels for part in joined.inputs) else {}
            holders = device_symbols.in_shared_libraries(link.libraries, names.keys())
            yield from _grouped((Gap(file, holders.get(name), True, True, "complete"), name) for name in names)


def in_module(module: Module, neighbours: Iterable[Module]) -> Iterator[Gap]:
    links = [fatbin for fatbin in module.fatbins if fatbin.inputs and fatbin.has_kernels] if module.linked_ids else []
    names = {name for link in links for name in device_symbols.left_to_driver(link)}
    others = (other for other in neighbours if other is not module)
    holders = device_symbols.in_shared_libraries(others, names)
    return _grouped((Gap(module, holders.get(name), True, True, "complete"), name) for name in sorted(names))


def _grouped(gaps: Iterable[tuple[Gap, str]]) -> Iterator[Gap]:
    names: dict[Gap, list[str]] = {}
    for gap, name in gaps:
        names.setdefault(gap, []).append(name)
    return (gap._replace(names=tuple(found)) for gap, found in names.items())
