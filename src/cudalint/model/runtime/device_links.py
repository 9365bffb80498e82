"""Which -dc objects of a process get registered.

A -dc object's constructor calls `__cudaRegisterLinkedBinary_<id>`. Its device link defines that function for each
input, counts the calls, and when the count is full registers the image and lets the callers register their kernels.
The function is exported, so if two modules hold one id, both calls reach the first: its link is full too early and
then writes past the end of its list of inputs, and the other link is never full.
"""

from collections.abc import Sequence
from typing import NamedTuple

from cudalint.binary import Fatbin, Module
from cudalint.binary.fatbin import is_device_runtime
from cudalint.binary.host_file import REGISTER_LINKED
from cudalint.cuda import Gpu
from cudalint.model.driver.driver_floor import runtime_major
from cudalint.model.driver.images import choose
from cudalint.model.runtime.program import Program


class DeviceLink(NamedTuple):
    module: Module
    fatbin: Fatbin


class Call(NamedTuple):
    """One object's call, and the link that it reaches."""

    module: Module
    module_id: str
    fatbin: Fatbin | None
    link: DeviceLink

    @property
    def lends_old_device_runtime(self) -> bool:
        """A link does not load in a later runtime if CUDA 11's has registered its cudadevrt."""
        if not is_device_runtime(self.module_id) or self.module_id in self.link.module.object_ids:
            return False
        return runtime_major(self.module) == 11 < (runtime_major(self.link.module) or 0)


class Fault(NamedTuple):
    """Device links that disturb each other, and what comes of it."""

    strays: list[Call]
    """The calls that leave their module."""
    absent: list[Call]
    """The calls that a link waits for from another module, which keeps them to itself."""
    overrun: list[DeviceLink]
    garbled: list[DeviceLink]
    """The links that register with a list of inputs that is not theirs, or has lost its end."""
    unregistered: dict[Module, set[str]]
    """The kernels that a launch will not find."""
    launched: bool
    """Whether code that can run launches one of them."""

    @property
    def callers(self) -> list[Module]:
        return list(dict.fromkeys(call.module for call in (*self.strays, *self.absent)))

    @property
    def receivers(self) -> list[Module]:
        return list(dict.fromkeys(call.link.module for call in (*self.strays, *self.absent)))

    def unloadable_links(self, gpus: Sequence[Gpu]) -> list[DeviceLink]:
        """The driver reads the list of inputs only if no linked cubin fits, and it has to link again."""
        return [
            link
            for link in self.garbled
            if not link.fatbin.images or any(not choose(link.fatbin.images, gpu.capability, None).runs for gpu in gpus)
        ]

    def broken_links(self, gpus: Sequence[Gpu]) -> list[DeviceLink]:
        """Those of them that have kernels."""
        return [link for link in self.unloadable_links(gpus) if link.fatbin.has_kernels]

    @property
    def of_ptx_only_modules(self) -> bool:
        """Whether it is only about cudadevrt, which nvcc cannot prune from a link that has no real architecture."""
        links = [fatbin for module in (*self.callers, *self.receivers) for fatbin in module.fatbins if fatbin.input_ids]
        only_device_runtime = all(is_device_runtime(call.module_id) for call in self.strays)
        return only_device_runtime and bool(self.overrun) and any(not fatbin.images for fatbin in links)


def faults(program: Program) -> list[Fault]:
    calls = _calls(program)
    strays = [call for call in calls if call.module is not call.link.module]
    absent = _absent(program, calls)
    if not strays and not absent:
        return []
    received: dict[DeviceLink, list[Call]] = {}
    for call in calls:
        received.setdefault(call.link, []).append(call)
    lost = _lost_kernels(program, calls, _served(program, received))
    found = []
    for group in _groups([*strays, *absent]):
        involved = {module for call in group for module in (call.module, call.link.module)}
        unregistered: dict[Module, set[str]] = {}
        launched = False
        for (module, fatbin), kernels in lost.items():
            if module in involved:
                unregistered.setdefault(module, set()).update(kernels)
                launched = launched or bool(program.launched(module, fatbin, kernels))
        got = {call.link: sorted(arrival.module_id for arrival in received.get(call.link, ())) for call in group}
        full = [link for link in got if len(got[link]) >= len(link.fatbin.input_ids)]
        overrun = [link for link in full if len(got[link]) > len(link.fatbin.input_ids)]
        garbled = [link for link in full if got[link] != sorted(link.fatbin.input_ids)]
        made = [call for call in group if call not in absent]
        found.append(Fault(made, [call for call in group if call in absent], overrun, garbled, unregistered, launched))
    return found


