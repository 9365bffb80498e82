import os
from collections.abc import Iterator

from cudalint import cuda
from cudalint.binary import Module
from cudalint.cuda import CudaLibrary
from cudalint.inputs.records import Package
from cudalint.model.groups import Group
from cudalint.model.load.loader import Process
from cudalint.model.scene import Scene
from cudalint.rules.match import Match
from cudalint.support.phrases import listed

type Lacking = dict[tuple[Module, str], tuple[CudaLibrary, Process]]


def check(scene: Scene) -> Iterator[Match]:
    lacking: dict[Group, Lacking] = {}
    for program, module in scene.modules():
        group = None if scene.owner_of(module) else scene.group_of.get(module)
        for name in module.dynamic.needed if group and group.collection.package else ():
            library = cuda.cuda_library(name)
            if (
                group
                and library
                and not library.is_driver
                and not _is_found(scene, group, program.process, module, name)
            ):
                lacking.setdefault(group, {})[module, name] = library, program.process
    for group in scene.groups:
        if group in lacking and group.collection.package:
            yield from _matches(group, group.collection.package, lacking[group])


def _is_found(scene: Scene, group: Group, process: Process, module: Module, name: str) -> bool:
    """What the machine that builds or checks a package happens to have, its users will not."""
    found = process.would_open(module, name)
    package, settings = group.collection.package, scene.settings
    if found is None or found.module in scene.checked or settings.sysroot or (package and package.installed):
        return found is not None
    given = (group.collection.root, *settings.library_paths, *settings.preload)
    path = os.path.join(os.path.abspath(found.path), "")
    return any(path.startswith(os.path.join(os.path.abspath(place), "")) for place in given)


def _matches(group: Group, package: Package, lacking: Lacking) -> Iterator[Match]:
    """One for each way in which the package falls short, however many files and libraries it concerns."""
    from cudalint.cuda import requirements

    is_conda = package.kind == "conda"
    read = requirements.conda_needs if is_conda else requirements.wheel_needs
    needs = read((*package.requires, *package.optional))
    frameworks = [need.text for need in needs if requirements.is_framework(need)]
    runtimes = (cuda.cuda_library(name) for _, name in lacking)
    majors = {library.cuda_majors for library in runtimes if library and len(library.cuda_majors) == 1}
    major = majors.pop()[0] if len(majors) == 1 else None
    cases: dict[str, dict[Module, list[str]]] = {}
    details: dict[str, list[str]] = {}
    for (module, name), (library, process) in lacking.items():
        declared = [need for need in needs if need.project == library.wheel]
        fitting = [need for need in declared if requirements.admits(need, library)]
        if fitting:
            folders = [] if is_conda else requirements.wheel_folders(library, fitting)
            if not folders or not _aims_elsewhere(group, process, module, folders):
                continue
            case, detail = "search-path", _origin_entry(group, module, folders[0])
        elif declared:
            case, detail = "other-version", declared[0].text
        elif frameworks:
            case, detail = "through-framework", frameworks[0]
        elif not is_conda and major and major < requirements.FIRST_WITH_WHEELS:
            case, detail = "no-wheel", str(major)
        else:
            case, detail = "undeclared", ""
        cases.setdefault(case, {}).setdefault(module, []).append(name)
        details.setdefault(case, []).append(detail)
    for case, modules in cases.items():
        names = sorted({name for names in modules.values() for name in names})
        libraries = filter(None, map(cuda.cuda_library, names))
        projects = (library.conda[0] if is_conda else requirements.wheel_for(library, major) for library in libraries)
        values = {
            "package": package.name,
            "detail": listed(dict.fromkeys(details[case])),
            "projects": listed(dict.fromkeys(projects), most=6),
            "field": "requirements.run" if is_conda else "dependencies",
        }
        places = [(module, f"needs {listed(names)}") for module, names in modules.items()]
        yield Match(case, places, subjects=names, values=values)


def _aims_elsewhere(group: Group, process: Process, module: Module, folders: list[str]) -> bool:
    """Whether it counts on its search path to reach NVIDIA's wheels, but misses this one.

    A package with no such path at all is taken to load the library itself before it needs it.
    """
    entries = module.dynamic.search_path
    if not any("ORIGIN" in entry and "/nvidia/" in entry for entry in entries):
        return False
    searched = set(map(os.path.normpath, process.search.folders(process.chains[module])))
    return searched.isdisjoint(os.path.normpath(os.path.join(group.collection.root, folder)) for folder in folders)


def _origin_entry(group: Group, module: Module, folder: str) -> str:
    relative = os.path.relpath(os.path.join(group.collection.root, folder), os.path.dirname(module.path))
    return f"$ORIGIN/{relative.replace(os.sep, '/')}"
