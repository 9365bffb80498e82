"""The processes that an environment's imports form. A package's framework is loaded before it."""

import os
from collections.abc import Iterator, Sequence

from cudalint.binary import Module
from cudalint.model.installed.environment import Environment, Installed
from cudalint.model.load.loader import Process
from cudalint.model.load.search import LibrarySearch
from cudalint.model.processes import outermost_first


def environment_processes(
    environment: Environment, modules: Sequence[Module], preloaded: Sequence[Module], search: LibrarySearch
) -> Iterator[Process]:
    """Each executable, and each library that nothing among them needs, roots a process of its own. So does a plugin."""
    interpreters: dict[tuple[Installed, ...], Process] = {}
    reached: set[Module] = set()
    for root in outermost_first(modules):
        if root in reached and not root.is_python_extension:
            continue
        if root.is_executable:
            process = Process(search)
            process.start(root, [], preloaded)
        else:
            owner = environment.owners[root]
            first = (*owner.hosts, *([owner] if owner.is_framework else ()))
            if first not in interpreters:
                interpreters[first] = _interpreter(first, preloaded, search)
            process = interpreters[first].copy()
            process.open(root, "local")
        process.root = root
        reached.update(process.brought_by(root))
        yield process


def _interpreter(imported: Sequence[Installed], preloaded: Sequence[Module], search: LibrarySearch) -> Process:
    process = Process(search)
    process.start(None, [], preloaded)
    for package in (package for package in imported if package.is_framework):
        libraries = [module for module in package.modules if not module.is_executable]
        for library in libraries:
            if package.sources.opened_globally(os.path.basename(library.path).partition(".")[0]):
                process.open(library, "global")
        for library in _entry_extensions(libraries):
            process.open(library, "local")
    return process


def _entry_extensions(libraries: Sequence[Module]) -> list[Module]:
    """A framework's core is the extension at the top of its folder."""
    extensions = [module for module in libraries if module.is_python_extension]
    depth = min((module.path.count(os.sep) for module in extensions), default=0)
    return [module for module in extensions if module.path.count(os.sep) == depth]
