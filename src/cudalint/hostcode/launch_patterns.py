"""Reads each launch of one x86-64 function along a single path, without tracing the function."""

from collections.abc import Container, Iterable
from typing import NamedTuple

from iced_x86 import FlowControl

from cudalint.cuda.limits import DEFAULT_SHARED
from cudalint.hostcode.code import HostCode
from cudalint.hostcode.effects import CalleeEffects
from cudalint.hostcode.instructions import HERE, LOAD, Memory, Operand
from cudalint.hostcode.launch_sizes import MAX_DYNAMIC_SHARED, SET_ATTRIBUTE, Sizes, constant_int, sizes_of
from cudalint.hostcode.launches import (
    EXTENDED,
    LAUNCH_FUNCTIONS,
    Configuration,
    configuration_of,
    extended_configuration,
    own_address,
)
from cudalint.hostcode.routes import launch_along, leg_to
from cudalint.hostcode.state import stack_offsets
from cudalint.hostcode.static_runtime import GET_KERNEL, POP, PUSH
from cudalint.hostcode.stubs import LAUNCH_KERNEL, stub_behind
from cudalint.hostcode.values import FROM_ARGUMENT, Value, taint_of
from cudalint.hostcode.x86_64 import PROCESSOR, R8, RCX, RDI, RDX, RSI, RSP
from cudalint.hostcode.x86_64_listing import Listing, Slot
from cudalint.hostcode.x86_64_one_path import Path, PathReader

_WELL_KNOWN = (*LAUNCH_FUNCTIONS, POP, GET_KERNEL, SET_ATTRIBUTE)
_KERNEL_ARGUMENT = {EXTENDED: RSI, GET_KERNEL: RSI}
"""For the others, it is the first."""
_SEVENTH_ARGUMENT = ((RSP, 0), (RSP, 4))
_INDIRECT = (FlowControl.INDIRECT_CALL, FlowControl.INDIRECT_BRANCH)


class UnclearError(Exception):
    """A quick way of reading cannot tell."""


class Pattern(NamedTuple):
    """One launch. The numbers are those of instructions."""

    sizes: Sizes
    site: int
    naming_kernel: int | None
    """None if the function does not say which kernel it is."""
    end: int
    """The last that tells anything of it."""
    needs_caller: bool
    has_alternative: bool = False
    """Whether another launch may run in its place. Told only of one that some GPU has too little shared memory for."""


class OptIn(NamedTuple):
    naming_kernel: int | None
    size: int | None


class FileFacts:
    """What the functions of one file share."""

    def __init__(self, code: HostCode, stubs: Container[int], may_track: bool) -> None:
        self.may_track = may_track
        """Whether there is time to run the tracker along a path, which takes twenty times as long as a slice of it."""
        self.code = code
        self.stubs = stubs
        self.effects = CalleeEffects(code)
        self.paths = PathReader(code.space, self.effects)
        entries = (entry for name in _WELL_KNOWN for entry in code.entries_of(name))
        self.names = {entry: name for entry in entries if (name := code.callee(entry)[1]) in _WELL_KNOWN}
        """Of the well-known functions, by what code names in order to call them."""
        self.pushes = {entry for entry, name in self.names.items() if name == PUSH}
        self._stubs_named: dict[tuple[int, bool, bool], int] = {}

    def stub_at(self, target: int, is_call: bool, however_large: bool = True) -> int:
        """The stub that an instruction names, or whose inner part it calls. Else 0."""
        if target in self.stubs:
            return target
        if (key := (target, is_call, however_large)) not in self._stubs_named:
            code = self.code
            stub = code.callee(target)[2] if is_call else code.address_named(LOAD, target)
            if is_call and stub and (however_large or code.is_small(stub)):
                stub = stub_behind(code, stub, self.stubs)
            self._stubs_named[key] = stub if stub in self.stubs else 0
        return self._stubs_named[key]