def _served(program: Program, received: dict[DeviceLink, list[Call]]) -> set[Call]:
    """The calls whose objects get to register their kernels, for an image that their runtime can load."""
    return {
        call
        for link, arrivals in received.items()
        if len(arrivals) >= len(link.fatbin.input_ids) and not any(call.lends_old_device_runtime for call in arrivals)
        for call in arrivals[: len(link.fatbin.input_ids)]
        if program.runtimes.shared_by(call.module, link.module)
        or all(map(_accepts_foreign_image, (call.module, link.module)))
    }


def _lost_kernels(program: Program, calls: list[Call], served: set[Call]) -> dict[tuple[Module, Fatbin], list[str]]:
    """Those of the other calls, unless a served one registers the same stub in the same runtime."""

    def stubs(call: Call) -> dict[str, object]:
        kernels = call.fatbin.registration.kernels if call.fatbin and not call.fatbin.is_device_runtime else {}
        return {
            name: (program.runtimes.of(call.module), program.runtimes.identity(call.module, at))
            for name, at in kernels.items()
        }

    known = {stub for call in served for stub in stubs(call).values()}
    return {
        (call.module, call.fatbin): kernels
        for call in calls
        if call.fatbin and call not in served
        if (kernels := [name for name, stub in stubs(call).items() if stub not in known])
    }


def _absent(program: Program, calls: list[Call]) -> list[Call]:
    """The host link may take one of a device link's inputs from a shared library, as it does with cudadevrt."""
    made = {(call.link, call.module_id) for call in calls}
    return [
        Call(holder, module_id, None, link)
        for link in dict.fromkeys(call.link for call in calls)
        for module_id in set(link.fatbin.input_ids).difference(link.module.object_ids)
        if (link, module_id) not in made
        for holder in [other for other in program.process.chains if module_id in other.object_ids][:1]
    ]


def _accepts_foreign_image(module: Module) -> bool:
    """From CUDA 13 on, a kernel can be launched from an image that another runtime registered."""
    return (runtime_major(module) or 0) >= 13


def _calls(program: Program) -> list[Call]:
    """In the order in which they are made."""
    process = program.process
    modules = [module for module in process.start_order if module.object_ids]
    # Reading every fatbin of every library costs much, and calls that stay at home cannot go wrong.
    targets = {(module, name): _target(program, module, name) for module in modules for name in module.object_ids}
    involved = {end for (module, _), target in targets.items() if target is not module for end in (module, target)}
    involved.update(module for module in modules if not set(module.linked_ids.values()) <= set(module.object_ids))
    links = {
        (module, name): DeviceLink(module, fatbin)
        for module in involved
        if module
        for fatbin in module.fatbins
        for name in fatbin.input_ids
    }
    calls = []
    for module in modules:
        fatbins = {fatbin.module_id: fatbin for fatbin in module.fatbins} if module in involved else {}
        for name in module.object_ids if module in involved else ():
            if (target := targets[module, name]) and (link := links.get((target, name))):
                calls.append(Call(module, name, fatbins.get(name), link))
    return calls


def _target(program: Program, module: Module, module_id: str) -> Module | None:
    number = next(iter(module.dynamic.numbers_of(REGISTER_LINKED + module_id)), None)
    if number is None:
        return module
    definition = program.process.bind(module, number)
    if definition and definition.module is not module and number not in module.dynamic.got_entries_by_symbol:
        return module
    return definition.module if definition else None


def _groups(strays: list[Call]) -> list[list[Call]]:
    """Calls that have a module in common, directly or through others, are one fault."""
    groups: list[tuple[set[Module], list[Call]]] = []
    for call in strays:
        modules, calls = {call.module, call.link.module}, [call]
        for group in [group for group in groups if group[0] & modules]:
            groups.remove(group)
            modules, calls = modules | group[0], group[1] + calls
        groups.append((modules, calls))
    return [calls for _, calls in groups]
