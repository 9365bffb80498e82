"""Loading as the loader would, where all that will be there is known: which roots matter, and what each lacks."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from cudalint import cuda
from cudalint.binary import Module
from cudalint.model.installed.environment import Installed
from cudalint.model.load import providers
from cudalint.model.load.loader import Process
from cudalint.model.scene import Scene
from cudalint.support.context import current_run


class Absence(NamedTuple):
    user: Module
    name: str
    unreached: Module | None = None
    """The library, if it is installed where the loader does not look."""


class Load:
    """The start of one executable, or the opening of one library."""

    def __init__(self, scene: Scene, process: Process, root: Module) -> None:
        self._scene = scene
        self.process = process
        self.root = root
        self.owner = scene.owner_of(root)
        self.modules = process.brought_by(root)

    @cached_property
    def is_complete(self) -> bool:
        """Whether all that it can find is known. A package that came as an archive is yet to get what it requires."""
        group = self._scene.group_of.get(self.root)
        if not self.process.search.is_complete or self._scene.links_a_program:
            return False
        if not self.process.search.is_image and "libc.so.6" in self.process.not_found_for(self.root):
            return False  # The sysroot is only part of a system.
        if self.owner or self.root.is_executable:
            return not (group and group.collection.packed and not group.collection.system)
        if group and group.collection.package:
            return False
        # A library's host may have loaded a framework first, and with it anything.
        lacking = (name for module in self.modules for name in self.process.missing.get(module, ()))
        return not (self.root.is_python_extension and providers.could_define_anything(lacking))

    @cached_property
    def uses_cuda(self) -> bool:
        """A framework counts in its build for CPUs too, where its users expect the one for CUDA."""
        if self.owner and any(host.is_framework for host in self.owner.hosts):
            return True
        return any(current_run().once(uses_cuda, module) for module in self.modules)

    @cached_property
    def is_essential(self) -> bool:
        """Whether it is known to be loaded. Other files may be back ends, which a package tries and does without."""
        if self.root in self._scene.named or self.owner is None:
            return self.root in self._scene.named or self.root.is_executable
        if self.owner.is_nvidias or self.root.is_executable:
            return False
        sources = self.owner.sources
        if not sources.exist:
            return self.root.is_python_extension or self.owner.is_framework
        return sources.imports(self.root.path) or sources.name(os.path.basename(self.root.path))

    @cached_property
    def absences(self) -> list[Absence]:
        """The driver's libraries are not among them: they come from the machine that runs it."""
        found = [Absence(user, name) for user in self.modules for name in self.process.missing.get(user, ())]
        return [absence for absence in (*found, *self._unreached()) if not _is_drivers(absence.name)]

    def _unreached(self) -> Iterator[Absence]:
        for module in self.modules:
            found, *askers = self.process.chains[module]
            if found.reason == "it is among the inputs" and not self._is_loaded_first(module):
                name = os.path.basename(found.path) if module.dynamic.soname is None else module.soname
                paths = self.process.search.system_paths(name, module.machine)
                if not any(map(self.process.search.open, paths)):
                    yield Absence(askers[0].module, name, module)

    def _is_loaded_first(self, library: Module) -> bool:
        """Whether Python code may open it by its path, after which the loader knows it by its name."""
        if self.owner is None or self.root.is_executable:
            return not self.root.is_executable
        supplier = self._scene.owner_of(library)
        if supplier is self.owner or supplier in self.owner.hosts:
            return True
        if self.process.entry_of(library) is not self.root:
            return self._entry_owner(library).sources.load_libraries
        if any(
            package.sources.load_libraries for package in (self.owner, *self.owner.hosts) if not package.is_framework
        ):
            return True
        if self.owner.is_framework:
            return self.owner.sources.load_libraries
        frameworks = (package for package in self.owner.environment.packages if package.is_framework)
        return any(_loads(one, library) and self.owner.sources.import_project(one.project) for one in frameworks)

    def _entry_owner(self, library: Module) -> Installed:
        owner = self._scene.owner_of(self.process.entry_of(library)) or self.owner
        assert owner is not None
        return owner

    @cached_property
    def variants(self) -> list[Module]:
        """Its package's builds of the same file for other releases, of which a program picks one."""
        modules = self.owner.modules if self.owner else []
        return [one for one in modules if one is not self.root and _family(one.path) == _family(self.root.path)]


def _loads(framework: Installed, library: Module) -> bool:
    return any(library.soname in module.dynamic.needed for module in framework.modules)


def _family(path: str) -> str:
    return re.sub(r"\d+", "", path)


def _is_drivers(name: str) -> bool:
    library = cuda.cuda_library(name)
    return (library is not None and library.is_driver) or name.startswith("libnvidia-")


def uses_cuda(module: Module) -> bool:
    names = (module.soname, *module.dynamic.needed)
    return module.has_device_code or any(map(providers.is_nvidia_library, names))


def loads_of(scene: Scene) -> list[Load]:
    """Those that use CUDA."""
    return current_run().once(_loads_of, scene)


def _loads_of(scene: Scene) -> list[Load]:
    loads: dict[tuple[Module, Module | None], Load] = {}
    for program in scene.programs:
        process = program.process
        outermost = (module for module, entry in process.entries.items() if entry != "preloaded")
        for root in [process.root] if process.root else [module for module in outermost if module in scene.checked]:
            if (root, process.executable) not in loads:
                loads[root, process.executable] = Load(scene, process, root)
    return [load for load in loads.values() if load.uses_cuda]
