"""Which releases the packages of an environment ask of each other."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from cudalint.inputs.package_records import READ_ERRORS, read_metadata
from cudalint.model.installed.environment import Installed, project_of
from cudalint.support.context import current_run

_LINUX = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}


class Pin(NamedTuple):
    holder: Installed
    project: str
    specifier: str

    def __str__(self) -> str:
        """As pip and conda take it."""
        return self.project + self.specifier

    def admits(self, version: str) -> bool:
        """True where either cannot be read."""
        try:
            return SpecifierSet(self.specifier).contains(Version(version), prereleases=True)
        except InvalidSpecifier, InvalidVersion:
            return True

    @property
    def oldest(self) -> tuple[int, ...]:
        """The oldest release that it admits; empty if there is none."""
        with suppress(InvalidSpecifier, InvalidVersion):
            bounds = (one.version for one in SpecifierSet(self.specifier) if one.operator in ("==", ">=", "~=", ">"))
            return max((Version(bound.removesuffix(".*")).release for bound in bounds), default=())
        return ()


def pins_of(holder: Installed) -> list[Pin]:
    return current_run().once(_pins_of, holder)


def pins_on(project: str, holders: Iterable[Installed]) -> list[Pin]:
    return [pin for holder in holders for pin in pins_of(holder) if pin.project == project]


def _pins_of(holder: Installed) -> list[Pin]:
    if holder.package.kind == "conda":
        specs = (line.split() for line in holder.package.requires if line.strip())
        return [Pin(holder, project_of(words[0]), _conda_specifier(*words[1:2])) for words in specs]
    pins = []
    for requirement in _applying(holder.package.requires, [""]):
        pins.append(Pin(holder, project_of(requirement.name), str(requirement.specifier)))
        # A package may ask for NVIDIA's libraries through the extras of another.
        if requirement.extras and (record := holder.environment.records.get(pins[-1].project)):
            with suppress(*READ_ERRORS):
                brought = _applying(read_metadata(record).requires, requirement.extras)
                pins += [Pin(holder, project_of(one.name), str(one.specifier)) for one in brought]
    return pins


def _conda_specifier(version: str = "") -> str:
    return f"=={version}" if version[:1].isdecimal() else "" if version == "*" else version


def _applying(lines: Iterable[str], extras: Iterable[str]) -> Iterator[Requirement]:
    for line in lines:
        with suppress(InvalidRequirement, UndefinedComparison, UndefinedEnvironmentName, RecursionError):
            requirement = Requirement(line)
            marker = requirement.marker
            if marker is None or any(marker.evaluate(_LINUX | {"extra": extra}) for extra in extras):
                yield requirement
