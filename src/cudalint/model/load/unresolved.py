"""The symbols that a module imports and that nothing defines."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from cudalint.binary import Module
from cudalint.formats import elf
from cudalint.model.load.loader import Process
from cudalint.support.context import current_run

if TYPE_CHECKING:
    from cudalint.model.link.linker import Link


def unresolved(
    process: Process, module: Module, wanted: Callable[[str], object], links: Iterable[Link] = ()
) -> list[str]:
    """Those of the `wanted` names that neither its process defines, nor a link that is yet to run."""
    dynamic = module.dynamic
    return [
        name
        for name in current_run().once(_imports_where, module, wanted)
        if dynamic.symbols[dynamic.imports[name]].binding != elf.STB_WEAK
        and process.bind(module, dynamic.imports[name]) is None
        and not any(link.offers_to_libraries(name) for link in links)
    ]


def _imports_where(module: Module, wanted: Callable[[str], object]) -> list[str]:
    return list(filter(wanted, module.dynamic.imports))
