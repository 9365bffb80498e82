"""Which NVIDIA library a host symbol belongs to, and whether a library that was not found might hold it."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache

from cudalint import cuda
from cudalint.binary import Binary, Module

# The group's name is the library's. NVIDIA gives each API a prefix of its own.
_API = (
    r"(?P<cudart>(?:__)?cuda(?!RegisterLinkedBinary)[A-Z]\w*)"
    r"|(?P<cufile>cuFile[A-Z]\w*)"
    r"|(?P<cuda>cu(?:Init|(?:Driver|Device|Ctx|Module|Library|Kernel|Link|Mem|Array|Mipmapped|Stream|Event|Func"
    r"|Launch|Graph|Occupancy|Pointer|Tex|Surf|Tensor|Ipc|Get|Import|External|Profiler|Multicast|Green|Param"
    r"|UserObject|Thread|Signal|Wait|Destroy|Flush|Dev|Coredump|Checkpoint|Logs|GL|EGL)(?:[A-Z23]|cpy|set|ics)\w*))"
    r"|(?P<cublasLt>cublasLt[A-Z]\w*)|(?P<cusparseLt>cusparseLt[A-Z]\w*)"
    r"|(?P<nvJitLink>(?:__)?nvJitLink[A-Z]\w*)|(?P<nvidia_ml>nvml[A-Z]\w*)"
    r"|(?P<other>cublas|cufft|curand|cusolver|cusparse|cudnn|cutensor|cupti|nccl|nvrtc|nvjpeg)[A-Z]\w*"
)
_SYSTEM_LIBRARY = re.compile(r"(lib(c|m|dl|rt|pthread|util|stdc\+\+|c\+\+(abi)?|gcc_s|gomp|z|python[\d.]*)\.|ld-linux)")


def library_of(symbol: str) -> str | None:
    """The name to give to -l."""
    match = None if symbol.startswith("_Z") else re.fullmatch(_API, symbol)
    if match is None or match.lastgroup is None:
        return None
    return match["other"] or match.lastgroup.replace("_", "-")


def is_system_library(file_name: str) -> bool:
    return _SYSTEM_LIBRARY.match(file_name) is not None


@lru_cache(maxsize=4096)
def _nvidia_name(file_name: str) -> str | None:
    library = cuda.cuda_library(re.sub(r"(_static)?\.a$|_static\.so$", ".so", file_name))
    return library.name if library else None


def names_library(file_names: Iterable[str], library: str) -> bool:
    """Whether one of these files, which were not found, is that library or brings it in."""
    names = filter(None, map(_nvidia_name, file_names))
    return any(name == library or (len(name) > 4 and library.startswith(name)) for name in names)


def could_define_anything(file_names: Iterable[str]) -> list[str]:
    """Those of these files, which were not found, whose contents cannot be told from their names."""
    return [name for name in file_names if not is_system_library(name) and not is_nvidia_library(name)]


def is_nvidia_library(path: str) -> bool:
    name = os.path.basename(path)
    return name.partition(".")[0] in ("libcudadevrt", "libculibos") or _nvidia_name(name) is not None


def is_runtime_name(soname: str) -> bool:
    return "cudart" in soname and _nvidia_name(soname) == "cudart"


def runtime_majors(sonames: Iterable[str]) -> dict[int, str]:
    """The shared runtimes among these names, by their major version."""
    versions = ((name.partition(".so.")[2].partition(".")[0], name) for name in filter(is_runtime_name, sonames))
    return {int(major): name for major, name in versions if major.isdecimal() and len(major) < 4}


def suppliers_among[AnyBinary: Binary](binaries: Iterable[AnyBinary], library: str) -> list[AnyBinary]:
    """Those that are this library of NVIDIA's, and after them those that bring it in."""
    names = {one: one.soname if isinstance(one, Module) else os.path.basename(one.path) for one in binaries}
    fitting = [binary for binary, name in names.items() if names_library([name], library)]
    return sorted(fitting, key=lambda binary: _nvidia_name(names[binary]) != library)
