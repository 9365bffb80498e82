"""Which release of the CUDA runtime a file runs with, and so which driver it needs."""

from cudalint.binary import Binary, Module
from cudalint.model.runtime import is_runtime_name


def runtime_major(binary: Binary) -> int | None:
    """None for a file that uses no runtime, or leaves the choice to a later link."""
    if isinstance(binary, Module):
        for name in filter(is_runtime_name, binary.dynamic.needed):
            if (major := name.partition(".so.")[2].partition(".")[0]).isdecimal():
                return int(major)
        if not binary.has_static_runtime:
            return None
        version = binary.runtime_version or binary.toolkit
    else:
        version = binary.toolkit if binary.kind == "pe" else None
    return version[0] if version else None
