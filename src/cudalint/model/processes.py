"""What a set of inputs means: which processes they form."""

from collections.abc import Iterable, Iterator, Sequence

from cudalint.binary import Binary, Module
from cudalint.config.settings import Settings
from cudalint.model.load.loader import Process, library_names
from cudalint.model.load.search import LibrarySearch
from cudalint.model.plugins import with_plugins


def named_processes(
    modules: Sequence[Module], preloaded: Sequence[Module], search: LibrarySearch, settings: Settings
) -> Iterator[Process]:
    """Each executable roots a process. A library that nothing needs joins each, or else they form one together."""
    if settings.separate:
        for module in modules:
            yield from with_plugins(
                _process(search, settings, module if module.is_executable else None, [module], preloaded)
            )
        return
    executables = [module for module in modules if module.is_executable]
    libraries = [module for module in modules if not module.is_executable]
    alone = {root: _process(search, settings, root, [], preloaded) for root in executables}
    # What the user says of how the named libraries are opened comes before what the code shows.
    found = [[process] if settings.dlopen else with_plugins(process) for process in alone.values()]
    processes = [process for variants in found for process in variants]
    needed = {module for process in processes for module in process.chains if module not in preloaded}
    # The loader takes one library of each name, so a second one cannot be in the same program, unless opened by path.
    taken = {module.soname for module in needed}
    unneeded: list[Module] = []
    namesakes: list[Module] = []
    for library in (library for library in libraries if library not in needed):
        is_namesake = library.soname in taken and not (settings.dlopen or library.is_python_extension)
        (namesakes if is_namesake else unneeded).append(library)
        taken.add(library.soname)
    if not unneeded and not settings.dlopen:
        yield from processes
    else:
        roots: Sequence[Module | None] = executables or [None] * bool(libraries)
        for executable in roots:
            yield from with_plugins(_process(search, settings, executable, unneeded, preloaded))
    for library in namesakes:
        yield from with_plugins(_process(search, settings, None, [library], preloaded))


def collection_processes(
    modules: Sequence[Module], preloaded: Sequence[Module], search: LibrarySearch, settings: Settings
) -> Iterator[Process]:
    """Each executable, and each library that nothing among them needs, roots a process of its own."""
    reached: set[Module] = set()
    for root in outermost_first(modules):
        if root not in reached:
            process = _process(search, settings, root if root.is_executable else None, [root], preloaded)
            process.root = root
            for variant in with_plugins(process):
                reached.update(variant.chains)
                yield variant


def by_library_name(binaries: Iterable[Binary]) -> dict[str, list[Module]]:
    found: dict[str, list[Module]] = {}
    for binary in binaries:
        if isinstance(binary, Module) and not binary.is_executable:
            for name in library_names(binary):
                found.setdefault(name, []).append(binary)
    return found


def outermost_first(modules: Sequence[Module]) -> list[Module]:
    """Those that another needs come last: each is a root only if, as in a cycle, nothing loads it after all."""
    needed = {name for module in modules for name in module.dynamic.needed}
    return sorted(modules, key=lambda m: (not m.is_executable, not needed.isdisjoint(library_names(m))))


def _process(
    search: LibrarySearch,
    settings: Settings,
    executable: Module | None,
    libraries: Sequence[Module],
    preloaded: Sequence[Module],
) -> Process:
    libraries = [library for library in libraries if library is not executable]
    needed = {name for library in libraries for name in library.dynamic.needed}
    # CPython opens an extension with RTLD_LOCAL.
    modes = {
        library: settings.dlopen or ("local" if library.is_python_extension else None)
        for library in outermost_first(libraries)
    }
    outermost = [library for library in libraries if needed.isdisjoint(library_names(library))]
    linked = [library for library in outermost if not modes[library]]
    process = Process(search)
    process.start(executable, linked, preloaded)
    for library in dict.fromkeys([*outermost, *modes]):
        if library not in process.chains or (library in outermost and modes[library]):
            process.open(library, modes[library] or "linked")
    return process
