"""Adds to a process the libraries that its code opens by constant names."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from cudalint.binary import Module
from cudalint.model.load import providers
from cudalint.model.load.loader import Process
from cudalint.model.runtime.liveness import Liveness
from cudalint.support.context import debug

if TYPE_CHECKING:
    from cudalint.hostcode.dlopen import Opening


def with_plugins(process: Process) -> list[Process]:
    """The process with all that it is sure to open, then a variant of that for each plugin that it may open.

    Two plugins that are opened under conditions may exclude each other, as the builds for two CUDA versions do.
    """
    perhaps: list[tuple[Module, Opening, Module]] = []
    for opener in _openers(process):
        names = {name for name in opener.library_names_in_data.values() if not _is_vendors(name)}
        found = {name: process.would_open(opener, name) for name in names}
        plugins = {name: file.module for name, file in found.items() if file and _may_hold_kernels(file.module)}
        for opening in opener.openings(plugins) if plugins else ():
            plugin = plugins[opening.name]
            debug("%s opens %s with dlopen", opener.name, plugin.name)
            if plugin in process.entries:
                continue
            liveness = Liveness(process)
            if _is_sure(liveness, opener, opening):
                _open(process, opener, opening, plugin)
            elif liveness.of(opener, [opening.function])[opening.function] != "dead":
                perhaps.append((opener, opening, plugin))
    variants = {}
    for opener, opening, plugin in perhaps:
        if plugin not in process.chains and plugin not in variants:
            variants[plugin] = process.copy()
            _open(variants[plugin], opener, opening, plugin)
    return [process, *variants.values()]


def _openers(process: Process) -> Iterator[Module]:
    """Plugins too, as they come. Without an executable, what the libraries underneath open is up to an unknown host."""
    done = 0
    while done < len(process.chains):
        modules = process.modules[done:]
        done += len(modules)
        for module in modules:
            if (process.executable or module in process.entries) and not _is_vendors(module.soname):
                yield module


def _may_hold_kernels(plugin: Module) -> bool:
    return plugin.has_device_code or not all(map(_is_vendors, plugin.dynamic.needed))


def _is_vendors(name: str) -> bool:
    return providers.is_nvidia_library(name) or providers.is_system_library(name)


def _is_sure(liveness: Liveness, opener: Module, opening: Opening) -> bool:
    from cudalint.model.runtime.guards import guard_of

    if not opening.is_unconditional:
        return False
    guard = guard_of(liveness, opener, opening.function)
    return guard.is_absent and not guard.from_outside


def _open(process: Process, opener: Module, opening: Opening, plugin: Module) -> None:
    process.open(plugin, "global" if opening.is_global else "local", opening.deep_binding, opener)
