"""GNU ld opens the libraries that a program's shared inputs need, to see that nothing stays undefined.

It looks where the loader would, and on -rpath and -rpath-link, but not on -L. Gold, lld and mold do not look at all.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

from cudalint import cuda
from cudalint.binary import Module
from cudalint.formats import elf
from cudalint.model.link.linker import Link
from cudalint.model.load import providers
from cudalint.model.load.loader import library_names
from cudalint.model.load.search import Found, LibrarySearch


class Unfound(NamedTuple):
    user: Module
    name: str
    symbols: list[str]
    is_certain: bool


def search_folders(link: Link) -> tuple[str, ...]:
    """Those that come before the library's own and the system's."""
    if (command := link.command) is None:
        return ()
    origin = os.path.dirname(command.output) or command.folder or "."
    rpaths = command.rpaths or command.environment.get("LD_RUN_PATH", "").split(os.pathsep)
    folders = [*rpaths, *command.environment.get("LD_LIBRARY_PATH", "").split(os.pathsep)]
    placed = [os.path.join(command.folder, folder) for folder in folders if folder and "$" not in folder]
    # ld takes $ORIGIN for the folder of the library that asks. The output's is tried too, to err towards finding.
    origins = {origin, *(os.path.dirname(library.path) or "." for library in link.libraries)}
    expanded = [
        folder.replace("${ORIGIN}", place).replace("$ORIGIN", place)
        for folder in folders
        for place in sorted(origins)
        if "$" in folder
    ]
    return *command.rpath_links, *placed, *expanded


def unfound_cuda_libraries(link: Link, search: LibrarySearch, is_certain: bool) -> Iterator[Unfound]:
    """`is_certain`: whether `search` has all the folders that the linker will try."""
    given = {name for library in link.libraries for name in library_names(library)}
    modules = list(link.kept_libraries)
    missing = []
    for module in modules:
        for name in module.dynamic.needed:
            if name in given or providers.is_system_library(name):
                continue
            if found := search.find(name, [Found(module, module.path)]):
                given.add(name)
                modules.append(found.module)
            elif (library := cuda.cuda_library(name)) and not providers.names_library(link.not_found, library.name):
                missing.append((module, name))
    for module, name in missing:
        if symbols := [
            symbol for symbol in _imported_from(module, name) if not _is_defined(module, symbol, link, modules)
        ]:
            yield Unfound(module, name, symbols, is_certain)


def _imported_from(module: Module, library: str) -> Iterator[str]:
    dynamic = module.dynamic
    for name, number in dynamic.imports.items():
        if dynamic.symbols[number].binding == elf.STB_WEAK:
            continue
        if stated := dynamic.library_of_import(name):
            if stated == library:
                yield name
        elif (api := providers.library_of(name)) and providers.names_library([library], api):
            yield name


def _is_defined(user: Module, symbol: str, link: Link, modules: list[Module]) -> bool:
    """A reference with a version is answered only by that version."""
    if user.dynamic.library_of_import(symbol):
        return False
    return link.offers_to_libraries(symbol) or any(
        other.dynamic.exported(symbol) for other in (*modules, *link.libraries)
    )
