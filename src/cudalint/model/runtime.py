"""Which copy of the CUDA runtime each module uses, and where its launches land.

`k<<<grid, block>>>(x)` stores the configuration in the caller's runtime and calls the host stub `k`, which takes
it back from *its* runtime. Each module linked with the static runtime has its own. So if the loader binds that call
to another module's stub, the stub finds nothing and returns. Two exports of one name prove nothing; what counts is
a call that can run, and that crosses to another runtime.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cudalint import platform
from cudalint.binary import Module, Unit
from cudalint.binary.module import Use
from cudalint.binary.unit import Copy
from cudalint.formats import elf
from cudalint.model.loader import Definition, Process
from cudalint.model.reachability import Reachability

Runtime = Module | str
"""The module that holds a runtime, or the name of a libcudart that was not found."""

DRIVER = "libcuda.so.1"
_RUNTIME_ENTRIES = (
    "__cudaPushCallConfiguration",
    "__cudaRegisterFunction",
    "__cudaRegisterVar",
    "__cudaRegisterFatBinary",
    "cudaLaunchKernel",
    "cudaMemcpyToSymbol",
    "cudaMemcpyFromSymbol",
    "cudaMemcpyToSymbolAsync",
    "cudaMemcpyFromSymbolAsync",
    "cudaGetSymbolAddress",
    "cudaMalloc",
)
_INNER_STUB = "__device_stub_"


class Collision(NamedTuple):
    """A module's own kernel, whose stub the loader takes from another module."""

    kernel: str
    unit: Unit
    winner: Module
    winning: Copy | None
    """The winner's kernel; None if its function of that name is not one."""
    called: bool
    """Whether code that can run calls the stub through that binding."""


class ForeignUse(NamedTuple):
    """A module's use of a kernel or device variable that only another module defines."""

    name: str
    owner: Module
    is_kernel: bool
    called: bool
    second_address: bool
    """Whether the user knows it by another address than the owner registered."""


