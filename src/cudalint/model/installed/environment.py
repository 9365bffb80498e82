"""A virtual or conda environment, and what its packages are to each other."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from cudalint import cuda
from cudalint.binary import Binary, Module
from cudalint.cuda.data import tables
from cudalint.inputs.records import Package, System
from cudalint.model.groups import Group
from cudalint.support.context import current_run

if TYPE_CHECKING:
    from cudalint.model.installed.python_sources import PythonSources


def project_of(requirement: str) -> str:
    """The name that a requirement begins with, in its normal form."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement, maxsplit=1)[0]).lower()


class Installed:
    """One package, with its binaries."""

    def __init__(self, package: Package, group: Group, environment: Environment) -> None:
        self.package = package
        self.group = group
        self.environment = environment
        self.project = project_of(package.name)
        self.modules = group.modules

    def __str__(self) -> str:
        return str(self.package)

    @cached_property
    def required(self) -> set[str]:
        """The projects that it requires under no extra."""
        return {project_of(line) for line in self.package.requires if "extra" not in line.partition(";")[2]}

    @property
    def is_framework(self) -> bool:
        return self.project in tables()["frameworks"]

    @cached_property
    def is_nvidias(self) -> bool:
        """Whether it is there to bring NVIDIA's libraries, which are loaded only by what uses them."""
        libraries = filter(None, (cuda.cuda_library(module.soname) for module in self.modules))
        names = (name for library in libraries for name in (library.wheel, library.former_wheel, *library.conda))
        return any(name and self.project.startswith(name) for name in names)

    @cached_property
    def hosts(self) -> list[Installed]:
        """The packages that are imported before it: frameworks, and required ones whose libraries it needs."""
        own = {module.soname for module in self.modules}
        needed = {name for module in self.modules for name in module.dynamic.needed} - own
        suppliers = {self.environment.owners[module] for name in needed for module in self.environment.named(name)}
        hosts = []
        for other in self.environment.packages:
            is_required = other.project in self.required
            if other is self or other.is_nvidias:
                continue
            if other.is_framework:
                hosts += [other] if is_required or needed & other.private_libraries else []
            elif is_required and other in suppliers and other.package.kind == "wheel":
                hosts.append(other)
        return hosts

    @cached_property
    def private_libraries(self) -> set[str]:
        """Those that only it brings, as against the copies of common libraries that wheels carry."""
        from cudalint.model.load.providers import is_nvidia_library, is_system_library

        names = (module.soname for module in self.modules)
        return {name for name in names if not is_system_library(name) and not is_nvidia_library(name)}

    @cached_property
    def sources(self) -> PythonSources:
        from cudalint.model.installed.python_sources import PythonSources

        return PythonSources(self.package)


class Environment:
    def __init__(self, prefix: str, groups: Iterable[Group], system: System | None) -> None:
        self.prefix = prefix
        self.system = system
        self.packages = [
            Installed(group.collection.package, group, self) for group in groups if group.collection.package
        ]
        self.owners: dict[Binary, Installed] = {
            binary: installed for installed in self.packages for binary in installed.group.binaries
        }

    @cached_property
    def libraries(self) -> dict[str, list[Module]]:
        from cudalint.model.processes import by_library_name

        modules = (module for installed in self.packages for module in installed.modules)
        return by_library_name(module for module in modules if not module.is_stub_driver)

    def named(self, name: str) -> list[Module]:
        return self.libraries.get(name, [])

    @cached_property
    def interpreter_folders(self) -> list[str]:
        """conda's Python has an RPATH, which serves every library that it loads."""
        is_conda = os.path.isdir(os.path.join(self.prefix, "conda-meta"))
        return [os.path.join(self.prefix, "lib")] if is_conda else []

    @cached_property
    def records(self) -> dict[str, str]:
        """The record of every package by its project, those without binaries too."""
        found = {}
        for folder in dict.fromkeys(_records_folder(installed.package) for installed in self.packages):
            with suppress(OSError):
                for name in sorted(os.listdir(folder)):
                    if name.endswith(".dist-info"):
                        found[project_of(name.partition("-")[0])] = os.path.join(folder, name, "METADATA")
                    elif name.endswith(".json") and folder.endswith("conda-meta"):
                        found[project_of(name.rsplit("-", 2)[0])] = os.path.join(folder, name)
        return found


def _records_folder(package: Package) -> str:
    folder = os.path.dirname(package.record)
    return folder if package.kind == "conda" else os.path.dirname(folder)


def base_prefix(prefix: str) -> str:
    from cudalint.inputs.package_records import READ_ERRORS, read_text

    try:
        lines = read_text(os.path.join(prefix, "pyvenv.cfg")).splitlines()
    except READ_ERRORS:
        return ""
    settings = {key.strip().lower(): value.strip() for key, _, value in (line.partition("=") for line in lines)}
    is_seen = settings.get("include-system-site-packages", "").lower() == "true"
    return os.path.dirname(settings.get("home", "")).removesuffix("/local") if is_seen else ""


def environments_of(groups: Sequence[Group]) -> list[Environment]:
    return current_run().once(_environments, tuple(groups))


def _environments(groups: tuple[Group, ...]) -> list[Environment]:
    """One that came as a plain archive is meant for another machine, of which nothing is known."""
    by_prefix: dict[str, list[Group]] = {}
    for group in groups:
        collection = group.collection
        if collection.package and collection.package.environment and (collection.system or not collection.packed):
            by_prefix.setdefault(collection.package.environment, []).append(group)
    for prefix in list(by_prefix):
        if prefix in by_prefix and (base := base_prefix(prefix)):
            system = by_prefix[prefix][0].collection.system
            seen = system.root + base if system else os.path.realpath(base)
            by_prefix[prefix] += by_prefix.pop(seen, []) if seen != prefix else []
    return [Environment(prefix, members, members[0].collection.system) for prefix, members in by_prefix.items()]
