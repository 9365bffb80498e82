"""NVIDIA's shared libraries, known by their file names."""

import re
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from cudalint.platform.data import tables


class CudaLibrary(NamedTuple):
    name: str
    """Without "lib", hash and version: cudart, cublasLt, cuda."""
    is_driver: bool = False
    wheel: str = ""
    """The project that ships it, without any -cuNN suffix."""
    extra: str = ""
    """Its extra in the cuda-toolkit project; empty if it is no part of the toolkit."""
    conda: str = ""
    cuda_majors: tuple[int, ...] = ()
    """The major versions of CUDA that ship this very soname; empty if the name does not tell."""


@cache
def cuda_library(soname: str) -> CudaLibrary | None:
    """What a soname or file name stands for, under auditwheel's hashes too; None if it is not NVIDIA's."""
    match = re.fullmatch(r"lib(.+?)(?:[-.][0-9a-f]{8})*\.so(?:\.(\d+)[\d.]*)?", soname.rpartition("/")[2])
    if match is None:
        return None
    name, version = match.groups()
    if any(fnmatchcase(name, pattern) for pattern in tables()["driver_libraries"]):
        return CudaLibrary(name, is_driver=True)
    for row in tables()["libraries"]:
        if any(fnmatchcase(name, pattern) for pattern in row["names"]):
            majors = tuple(int(major) for major, known in row.get("sonames", {}).items() if known == version)
            return CudaLibrary(name, False, row["wheel"], row.get("extra", ""), row["conda"], majors)
    return None
