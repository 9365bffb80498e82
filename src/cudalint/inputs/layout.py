"""Lays unpacked packages out as an installer would, so that `$ORIGIN` leads from one to another.

Packages that could not be installed together, such as two builds of one project, get a prefix each, and every
prefix also gets the other packages that they need and that fit. Only hard links are made. A package's symbolic
links are followed here, among its members, so none of them can lead out of the temporary folder.
"""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from cudalint.formats.dynamic import Dynamic
from cudalint.formats.elf import Elf
from cudalint.formats.packages import LimitError
from cudalint.formats.source import Source
from cudalint.inputs.records import InputFile, Inputs
from cudalint.inputs.store import TOO_LONG, is_too_long, link_or_copy
from cudalint.inputs.unpacking import Stored, Unpacked
from cudalint.inputs.walk import Tree
from cudalint.results.findings import Skipped
from cudalint.support.errors import CudalintError, cause_of

LINK_HOPS = 16
LINKS_PER_FILE = 16
"""The most names that links may add for each file, beyond FREE_LINKS. Links to folders multiply them."""
FREE_LINKS = 2000

_SITE = "lib/python3/site-packages/"
_SCHEMES = {"purelib": _SITE, "platlib": _SITE, "scripts": "bin/", "headers": "include/", "data": ""}


class _Entry(NamedTuple):
    stored: Stored
    name: str


class _Placed(NamedTuple):
    """A package's files, by their path below a prefix."""

    package: Unpacked
    kind: str
    files: dict[str, _Entry]
    links: dict[str, str]
    claims: frozenset[str]
    machines: frozenset[bytes]

    def fits_beside(self, other: _Placed) -> bool:
        same_system = not self.machines or not other.machines or bool(self.machines & other.machines)
        return self.kind == other.kind and same_system and self.claims.isdisjoint(other.claims)


def lay_out(packages: Sequence[Unpacked], folder: str, inputs: Inputs) -> Iterator[Tree]:
    """A tree for each package with binaries. Adds to the names of `inputs`, and to what it skips."""
    placed = [_place(package, inputs.skipped) for package in packages if _has_binaries(package)]
    groups: list[list[_Placed]] = []
    for one in placed:
        group = next((group for group in groups if all(map(one.fits_beside, group))), None)
        if group is None:
            groups.append(group := [])
        group.append(one)
    by_library: dict[str, list[_Placed]] = {}
    for one in placed if len(groups) > 1 else ():
        for name in {posixpath.basename(path) for path in (*one.files, *one.links)}:
            by_library.setdefault(name, []).append(one)
    for number, group in enumerate(groups):
        installed = _with_providers(group, by_library)
        prefix = os.path.join(folder, str(number))
        files = {path: entry for one in installed for path, entry in one.files.items()}
        links = {path: target for one in installed for path, target in one.links.items()}
        try:
            files |= _linked(files, links) if links else {}
        except LimitError as error:
            inputs.skipped.append(Skipped(max(installed, key=lambda one: len(one.links)).package.name, str(error)))
        made = _install(files, prefix, inputs)
        for one in group:
            root = os.path.normpath(os.path.join(prefix, _SITE if one.kind == "wheel" else ""))
            tree = Tree(one.package.name, root, is_package=one.kind != "archive")
            for path, entry in one.files.items():
                if path in made and entry.stored.role != "listing":
                    wanted = tree.binaries if entry.stored.role == "binary" else tree.records
                    wanted.append(InputFile(made[path], entry.name, entry.stored.member))
            yield tree


def _with_providers(group: list[_Placed], by_library: dict[str, list[_Placed]]) -> list[_Placed]:
    """A group, and the packages of other groups that fit beside it and hold a library which it needs."""
    installed = list(group)
    for one in installed:
        for name in _needed_by(one) if by_library else ():
            for other in by_library.get(name, ()):
                if all(map(other.fits_beside, installed)):
                    installed.append(other)
    return installed


