"""NVIDIA's shared libraries, known by their file names."""

import re
from functools import cache
from typing import NamedTuple

from cudalint.cuda.data import tables

_LINUX_NAME = r"lib(.+?)(?:[-.][0-9a-f]{6,16})*\.so(?:\.(\d+)[\d.]*)?"
# cudart64_110.dll is version 11.0, and nvrtc64_120_0.dll is 12.0.
_WINDOWS_NAME = r"(.+?)(?:64_(\d\d?)[\d_]*)?(?:-[0-9a-f]{32})?\.(?:dll|DLL)"


class CudaLibrary(NamedTuple):
    name: str
    """Without "lib", hash and version: cudart, cublasLt, cuda."""
    version: str
    """The first number of its soname, if it has one."""
    is_driver: bool = False
    wheel: str = ""
    """The project that ships it, without any -cuNN suffix."""
    extra: str = ""
    """Its extra in the cuda-toolkit project; empty if it is no part of the toolkit."""
    conda: tuple[str, ...] = ()
    cuda_majors: tuple[int, ...] = ()
    """The major versions of CUDA that ship this very soname; empty if the name does not tell."""
    former_wheel: str = ""
    folders: tuple[str, ...] = ()


@cache
def cuda_library(soname: str) -> CudaLibrary | None:
    """What a soname or file name stands for, with a vendored copy's hash too; None if it is not NVIDIA's."""
    file = soname.rpartition("/")[2]
    match = re.fullmatch(_LINUX_NAME, file) or re.fullmatch(_WINDOWS_NAME, file)
    if match is None:
        return None
    name, version = match[1], match[2] or ""
    if _is_among(name, tables()["driver_libraries"]):
        return CudaLibrary(name, version, is_driver=True)
    for row in tables()["libraries"]:
        if _is_among(name, row["names"]):
            majors = tuple(int(major) for major, known in row.get("sonames", {}).items() if known == version)
            packages = row["wheel"], row.get("extra", ""), tuple(row["conda"])
            return CudaLibrary(
                name, version, False, *packages, majors, row.get("former_wheel", ""), tuple(row.get("folders", ()))
            )
    return None


def _is_among(name: str, patterns: list[str]) -> bool:
    """A final `*` stands for any ending."""
    return any(name.startswith(pattern[:-1]) if pattern.endswith("*") else name == pattern for pattern in patterns)
