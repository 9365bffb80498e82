"""How a device link, nvlink's or the driver's, resolves device symbols."""

from collections.abc import Collection, Iterable, Mapping, Set
from typing import NamedTuple

from cudalint.binary import Fatbin, Module
from cudalint.binary.fatbin import is_device_runtime
from cudalint.formats.fatbin import Image
from cudalint.model.link.host_info import HostInfo

# The driver, or a library that nvcc adds to every device link, defines these.
_BUILT_IN = ("vprintf", "malloc", "free", "__assertfail", "__profile", "vfprintf", "WARP_SZ")
_BUILT_IN_PREFIXES = ("__cuda", "cuda", "cnp", ".nv.", "__nv_", "__UDT", "__UFT", "$", "shmem_reloc_")


_DEVICE_RUNTIME_PREFIXES = ("__cudaCDP", "cudaLaunchDevice", "cudaGetParameterBuffer")


def is_of_device_runtime(name: str) -> bool:
    """Whether it is one of cudadevrt's functions for launching a kernel from a kernel."""
    return name.startswith(_DEVICE_RUNTIME_PREFIXES)


def is_built_in(name: str) -> bool:
    if name.startswith("cuda") and not name[4:5].isupper():
        return False
    return name in _BUILT_IN or name.startswith(_BUILT_IN_PREFIXES)


class Unresolved(NamedTuple):
    fatbin: Fatbin
    """The first that needs it."""
    fatal: bool
    """A link drops the functions that no kernel reaches, and with them their calls. Variables always count."""
    is_variable: bool = False


def unresolved(
    images: Mapping[Fatbin, Image], with_device_runtime: bool, host_info: HostInfo | None = None
) -> dict[str, Unresolved]:
    """What these images need and none of them defines. The driver has no `host_info`, and keeps every kernel."""
    needed: dict[str, Unresolved] = {}
    defined: set[str] = set()
    for fatbin, image in images.items():
        code = fatbin.code(image)
        defined.update(code.defined if with_device_runtime or not fatbin.is_device_runtime else ())
        for name, is_function in code.undefined.items() if not fatbin.is_device_runtime else ():
            needed.setdefault(name, Unresolved(fatbin, fatal=not is_function, is_variable=not is_function))
    missing = {
        name: needed[name]
        for name in sorted(needed.keys() - defined)
        if not is_built_in(name) or (is_of_device_runtime(name) and not with_device_runtime)
    }
    reached = _reached(images, host_info) if missing else set()
    return {name: found._replace(fatal=found.fatal or name in reached) for name, found in missing.items()}


def _reached(images: Mapping[Fatbin, Image], host_info: HostInfo | None) -> set[str]:
    graph: dict[str, Collection[str]] = {}
    reached: set[str] = set()
    for fatbin, image in images.items():
        code = fatbin.code(image)
        graph.update(code.call_graph())
        reached.update(filter(host_info.keeps_kernel if host_info else None, code.kernels), code.variables)
        reached.update(code.defined if host_info and host_info.keeps_functions else ())
    stack = list(reached)
    while stack:
        new = set(graph.get(stack.pop(), ())) - reached
        reached |= new
        stack += new
    return reached


def left_to_driver(link: Fatbin) -> dict[str, Unresolved]:
    """What a finished device link lacks, where nvlink never saw all its inputs and so could not object."""
    inputs = {fatbin: fatbin.sample for fatbin in link.inputs if fatbin.sample and not fatbin.damage}
    if not all(map(is_device_runtime, set(link.input_ids) - {fatbin.module_id for fatbin in inputs})):
        return {}
    own = [fatbin for fatbin in inputs if not fatbin.is_device_runtime]
    for image in link.images:
        same_major = [
            [i for i in fatbin.images if i.arch // 10 == image.arch // 10 and i.arch <= image.arch] for fatbin in own
        ]
        if all(same_major):
            return {}
    return {
        name: missing
        for name, missing in unresolved(inputs, any(map(is_device_runtime, link.input_ids))).items()
        if missing.fatal
    }


def in_shared_libraries(libraries: Iterable[Module], names: Set[str]) -> dict[str, Module]:
    """For each of `names` that a shared library has as a device symbol, the first such library."""
    found: dict[str, Module] = {}
    for library in libraries if names else ():
        found |= dict.fromkeys(
            _defined_in(library, {name for name in names - found.keys() if not is_of_device_runtime(name)}), library
        )
    return found


def _defined_in(library: Module, names: set[str]) -> set[str]:
    if not library.has_device_code:
        return set()
    # nvcc gives each device function a host placeholder of the same name, which is what `nm` shows.
    found = {name for name in names if library.dynamic.exported(name)}
    for fatbin in library.fatbins:
        if names <= found:
            break
        found |= names & fatbin.registration.variables.keys()
        if fatbin.role == "relocatable" and fatbin.sample and not fatbin.is_device_runtime:
            found |= names.intersection(fatbin.code(fatbin.sample).defined)
    return found