class Runtimes:
    def __init__(self, process: Process) -> None:
        self.process = process
        self._reachability = Reachability(process)
        self._runtimes: dict[Module, Runtime | None] = {}
        self._collisions: dict[Module, list[Collision]] = {}

    def of(self, module: Module) -> Runtime | None:
        if module not in self._runtimes:
            self._runtimes[module] = self._find(module)
        return self._runtimes[module]

    def _find(self, module: Module) -> Runtime | None:
        imports = module.dynamic.imports
        number = next((imports[name] for name in _RUNTIME_ENTRIES if name in imports), None)
        if number is None:
            return module if module.is_shared_runtime or module.has_static_runtime else None
        if definition := self.process.bind(module, number):
            return definition.module
        missing = self.process.not_found_for(module)
        return module.dynamic.version(number).library or next(
            filter(is_runtime_name, missing), "libcudart.so"
        )

    def shared_by(self, one: Module, other: Module) -> bool:
        return self.of(one) == self.of(other)

    def live_uses(self, module: Module, symbols: Iterable[int]) -> list[Use]:
        """The uses of these symbols by code that can run, their registration aside."""
        uses = [use for use in module.uses_of(symbols) if use.function not in module.registering_functions]
        live = self._reachability.live((module, use.function) for use in uses)
        return [use for use in uses if (module, use.function) in live]

    def collisions(self, module: Module) -> list[Collision]:
        if module not in self._collisions:
            self._collisions[module] = list(self._find_collisions(module)) if module.has_device_code else []
        return self._collisions[module]

    def _find_collisions(self, module: Module) -> Iterator[Collision]:
        interposed = self.process.interposed(module)
        kernels = {
            number: kernel
            for number, winner in interposed.items()
            if (kernel := _kernel_behind(Definition(module, module.dynamic.symbols[number]), quick=True))
        }
        called = {kernels[use.symbol] for use in self.live_uses(module, kernels) if use.is_call}
        seen = set()
        for number, kernel in kernels.items():
            if kernel not in seen:
                seen.add(kernel)
                winner = interposed[number]
                yield Collision(kernel[1], kernel[0], winner.module, _kernel_behind(winner), kernel in called)

    def foreign_uses(self, module: Module) -> Iterator[ForeignUse]:
        """Only those that cannot work: across two runtimes, or by an address that was never registered."""
        owners = [
            other
            for other in self.process.searched_by(module)
            if other is not module and other.has_device_code
        ]
        if not owners or self.of(module) is None:
            return
        # An executable may have an address of its own for a library's symbol, even with one runtime.
        owners = [owner for owner in owners if module.is_executable or not self.shared_by(module, owner)]
        found: dict[int, ForeignUse] = {}
        for number, definition, own_address in self._bound_to(module, owners):
            owner, symbol = definition
            is_kernel = symbol.kind == elf.STT_FUNC
            if is_kernel and not owner.may_be_stub(symbol.value):
                continue
            for unit, name in (owner.stubs if is_kernel else owner.shadows).get(symbol.value, ())[:1]:
                registered = (unit.registration.kernels if is_kernel else unit.registration.variables)[name]
                slot = owner.slot_symbol(registered)
                fixed = slot is None or owner.dynamic.symbolic or bool(symbol.visibility)
                if not self.shared_by(module, owner) or (own_address and fixed):
                    found[number] = ForeignUse(name, owner, is_kernel, False, self.shared_by(module, owner))
        called = {use.symbol for use in self.live_uses(module, found) if use.is_call}
        for number, use in found.items():
            yield use._replace(called=number in called and not use.second_address)

    def _bound_to(self, module: Module, owners: list[Module]) -> Iterator[tuple[int, Definition, bool]]:
        """Its symbols that one of `owners` defines, and whether it has its own address for each."""
        for number in module.imports_named_in(owners):
            if (definition := self.process.bind(module, number)) and definition.module in owners:
                yield number, definition, module.dynamic.symbols[number].value != 0
        for slot in module.dynamic.slots.values() if module.is_executable and owners else ():
            original = self.process.original_of(module, slot.symbol) if slot.kind == "copy" else None
            if original and original.module in owners:
                yield slot.symbol, original, True

    def launched(self, module: Module, unit: Unit, kernels: Iterable[str]) -> set[str]:
        """Those of a unit's kernels that code which can run launches through the module's own runtime."""
        registered = {name: unit.registration.kernels[name] for name in kernels}
        live = self._reachability.live(
            (module, module.host_address(address)) for address in registered.values()
        )
        slots = {name: slot for name, address in registered.items() if (slot := module.slot_symbol(address))}
        # An inlined stub launches by the address in the slot, whichever module that belongs to.
        by_address = {use.symbol for use in self.live_uses(module, slots.values()) if not use.is_call}
        return {
            name
            for name, address in registered.items()
            if (module, module.host_address(address)) in live or slots.get(name) in by_address
        }

    def identity(self, module: Module, registered: int) -> tuple[Module, int]:
        """The host address under which a module registers a kernel or variable, once the loader has bound it."""
        slot = module.slot_symbol(registered)
        definition = self.process.bind(module, slot) if slot else None
        return (definition.module, definition.symbol.value) if definition else (module, registered)

    def interposed_launchers(self, module: Module) -> Iterator[tuple[str, Module, list[Copy]]]:
        """Each weak function that it calls but gets from another module, with the kernels that its own copy names."""
        interposed = self.process.interposed(module) if module.has_device_code else {}
        launchers = {}
        for number, winner in interposed.items():
            symbol = module.dynamic.symbols[number]
            weak_function = symbol.binding == elf.STB_WEAK and symbol.kind == elf.STT_FUNC
            candidate = weak_function and winner.module.has_device_code and not module.kernel_at(symbol.value)
            if candidate and (kernels := module.kernels_reached_from(symbol.value)):
                launchers[number] = kernels
        for number in sorted({use.symbol for use in self.live_uses(module, launchers)}):
            yield module.dynamic.symbols[number].name, interposed[number].module, launchers[number]


def is_runtime_name(soname: str) -> bool:
    library = platform.cuda_library(soname) if "cudart" in soname else None
    return library is not None and library.name == "cudart"


def _kernel_behind(definition: Definition, quick: bool = False) -> Copy | None:
    """The kernel that a function is the stub of. A kernel that is no template exports the stub's inner half too."""
    module, symbol = definition
    if symbol.kind != elf.STT_FUNC:
        return None
    if _INNER_STUB in symbol.name:
        return module.kernel_at(symbol.value) or next(iter(module.kernels_reached_from(symbol.value)), None)
    return module.kernel_at(symbol.value) if not quick or module.may_be_stub(symbol.value) else None
