"""A module's own kernels and launchers that the loader takes from another module.

`k<<<grid, block>>>(x)` stores the configuration in the caller's runtime and calls the host stub `k`, which takes
it back from *its* runtime. So if the loader binds that call to the stub of a module with another runtime, the stub
finds nothing and returns. Two exports of one name prove nothing; what counts is a call that can run, and that crosses.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from cudalint.binary import Fatbin, Module
from cudalint.binary.fatbin import Copy
from cudalint.formats import elf
from cudalint.model.load.loader import Process, contested
from cudalint.model.runtime.liveness import Liveness
from cudalint.model.runtime.runtimes import Runtimes
from cudalint.support.context import current_run
from cudalint.support.parallel import side_by_side

_INNER_STUB = "__device_stub_"
_STUB_COST = 50_000  # Finding its live calls, against unpacking one byte.


class Collision(NamedTuple):
    """A module's own kernel, whose stub the loader takes from another module."""

    kernel: str
    fatbin: Fatbin
    winner: Module
    winning: Copy | None
    """The winner's kernel; None if its function of that name is not one."""
    called: bool
    """Whether code that can run calls the stub through that binding."""


class Collisions:
    def __init__(self, process: Process, runtimes: Runtimes, liveness: Liveness) -> None:
        self._process = process
        self._runtimes = runtimes
        self._liveness = liveness
        self._collisions: dict[Module, list[Collision]] = {}

    def of(self, module: Module) -> list[Collision]:
        if module not in self._collisions:
            self.prepare([module])
        return self._collisions[module]

    def prepare(self, modules: Iterable[Module]) -> None:
        """Find those of several modules at once, on all cores."""
        lost = {module: self._lost_stubs(module) for module in modules if module not in self._collisions}
        crossing = {module: self._crossing(module, kernels) for module, kernels in lost.items()}
        sizes = {module: _STUB_COST * len(numbers) for module, numbers in crossing.items()}
        called = side_by_side(lambda module: self._called(module, crossing[module]), sizes, "Checking")
        for module, kernels in lost.items():
            self._collisions[module] = list(self._collisions_of(module, kernels, called[module]))

    def _lost_stubs(self, module: Module) -> dict[int, Copy]:
        """Its kernels, by the numbers of the symbols that it gets from another module."""
        kernels: dict[int, Copy] = {}
        for winner in self._process.rivals(module) if module.has_device_code else ():
            rivalled = current_run().once(_contested_kernels, module, winner)
            interposed = self._process.interposed(module)
            kernels |= {number: kernel for number, kernel in rivalled.items() if interposed[number].module is winner}
        return kernels

    def _crossing(self, module: Module, lost: dict[int, Copy]) -> list[int]:
        """Those whose calls would reach another runtime, or a function that is no stub."""
        winners = self._process.interposed(module) if lost else {}
        shared = {number for number in lost if self._runtimes.shared_by(module, winners[number].module)}
        return [number for number in lost if number not in shared or not _kernel_behind(*winners[number])]

    def _collisions_of(self, module: Module, lost: dict[int, Copy], called: set[int]) -> Iterator[Collision]:
        winners = self._process.interposed(module) if lost else {}
        launched = {lost[number] for number in called}
        # A kernel's stub and the inner half of it are one collision.
        for kernel, number in {kernel: number for number, kernel in reversed(lost.items())}.items():
            winner, symbol = winners[number]
            yield Collision(kernel.name, kernel.fatbin, winner, _kernel_behind(winner, symbol), kernel in launched)

    def _called(self, module: Module, lost: list[int]) -> set[int]:
        """Those of these symbols of stubs that code which can run calls, by name or through a pointer."""
        uses = self._liveness.live_uses(module, lost)
        called = {use.symbol for use in uses if use.is_call}
        left = {module.space.own_address(number): number for number in lost if number not in called}
        if not left or not module.has_readable_code:
            return called
        pointers, elsewhere = module.kernel_pointers, self._process.interposed(module)
        takers = [f for f in {use.function for use in uses if use.symbol not in called} if pointers.is_taker(f)]
        launches = [launch for function in takers for launch in pointers.launched_from(function)]
        got_entries = (entry for number in left.values() for entry in module.space.got_entries_of(number))
        if (takers and not launches) or not all(map(module.space.is_got, got_entries)):
            launches += pointers.launched_from_memory
        live = self._liveness.live(module, (launch.function for launch in launches))
        all_lost = set(map(module.space.own_address, lost))
        for function, by_way_of, stubs, any_will_do in launches:
            if function in live and by_way_of.isdisjoint(elsewhere) and (any_will_do or stubs <= all_lost):
                called.update(left[stub] for stub in stubs if stub in left)
        return called

    def to_come(self, library: Module, offered: Callable[[str], bool]) -> dict[str, bool]:
        """Its kernels that a program yet to be linked will define too, and whether each is sure to be called."""
        dynamic = library.dynamic
        used = dynamic.symbols.pick(dynamic.got_entries_by_symbol) if library.interposable_kernels else {}
        lost = {
            n: symbol for n, symbol in used.items() if symbol.defined and not symbol.visibility and offered(symbol.name)
        }
        kernels = {number: kernel for number, symbol in lost.items() if (kernel := _kernel_behind(library, symbol))}
        # If a launcher is lost too, the library's copy of it is dead, which this process does not show.
        launcher_lost = bool(
            library.kernels_reached_from(lost[number].value for number in lost.keys() - kernels.keys())
        )
        called = {kernels[use.symbol] for use in self._liveness.live_uses(library, kernels) if use.is_call}
        return {kernel.name: kernel in called and not launcher_lost for kernel in kernels.values()}

    def interposed_launchers(self, module: Module) -> Iterator[tuple[str, Module, set[Copy]]]:
        """Each weak function that it calls but gets from another module, with the kernels that its own copy names."""
        for winner in self._process.rivals(module) if module.has_device_code else ():
            rivalled = current_run().once(_contested_launchers, module, winner)
            interposed = self._process.interposed(module)
            lost = [number for number in rivalled if interposed[number].module is winner]
            for number in sorted({use.symbol for use in self._liveness.live_uses(module, lost)}):
                yield module.dynamic.symbols[number].name, winner, rivalled[number]


def _contested_kernels(module: Module, other: Module) -> dict[int, Copy]:
    symbols = module.dynamic.symbols.pick(contested(module, other))
    return {number: kernel for number, symbol in symbols.items() if (kernel := _kernel_behind(module, symbol))}


def _contested_launchers(module: Module, other: Module) -> dict[int, set[Copy]]:
    symbols = module.dynamic.symbols.pick(contested(module, other) if other.has_device_code else ())
    weak = {
        number: symbol.value
        for number, symbol in symbols.items()
        if symbol.binding == elf.STB_WEAK and symbol.kind == elf.STT_FUNC and not module.kernel_at(symbol.value)
    }
    reached = module.kernels_reached_from(weak.values())
    return {number: reached[address] for number, address in weak.items() if address in reached}


def _kernel_behind(module: Module, symbol: elf.Symbol) -> Copy | None:
    """The kernel that a function is the stub of. A kernel that is no template exports the stub's inner half too."""
    if symbol.kind != elf.STT_FUNC or not module.has_device_code:
        return None
    if _INNER_STUB in symbol.name and module.has_readable_code and not module.kernel_at(symbol.value):
        named = module.code.functions_named_by(symbol.value)
        return next(filter(None, map(module.kernel_at, sorted(named))), None)
    return module.kernel_at(symbol.value) if module.may_be_stub(symbol.value) else None
