"""Whether what a package requires brings one of NVIDIA's libraries with it."""

import re
from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from cudalint.cuda.data import tables
from cudalint.cuda.libraries import CudaLibrary

ANY_MAJOR = range(100)
SHARED_FOLDER_SINCE = 13
"""From this major version on, the toolkit's wheels have no -cuNN suffix and install into one folder."""

FIRST_WITH_WHEELS = 11

_PYTHONS = [f"3.{minor}" for minor in range(8, 20)]


class Need(NamedTuple):
    """One requirement, reduced to the wheel that it stands for."""

    project: str
    majors: range
    """The major versions of CUDA that it admits."""
    text: str


def wheel_needs(lines: Iterable[str]) -> list[Need]:
    """Those that apply on Linux, under any extra: offering CUDA as an extra is a choice, not an oversight."""
    needs = []
    for line in lines:
        try:
            requirement = Requirement(line)
            if requirement.marker and not _applies(requirement.marker):
                continue
        except InvalidRequirement, UndefinedComparison, UndefinedEnvironmentName, RecursionError:
            continue
        name, text = canonicalize_name(requirement.name), line.partition(";")[0].strip()
        majors = _majors(str(requirement.specifier))
        if name == "cuda-toolkit":
            rows = [row for row in tables()["libraries"] if "extra" in row]
            extras = set(map(canonicalize_name, requirement.extras))
            needs += [Need(row["wheel"], majors, text) for row in rows if {row["extra"], "all"} & extras]
        elif match := re.fullmatch(r"(.+)-cu(\d\d)(?:-libs)?", name):
            needs.append(Need(match[1], range(int(match[2]), int(match[2]) + 1), text))
        else:
            in_toolkit = any(row["wheel"] == name and "extra" in row for row in tables()["libraries"])
            needs.append(Need(name, ANY_MAJOR[SHARED_FOLDER_SINCE:] if in_toolkit else ANY_MAJOR, text))
    return [*needs, *_brought_by(needs)]


def conda_needs(lines: Iterable[str]) -> list[Need]:
    specs = [
        (match[1].lower(), match[2], match[0]) for line in lines if (match := re.match(r"([\w.-]+)\s*(\S*)", line))
    ]
    pinned = next((_majors(version) for name, version, _ in specs if name == "cuda-version"), ANY_MAJOR)
    needs = []
    for name, version, text in specs:
        # Only these share their version numbers with CUDA itself.
        majors = _majors(version) if name.startswith("cuda") and version else pinned
        whole_toolkit = name in tables()["conda_toolkits"]
        rows = [
            row
            for row in tables()["libraries"]
            if re.sub(r"-dev(_linux.*)?$|_linux.*$", "", name) in row["conda"] or (whole_toolkit and "extra" in row)
        ]
        needs += [Need(row["wheel"], majors, text) for row in rows] or [Need(name, ANY_MAJOR, text)]
    return [*needs, *_brought_by(needs)]


def _brought_by(needs: list[Need]) -> Iterator[Need]:
    brings = {row["wheel"]: row.get("brings", ()) for row in tables()["libraries"]}
    brings |= {row["former_wheel"]: [row["wheel"]] for row in tables()["libraries"] if "former_wheel" in row}
    pending = list(needs)
    for need in pending:
        brought = [need._replace(project=project) for project in brings.get(need.project, ())]
        pending += brought
        yield from brought


def _applies(marker: Marker) -> bool:
    extras = ["", *re.findall(r'extra == "([^"]*)"', str(marker))[:16]]
    linux = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}
    return any(
        marker.evaluate(
            linux
            | {
                "extra": extra,
                "platform_machine": machine,
                "python_version": python,
                "python_full_version": f"{python}.0",
            }
        )
        for extra, machine, python in product(extras, ("x86_64", "aarch64"), _PYTHONS)
    )


def _majors(specifier: str) -> range:
    """The major versions that `==12.*` or `>=11.8,<12` admits."""
    low, high = ANY_MAJOR.start, ANY_MAJOR.stop
    for clause in specifier.split(",") if "|" not in specifier else ():
        if match := re.match(r"([<>=~]*)(\d{1,3})((?:\.\d+)*)", clause):
            operator, major = match[1], int(match[2])
            if not operator.startswith("<"):
                low = max(low, major)
            if not operator.startswith(">"):
                high = min(high, major if operator == "<" and not match[3].strip(".0") else major + 1)
    return range(low, high)


def admits(need: Need, library: CudaLibrary) -> bool:
    """Whether a requirement of the library's project allows a version with this soname."""
    return not library.cuda_majors or any(major in need.majors for major in library.cuda_majors)


def is_framework(need: Need) -> bool:
    return need.project in tables()["frameworks"]


def wheel_folders(library: CudaLibrary, needs: Iterable[Need]) -> list[str]:
    """Where the required wheels may put the library, below site-packages."""
    if not library.wheel.startswith("nvidia-") or library.wheel.startswith("nvidia-lib"):
        return []
    own = library.wheel.removeprefix("nvidia-").replace("-", "_")
    majors = [major for need in needs for major in need.majors if major in (library.cuda_majors or ANY_MAJOR)]
    shared = [f"cu{major}" for major in majors if major >= SHARED_FOLDER_SINCE]
    # Libraries outside the toolkit move to the shared folder at their own pace.
    has_own = not library.extra or any(major < SHARED_FOLDER_SINCE for major in majors)
    folders = [*(library.folders or [f"{own}/lib"] if has_own else ()), *(f"{folder}/lib" for folder in shared)]
    return [f"nvidia/{folder}" for folder in dict.fromkeys(folders)]


def wheel_for(library: CudaLibrary, major: int | None) -> str:
    """The project to require, for the CUDA version that the soname shows or else for `major`."""
    if library.cuda_majors and major not in library.cuda_majors:
        major = library.cuda_majors[-1]
    if major is None:
        return f"{library.wheel}-cuNN"
    if library.extra and major >= SHARED_FOLDER_SINCE:
        return library.wheel
    return f"{library.former_wheel or library.wheel}-cu{major}"
