"""Which -dc objects will be registered once a link's output runs with its shared libraries.

The output comes first in lookup order and last in the order of constructors. See `runtime/device_links` for the rest.
"""

from collections.abc import Iterator
from typing import NamedTuple

from cudalint.binary import Fatbin, Module, ObjectFile
from cudalint.binary.fatbin import is_device_runtime
from cudalint.binary.host_file import REGISTER_LINKED
from cudalint.model.driver.driver_floor import runtime_major
from cudalint.model.link.linker import Link
from cudalint.model.link.outputs import libraries_of_outputs
from cudalint.model.runtime.liveness import Function
from cudalint.model.runtime.program import Program
from cudalint.model.scene import Scene
from cudalint.support.graphs import reachable

_FIRST_WITH_FOREIGN_IMAGES = 13


class Call(NamedTuple):
    file: Module | ObjectFile
    fatbin: Fatbin


class Disturbance(NamedTuple):
    library: Module
    module_ids: list[str]
    """Those whose calls cross between the library and the output."""
    lost: dict[Module | ObjectFile, set[str]]
    """The kernels that are launched, but will not be registered."""
    is_broken: bool
    """Whether the driver must link the output's kernels again, from a list of inputs that is not theirs."""
    touches_kernels: bool
    of_ptx_only_modules: bool
    """Whether it is only about cudadevrt, which nvcc cannot prune from a link that has no real architecture."""
    has_cubins: bool
    """Whether the output's link has any, which spares the driver its list of inputs."""

    @property
    def kernels(self) -> list[str]:
        return [name for names in self.lost.values() for name in names]


def disturbances(scene: Scene) -> Iterator[tuple[Link, Program, Disturbance]]:
    for link, program, library in libraries_of_outputs(scene):
        if library.object_ids and (found := _disturbance(link, program, library)):
            yield link, program, found


def _disturbance(link: Link, program: Program, library: Module) -> Disturbance | None:
    own_link = link.output_link_ids
    their_link = set(library.linked_ids.values())
    theirs = [Call(library, fatbin) for fatbin in _in_start_order(library) if fatbin.module_id]
    own = [Call(file, fatbin) for file in link.objects for fatbin in file.fatbins if fatbin.module_id]
    incoming = [call for call in theirs if call.fatbin.module_id in own_link and _can_leave(link, call, library)]
    outgoing = [call for call in own if call.fatbin.module_id not in own_link and call.fatbin.module_id in their_link]
    if not incoming and not outgoing:
        return None
    to_output = [*incoming, *(call for call in own if call.fatbin.module_id in own_link)]
    to_library = [*(call for call in theirs if call not in incoming and call.fatbin.module_id in their_link), *outgoing]
    served = [*_served(to_output, len(own_link)), *_served(to_library, len(their_link))]
    one_runtime = link.has_shared_runtime and program.runtimes.of(library) is not library
    if not one_runtime and (runtime_major(library) or 0) < _FIRST_WITH_FOREIGN_IMAGES:
        served = [call for call in served if call not in (*incoming, *outgoing)]
    # Under one runtime, a kernel that both have is found through either registration.
    known = {name for call in served for name in call.fatbin.kernels if one_runtime and link.offers_to_libraries(name)}
    unserved = {call: set(call.fatbin.kernels) - known for call in (*to_output, *to_library) if call not in served}
    lost: dict[Module | ObjectFile, set[str]] = {}
    for call, kernels in unserved.items():
        if launched := _launched(link, program, call, kernels):
            lost.setdefault(call.file, set()).update(launched)
    ids = [call.fatbin.module_id for call in (*incoming, *outgoing)]
    is_garbled = len(to_output) > len(own_link) and any(call.fatbin.has_kernels for call in own)
    own_cubins = link.architectures or any(
        fatbin.images for file in link.device_link_objects for fatbin in file.fatbins
    )
    has_ptx_only = not own_cubins or any(fatbin.input_ids and not fatbin.images for fatbin in library.fatbins)
    of_ptx_only_modules = has_ptx_only and all(map(is_device_runtime, ids)) and len(to_output) > len(own_link)
    touches_kernels = is_garbled or any(unserved.values())
    is_broken = is_garbled and not own_cubins
    return Disturbance(library, ids, lost, is_broken, touches_kernels, of_ptx_only_modules, bool(own_cubins))


def _in_start_order(library: Module) -> list[Fatbin]:
    return sorted(library.fatbins, key=lambda fatbin: fatbin.wrapper or 0)


def _can_leave(link: Link, call: Call, library: Module) -> bool:
    """Whether the library calls through its GOT, and the output will export the function."""
    numbers = library.dynamic.numbers_of(REGISTER_LINKED + call.fatbin.module_id)
    may_hide = link.command is not None and link.command.limits_exports
    return not may_hide and any(number in library.dynamic.got_entries_by_symbol for number in numbers)


def _served(calls: list[Call], inputs: int) -> list[Call]:
    return calls[:inputs] if len(calls) >= inputs else []


def _is_called(link: Link, program: Program, library: Module, registered: int) -> bool:
    """Whether the program's own code imports a function that leads to this kernel."""

    def users(function: Function) -> list[Function]:
        found = program.liveness.users_of(*function)
        return [(module, address) for module, address in found if address not in module.registering_functions]

    return any(
        name in link.needed_by_host_code and name not in link.definitions
        for module, address in reachable([(library, library.host_address(registered))], users)
        for name in module.dynamic.symbols.names(module.space.symbols_at(address)).values()
    )


def _launched(link: Link, program: Program, call: Call, kernels: set[str]) -> set[str]:
    if isinstance(call.file, Module):
        stubs = call.fatbin.registration.kernels
        launched = program.launched(call.file, call.fatbin, kernels & stubs.keys())
        return {name for name in launched if link.makes_library or _is_called(link, program, call.file, stubs[name])}
    # An object that nothing refers to is there for its device code alone.
    is_used = not link.needed_by_host_code.isdisjoint(call.file.definitions) or link.makes_library
    return kernels if call.file.launched_kernels and is_used else set()