class Patterns:
    def __init__(self, file: FileFacts, listing: Listing) -> None:
        self._file = file
        self._listing = listing
        self.launches: list[Pattern] = []
        self.opt_ins: list[OptIn] = []
        # The instructions through which these rest on more than the function's own bytes.
        self.sites: list[int] = []
        self.loads: set[int] = set()
        self.passed_calls: set[int] = set()
        self.followed_calls: set[int] = set()

    def read(self, offsets: Iterable[int]) -> None:
        """Takes the places in the function that may name a launch function or cudaFuncSetAttribute."""
        listing = self._listing
        self.sites = sorted({listing.number_at(listing.start + offset) for offset in offsets})
        setters = []
        for site in self.sites:
            name = self._name(site)
            if name and not listing.flow(site):
                raise UnclearError  # Its address is taken.
            if name == SET_ATTRIBUTE or (not name and self._calls_a_wrapper(site)):
                setters.append(site)
            elif name and not (name == LAUNCH_KERNEL and self._follows_pop(site)):
                self.launches.append(self._confirmed_launch(site, name))
        if any(launch.sizes.shared for launch in self.launches):
            self.opt_ins = [opt_in for site in setters if (opt_in := self._opt_in(site))]
        if len(self.launches) > 1:
            self.launches = [self._with_alternative(launch) for launch in self.launches]

    def _name(self, number: int) -> str | None:
        return self._file.names.get(self._listing.named(number))

    def _stub(self, number: int, however_large: bool = True) -> int:
        return self._file.stub_at(self._listing.named(number), bool(self._listing.flow(number)), however_large)

    def _follows_pop(self, call: int) -> bool:
        """Whether it is the second half of a `<<<>>>`, in a stub or inlined."""
        before = (number for number, _ in self._listing.way_back(call, (), ()) if number >= 0)
        return next(filter(None, map(self._name, before)), None) == POP

    def _confirmed_launch(self, site: int, name: str) -> Pattern:
        """A size that is counted up from 0 is 0 on the shortest path, and so is one that some callee has yet to set."""
        launch = self._launch(site, name)
        if launch.sizes.has_empty_side:
            self._listing.takes_shortest = False
            launch = self._launch(site, name)
            if launch.sizes.has_empty_side and self._file.may_track:
                launch = self._tracked(site, launch.naming_kernel, launch.end)
            self._listing.takes_shortest = True
        return launch

    def _launch(self, site: int, name: str) -> Pattern:
        naming, handing = self._kernel_after(site) if name == PUSH else (None, site)
        try:
            configuration = self._configuration(site, name)
            is_argument = False
            if handing is not None:
                naming, is_argument = self._kernel_handed_over(handing)
        except UnclearError:
            return self._tracked(site, naming, handing or site)
        return Pattern(
            sizes_of(configuration), site, naming, handing or site, is_argument or configuration.needs_caller
        )

    def _kernel_after(self, push: int) -> tuple[int | None, int | None]:
        """The nearest instruction that names a stub, or else the call that is handed the kernel or goes to it."""
        calls = []
        for number in self._listing.way_on(self._listing.if_zero(push), self._file.pushes):
            if self._name(number) in (LAUNCH_KERNEL, GET_KERNEL):
                return None, number
            if self._stub(number, however_large=False):
                return number, None
            calls += [number] if self._listing.flow(number) else []
        if naming := next(filter(self._stub, calls), None):
            return naming, None
        return None, next(filter(self._is_through_pointer, calls), None)

    def _is_through_pointer(self, call: int) -> bool:
        target = self._listing[call].target if self._listing.flow(call) in _INDIRECT else None
        return isinstance(target, int) or (isinstance(target, Memory) and target.base != HERE)

    def _path(self, call: int, exact: Iterable[int | Slot], packed: Iterable[int | Slot] = ()) -> Path:
        path = self._file.paths.read(self._listing, call, tuple(exact), tuple(packed))
        if path is None:
            raise UnclearError
        self.loads.update(path.loads)
        self.passed_calls.update(path.calls)
        return path

    def _configuration(self, call: int, name: str) -> Configuration:
        if name == EXTENDED:
            return self._extended(call)
        if name == PUSH:
            state = self._path(call, exact=(RDX, RCX, R8), packed=(RDI, RSI)).state
            return configuration_of(name, [state.registers[register] for register in PROCESSOR.arguments])
        if self._listing.flow(call) not in (FlowControl.CALL, FlowControl.INDIRECT_CALL):
            raise UnclearError  # A tail call finds its seventh argument past the return address.
        state = self._path(call, exact=(RCX, R8, *_SEVENTH_ARGUMENT), packed=(RSI, RDX)).state
        shared = state.load(stack_offsets(state.registers[RSP])[0], 8)
        return configuration_of(name, [*(state.registers[register] for register in PROCESSOR.arguments), shared])

    def _extended(self, call: int) -> Configuration:
        """Each reading shows more of what the structure points to, and so which other slots are wanted."""
        wanted: set[Slot] = set()
        while True:
            configuration, slots = _read_structure(self._path(call, exact=(RDI, *sorted(wanted))))
            if slots <= wanted:
                return configuration
            wanted |= slots

    def _kernel_handed_over(self, call: int) -> tuple[int | None, bool]:
        """The instruction that names it, and whether it comes from the function's arguments."""
        name = self._name(call)
        holder: Operand = _KERNEL_ARGUMENT.get(name, RDI) if name else self._listing[call].target
        if not isinstance(holder, int):
            raise UnclearError
        path = self._path(call, exact=(holder,))
        kernel = path.state.registers[holder]
        return self._naming(kernel, path.addresses), bool(taint_of(kernel) & FROM_ARGUMENT)

    def _naming(self, kernel: Value, numbers: Iterable[int]) -> int | None:
        if (stub := own_address(self._file.code, kernel)) not in self._file.stubs:
            return None
        naming = next((number for number in numbers if self._stub(number, however_large=False) == stub), None)
        if naming is None:
            raise UnclearError
        return naming

    def _tracked(self, site: int, naming: int | None, end: int) -> Pattern:
        file, listing = self._file, self._listing
        leg = leg_to(listing, end) if file.may_track else None
        launch = launch_along(file.code, file.effects, [leg], listing.address(site), file.stubs) if leg else None
        if leg is None or launch is None:
            raise UnclearError
        outward = listing.fields(leg.numbers)
        self.followed_calls.update(filter(listing.flow, outward))
        self.loads.update(filter(listing.is_load, outward))
        naming = self._naming(launch.kernel, reversed(outward)) if naming is None else naming
        return Pattern(sizes_of(launch.configuration), site, naming, end, launch.needs_caller)

    def _calls_a_wrapper(self, site: int) -> bool:
        return bool(self._listing.flow(site) and self._file.code.callee(self._listing.named(site))[2])

    def _opt_in(self, call: int) -> OptIn | None:
        if not self._name(call):
            raise UnclearError
        registers = self._path(call, exact=(RSI, RDX)).state.registers
        is_for_shared = constant_int(registers[RSI]) in (MAX_DYNAMIC_SHARED, None)
        return OptIn(self._kernel_handed_over(call)[0], constant_int(registers[RDX])) if is_for_shared else None

    def _with_alternative(self, launch: Pattern) -> Pattern:
        if (launch.sizes.shared or 0) <= DEFAULT_SHARED:
            return launch
        others = (other.site for other in self.launches if other is not launch)
        reached = self._listing.reachable_from
        return launch._replace(
            has_alternative=any(at not in reached(launch.site) and launch.site not in reached(at) for at in others)
        )


def _read_structure(path: Path) -> tuple[Configuration, set[Slot]]:
    """With the slots that it was read from."""
    state, slots = path.state, set[Slot]()
    start = stack_offsets(state.registers[path.base])[0]

    def load(offset: int, size: int) -> Value:
        slots.update((path.base, at - start) for at in range(offset, offset + size, 4))
        return state.load(offset, size)

    return extended_configuration(state.registers[RDI], load), slots
