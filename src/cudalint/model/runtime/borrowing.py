"""A module's uses of kernels, device variables and launch functions that another module supplies."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from cudalint.binary import Module
from cudalint.formats import elf
from cudalint.model.load.loader import Definition, Process
from cudalint.model.runtime.liveness import Liveness
from cudalint.model.runtime.runtimes import Runtimes
from cudalint.support.context import current_run

_NEWER_LAUNCH = ("__cudaLaunchKernel", "__cudaLaunchKernel_ptsz")


class ForeignUse(NamedTuple):
    """A module's use of a kernel or device variable that only another module defines."""

    name: str
    owner: Module
    is_kernel: bool
    called: bool
    second_address: bool
    """Whether the user knows it by another address than the owner registered."""


class Borrowing:
    def __init__(self, process: Process, runtimes: Runtimes, liveness: Liveness) -> None:
        self._process = process
        self._runtimes = runtimes
        self._liveness = liveness
        self._imports: dict[Module, list[tuple[int, Definition, bool]]] = {}

    def prepare(self, module: Module) -> None:
        """Do now what needs no registrations of the files that are being read."""
        if not any(owner.is_read for owner in self._owners):
            self.imports_of_device_code(module)

    def foreign_uses(self, module: Module) -> Iterator[ForeignUse]:
        """Only those that cannot work: across two runtimes, or by an address that was never registered."""
        found: dict[int, ForeignUse] = {}
        for number, (owner, symbol), own_address in self.imports_of_device_code(module):
            is_kernel = symbol.kind == elf.STT_FUNC
            for fatbin, name in (owner.stubs if is_kernel else owner.shadows).get(symbol.value, ())[:1]:
                registered = (fatbin.registration.kernels if is_kernel else fatbin.registration.variables)[name]
                got_entry = owner.got_symbol(registered)
                fixed = got_entry is None or owner.dynamic.symbolic or bool(symbol.visibility)
                if not self._runtimes.shared_by(module, owner) or (own_address and fixed):
                    found[number] = ForeignUse(name, owner, is_kernel, False, self._runtimes.shared_by(module, owner))
        called = {use.symbol for use in self._liveness.live_uses(module, found) if use.is_call}
        for number, use in found.items():
            yield use._replace(called=number in called and not use.second_address)

    def launching_elsewhere(self, module: Module) -> Module | None:
        """The runtime that supplies its launches, if that is not the one with which it registers its kernels.

        CUDA 13 launches through a function that older runtimes lack, so the loader takes it from any that has it.
        """
        own, imports = self._runtimes.of(module), module.dynamic.imports
        for number in (imports[name] for name in _NEWER_LAUNCH if name in imports and isinstance(own, Module)):
            definition = self._process.bind(module, number)
            if definition and definition.module is not own and self._liveness.live_uses(module, [number]):
                return definition.module
        return None

    def imports_of_device_code(self, module: Module) -> list[tuple[int, Definition, bool]]:
        """Those of `_bound_to_device_code` that may be a kernel or a variable which its runtime does not know."""
        if module not in self._imports:
            self._imports[module] = [
                (number, Definition(owner, symbol), own_address)
                for number, (owner, symbol), own_address in self._bound_to_device_code(module)
                # An executable may have an address of its own for a library's symbol, even with one runtime.
                if own_address or not self._runtimes.shared_by(module, owner)
                # Only -dc code can export a device variable.
                if (owner.may_be_stub(symbol.value) if symbol.kind == elf.STT_FUNC else owner.object_ids)
            ]
        return self._imports[module]

    def _bound_to_device_code(self, module: Module) -> Iterator[tuple[int, Definition, bool]]:
        """Its symbols that a module with device code defines, and whether it has its own address for each."""
        if not self._owners or module.is_shared_runtime or self._runtimes.of(module) is None:
            return
        imports = module.dynamic.imports
        offered = (names.intersection(imports) for names in self._device_names)
        for name in sorted(set[str]().union(*offered)):
            definition = self._process.bind(module, imports[name])
            if definition and definition.module.has_device_code:
                yield imports[name], definition, module.dynamic.symbols[imports[name]].value != 0
        for number in module.dynamic.copies.values() if module.is_executable else ():
            original = self._process.original_of(module, number)
            if original and original.module.has_device_code:
                yield number, original, True

    @cached_property
    def _device_names(self) -> list[set[str]]:
        """The exports that may be kernels or device variables. A dependency's are not told from its others."""
        read = (current_run().once(_exported_device_names, owner) for owner in self._owners if owner.is_read)
        return [set[str]().union(*read), *(owner.dynamic.export_names for owner in self._owners if not owner.is_read)]

    @cached_property
    def _owners(self) -> list[Module]:
        """The modules with device code. Nothing imports from a root, which may be the largest."""
        process = self._process
        root = process.modules[0] if len(process.entries) == 1 and not process.executable else None
        return [module for module in process.chains if module.has_device_code and module is not root]

    def borrows_a_kernel(self, module: Module) -> bool:
        return any(owner.kernel_at(symbol.value) for _, (owner, symbol), _ in self._bound_to_device_code(module))


def _exported_device_names(owner: Module) -> set[str]:
    numbers = (number for address in (*owner.stubs, *owner.shadows) for number in owner.space.symbols_at(address))
    return set(owner.dynamic.symbols.names(numbers).values())
