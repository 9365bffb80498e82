"""How a device link, nvlink's or the driver's, resolves device symbols."""

from __future__ import annotations

from collections.abc import Mapping

from cudalint.binary import Module, Unit
from cudalint.formats.fatbin import Image

# The driver, or a library that nvcc adds to every device link, defines these.
_BUILT_IN = ("vprintf", "malloc", "free", "__assertfail", "__profile", "vfprintf", "WARP_SZ")
_BUILT_IN_PREFIXES = ("__cuda", "cuda", "cnp", ".nv.", "__nv_", "__UDT", "__UFT", "$", "shmem_reloc_")


def is_built_in(name: str) -> bool:
    if name.startswith("cuda") and not name[4:5].isupper():
        return False
    return name in _BUILT_IN or name.startswith(_BUILT_IN_PREFIXES)


def unresolved(images: Mapping[Unit, Image]) -> dict[str, Unit]:
    """What these images need and none of them defines, each with the first unit that needs it."""
    needed: dict[str, Unit] = {}
    defined: set[str] = set()
    for unit, image in images.items():
        code = unit.code(image)
        defined.update(code.defined)
        for name in code.undefined if not unit.is_device_runtime else ():
            needed.setdefault(name, unit)
    return {
        name: unit for name, unit in sorted(needed.items()) if name not in defined and not is_built_in(name)
    }


def defined_in(library: Module, names: set[str]) -> set[str]:
    """Those of `names` that a shared library has as device symbols."""
    if not library.has_device_code:
        return set()
    # nvcc gives each device function a host placeholder of the same name, which is what `nm` shows.
    found = {name for name in names if library.dynamic.exported(name)}
    for unit in library.units:
        if names <= found:
            break
        found |= names & unit.registration.variables.keys()
        if unit.role == "relocatable" and unit.sample and not unit.is_device_runtime:
            found |= names.intersection(unit.code(unit.sample).defined)
    return found
