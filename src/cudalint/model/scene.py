"""Everything that the rules ask about: the files, and the ways in which they meet."""

from collections.abc import Iterable, Iterator, Sequence, Set
from functools import cached_property
from typing import TYPE_CHECKING

from cudalint.binary import Binary, Fatbin, Module
from cudalint.config.settings import Settings
from cudalint.cuda import Gpu
from cudalint.model.driver.coverage import Coverage, coverage
from cudalint.model.driver.images import Outcome, choose
from cudalint.model.groups import Group
from cudalint.model.installed.environment import Environment, Installed, environments_of
from cudalint.model.load import providers
from cudalint.model.load.loader import Process
from cudalint.model.runtime.program import Program, programs_of

if TYPE_CHECKING:
    from cudalint.model.link.device_symbol_gaps import Gap
    from cudalint.model.link.linker import Link
    from cudalint.model.runtime.device_links import Fault


class Scene:
    is_build_step = False
    """Whether it stands for one failed command of a build."""

    def __init__(
        self,
        settings: Settings,
        named: Sequence[Binary],
        groups: Sequence[Group],
        processes: Iterable[Process],
        links: Sequence[Link],
    ) -> None:
        self.settings = settings
        self.named = dict.fromkeys(named).keys()
        self.groups = groups
        self._processes = processes
        self.links = links
        self.group_of = {binary: group for group in groups for binary in group.binaries if binary not in self.named}
        brought = self._brought_by_packages()
        self.binaries = list(dict.fromkeys([*named, *(binary for binary in self.group_of if binary not in brought)]))
        """What is being checked. Dependencies that were only found are not among them."""
        self.checked = {*self.binaries, *(part for binary in self.binaries for part in binary.parts)}

    def _brought_by_packages(self) -> set[Binary]:
        """NVIDIA's libraries in an environment are dependencies: they must load and fit, however they were built."""
        packages = [package for environment in self.environments for package in environment.packages]
        if all(package.is_nvidias for package in packages):
            return set()
        return {binary for package in packages if package.is_nvidias for binary in package.group.binaries}

    @cached_property
    def programs(self) -> list[Program]:
        """One for each process."""
        return programs_of(self._processes)

    @cached_property
    def with_device_code(self) -> list[Binary]:
        """The inputs and their plugins, but not a build tree's objects whose kernels its linked files hold too."""
        absorbed = {part for group in self.groups if group.collection.package is None for part in _absorbed(group)}
        standing = (binary for binary in self.binaries if binary not in absorbed or binary in self.named)
        plugins = (module for module in self.plugins if module not in self.checked and module not in self.group_of)
        return [binary for binary in (*standing, *plugins) if self._has_device_code(binary)]

    def _has_device_code(self, binary: Binary) -> bool:
        """Code in its data matters only to the GPU and the driver, so only then is it searched for."""
        has_fatbins = (
            binary.has_device_code if isinstance(binary, Module) and binary not in self.checked else binary.fatbins
        )
        return bool(has_fatbins or ((self.settings.gpus or self.settings.driver) and binary.embedded))

    @cached_property
    def has_kernels(self) -> bool:
        return any(binary.kernels for binary in self.binaries)

    @property
    def links_a_program(self) -> bool:
        """Whether a link command is being judged that needs its libraries to be complete."""
        return any(link.must_resolve for link in self.links)

    def modules(self) -> Iterator[tuple[Program, Module]]:
        """Each module of each process."""
        return ((program, module) for program in self.programs for module in program.modules)

    def programs_with(self, binary: Binary) -> list[Program]:
        return self._programs_by_module.get(binary, [])

    @cached_property
    def _programs_by_module(self) -> dict[Binary, list[Program]]:
        found: dict[Binary, list[Program]] = {}
        for program, module in self.modules():
            found.setdefault(module, []).append(program)
        return found

    def loaded_with(self, binary: Binary) -> Iterator[Module]:
        """The modules of every process that it is in."""
        return (module for program in self.programs_with(binary) for module in program.process.chains)

    def bind_symbols(self) -> None:
        """Do the loader's share of the work now."""
        for program, module in self.modules():
            program.borrowing.prepare(module)
            if module.has_device_code:
                program.process.interposed(module)

    @cached_property
    def dependencies(self) -> list[Module]:
        """The libraries with device code that were not named, but found."""
        found = (module for _, module in self.modules() if module not in self.checked)
        is_code = (m for m in dict.fromkeys(found) if m.has_device_code or not providers.is_system_library(m.soname))
        return [module for module in is_code if self._has_device_code(module)]

    @cached_property
    def plugins(self) -> Set[Module]:
        """What the inputs' own code opens. They are as much part of a program as the files that were named."""
        processes = (program.process for program in self.programs)
        opened = (module for process in processes for module in process.entries if process.is_opened(module))
        return dict.fromkeys(opened).keys()

    @cached_property
    def depended_on(self) -> list[Binary]:
        """All whose device code is read whole: the inputs, their plugins, and what an executable links to itself."""
        processes = [program.process for program in self.programs]
        direct = {
            module for process in processes if process.executable for module in process.dependencies[process.executable]
        }
        found = (module for module in self.dependencies if module in direct or module in self.plugins)
        return list(dict.fromkeys((*self.with_device_code, *found)))

    @property
    def must_load(self) -> list[Binary]:
        """All that must fit the GPU and the driver."""
        return list(dict.fromkeys((*self.with_device_code, *self.dependencies)))

    @cached_property
    def device_link_faults(self) -> list[tuple[Program, Fault]]:
        from cudalint.model.runtime.device_links import faults

        return [(program, fault) for program in self.programs for fault in faults(program)]

    @cached_property
    def device_symbol_gaps(self) -> list[Gap]:
        from cudalint.model.link import device_symbol_gaps

        gaps = [gap for link in self.links for gap in device_symbol_gaps.in_link(link)]
        for module in self.depended_on:
            if isinstance(module, Module):
                gaps += device_symbol_gaps.in_module(module, self.loaded_with(module))
        return gaps

    def coverage(self, binary: Binary, gpu: Gpu) -> Coverage:
        is_named = gpu in self.settings.gpus
        return coverage(binary, gpu.capability, self.settings.driver_for(gpu), embedded=is_named)

    def outcome(self, fatbin: Fatbin, gpu: Gpu) -> Outcome:
        """What the driver takes of one fatbin's own images."""
        return choose(fatbin.images, gpu.capability, self.settings.driver_for(gpu), fatbin.targets)

    def shown_as(self, binary: Binary) -> str:
        """Its name, or that of its directory or package, for what is said once of all their files."""
        return self.group_of[binary].collection.name if binary in self.group_of else binary.name

    @cached_property
    def environments(self) -> list[Environment]:
        return environments_of(self.groups)

    @cached_property
    def _installed(self) -> dict[Binary, Installed]:
        return {binary: owner for one in self.environments for binary, owner in one.owners.items()}

    def owner_of(self, binary: Binary) -> Installed | None:
        """The package of an environment that it belongs to."""
        return None if binary in self.named else self._installed.get(binary)

    def title_of(self, binary: Binary) -> str:
        """What its user knows it as: an installed package, or else a file."""
        return str(self.owner_of(binary) or binary.name)

    def is_installed(self, binary: Binary) -> bool:
        """Whether it is part of an environment or an image, which its user did not build."""
        group = self.group_of.get(binary)
        return group is not None and (binary in self._installed or group.collection.system is not None)

    def in_package(self, binary: Binary) -> bool:
        return binary in self.group_of and self.group_of[binary].collection.package is not None


def _absorbed(group: Group) -> list[Binary]:
    pending = [binary for binary in group.binaries if binary.kind in ("object", "archive") and binary.kernels]
    modules = [binary for binary in group.binaries if isinstance(binary, Module)] if pending else []
    linked = set().union(*(module.kernels for module in modules))
    return [binary for binary in pending if binary.kernels <= linked]