def _needed_by(package: _Placed) -> set[str]:
    names: set[str] = set()
    for entry in package.files.values():
        with suppress(CudalintError):  # Not ELF, or broken, which is reported when it is read.
            names.update(
                Dynamic(Elf(Source.open(entry.stored.path, entry.name))).needed if entry.stored.machine else ()
            )
    return names


def _has_binaries(package: Unpacked) -> bool:
    return bool(package.links) or any(stored.role == "binary" for stored in package.files.values())


def _place(package: Unpacked, skipped: list[Skipped]) -> _Placed:
    projects = [
        name.partition("-")[0].lower() for name in package.files if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)
    ]
    kind = "conda" if "info/index.json" in package.files else "wheel" if len(projects) == 1 else "archive"
    files = {}
    for member, stored in package.files.items():
        name = f"{package.name}!{member}"
        if is_too_long(member):
            skipped.append(Skipped(f"{package.name}!{member[:60]}...", TOO_LONG))
        elif path := _destination(member, kind):
            files[path] = _Entry(stored, name)
        else:
            skipped.append(Skipped(name, "its path leads out of the package"))
    if kind == "conda":
        # Every conda package has one, and they share a prefix.
        index = files.pop("info/index.json")
        files[f"{os.path.basename(index.stored.path)}.info/index.json"] = index
    links = {path: target for member, target in package.links.items() if (path := _destination(member, kind))}
    claims = frozenset([*files, *(f"/{project}" for project in projects if kind == "wheel")])
    machines = frozenset(entry.stored.machine for entry in files.values() if entry.stored.machine)
    return _Placed(package, kind, files, links, claims, machines)


def _destination(member: str, kind: str) -> str | None:
    """Where a member is installed, below the prefix. Like tar and unzip, this drops a leading slash."""
    parts = [part for part in member.replace("\\", "/").split("/") if part not in ("", ".")]
    if not parts or ".." in parts or "\0" in member or (os.name == "nt" and re.search(r":|[. ](/|\\|$)", member)):
        return None
    if kind != "wheel":
        return "/".join(parts)
    if len(parts) > 2 and parts[0].endswith(".data") and parts[1] in _SCHEMES:
        return _SCHEMES[parts[1]] + "/".join(parts[2:])
    return _SITE + "/".join(parts)


def _linked(files: dict[str, _Entry], links: dict[str, str]) -> dict[str, _Entry]:
    """The further paths under which links make the files appear."""
    targets = {path: posixpath.normpath(posixpath.join(posixpath.dirname(path), to)) for path, to in links.items()}
    leading_to: dict[str, list[str]] = {}
    for path, target in targets.items():
        if not f"{path}/".startswith(f"{target}/"):
            leading_to.setdefault(target, []).append(path)
    found: dict[str, _Entry] = {}
    newest = files
    most = FREE_LINKS + LINKS_PER_FILE * len(files)
    for _ in range(LINK_HOPS):
        reached = {}
        for path, entry in newest.items():
            for end in (*(slash.start() for slash in re.finditer("/", path)), len(path)):
                for link in leading_to.get(path[:end], ()):
                    alias = link + path[end:]
                    if alias not in files and alias not in found and not is_too_long(alias):
                        found[alias] = reached[alias] = entry
                    if len(found) > most:
                        raise LimitError(f"its links give its files more than {most} further names")
        newest = reached
    return found


def _install(files: dict[str, _Entry], prefix: str, inputs: Inputs) -> dict[str, str]:
    made = {}
    for path, entry in files.items():
        destination = os.path.join(prefix, path.replace("/", os.sep))
        if entry.stored.member:
            made[path] = destination
            continue
        if not os.path.exists(entry.stored.path):  # Its package broke off, which has been reported.
            continue
        try:
            os.makedirs(os.path.dirname(destination), exist_ok=True)
            link_or_copy(entry.stored.path, destination)
        except (OSError, ValueError) as error:
            skipped = Skipped(entry.name, f"cannot unpack it: {cause_of(error)}")
            if skipped not in inputs.skipped:
                inputs.skipped.append(skipped)
            continue
        made[path] = destination
        inputs.names[destination] = entry.name
    return made
