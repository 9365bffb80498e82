"""Gathers the processes that the inputs form, each with the search that finds its libraries."""

from collections.abc import Iterable, Iterator, Sequence

from cudalint.binary import Binary, Module
from cudalint.config.settings import Settings
from cudalint.engine.workspace import Workspace
from cudalint.inputs.records import System
from cudalint.model.groups import Group
from cudalint.model.installed.environment import environments_of
from cudalint.model.load.loader import Process
from cudalint.model.load.search import LibrarySearch
from cudalint.model.processes import by_library_name, collection_processes, named_processes


def processes_of(
    named: Sequence[Binary],
    groups: Sequence[Group],
    preloaded: Sequence[Binary],
    workspace: Workspace,
    settings: Settings,
) -> Iterator[Process]:
    loaded_first = _modules(preloaded)
    # A link is given the stub on purpose; it says nothing of what the loader will find.
    is_link = any(binary.kind in ("object", "archive") for binary in named)
    loadable = [module for module in _modules(named) if not (is_link and module.is_stub_driver)]
    answering = by_library_name(() if settings.separate else loadable) | by_library_name(loaded_first)
    placed = set(named)

    def new_search(system: System | None, nearby: Iterable[Module]) -> LibrarySearch:
        search = LibrarySearch(settings, workspace.dependency, system)
        search.named = {} if system else answering
        search.nearby = by_library_name(module for module in nearby if not module.is_stub_driver)
        return search

    def not_yet_placed(members: Iterable[Binary]) -> list[Module]:
        modules = [module for module in _modules(members) if module not in placed]
        placed.update(modules)
        return modules

    by_system: dict[System | None, list[Module]] = {None: []}
    for group in groups:
        by_system.setdefault(group.collection.system, []).extend(group.modules)
    on_this_machine = new_search(None, (module for module in by_system[None] if module not in placed))
    yield from named_processes(loadable, loaded_first, on_this_machine, settings)
    for environment in environments_of(groups):
        from cudalint.model.installed.imports import environment_processes

        modules = not_yet_placed(environment.owners)
        search = new_search(environment.system, modules)
        search.is_complete = search.is_environment = True
        search.interpreter_folders = environment.interpreter_folders
        yield from environment_processes(environment, modules, loaded_first, search)
    for system, members in by_system.items():
        search = new_search(system, members) if system else on_this_machine
        yield from collection_processes(not_yet_placed(members), loaded_first, search, settings)


def _modules(binaries: Iterable[Binary]) -> list[Module]:
    return [binary for binary in binaries if isinstance(binary, Module)]
