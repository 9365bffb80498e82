"""Follows a kernel's address through arguments, tables and members to a launch `pointer<<<...>>>()`."""

from collections.abc import Collection, Iterator, Set
from functools import cached_property
from typing import NamedTuple

from cudalint.hostcode.call_sites import trace_following
from cudalint.hostcode.code import HostCode
from cudalint.hostcode.instructions import CALL, GOT_CALL
from cudalint.hostcode.launches import Launch, launches_in, own_address, symbols_among
from cudalint.hostcode.static_runtime import PUSH
from cudalint.hostcode.stubs import stub_behind
from cudalint.hostcode.traces import Store, Trace
from cudalint.hostcode.values import FILE, Partial, Relative, Value, options_of


class PointerLaunch(NamedTuple):
    function: int
    """The one that must run for the launch to happen."""
    by_way_of: frozenset[int]
    """The dynamic symbols of the functions that it calls on the way. The loader may bind them to other code."""
    stubs: frozenset[int]
    """What it may launch."""
    any_will_do: bool
    """Whether each of them does get there, given the right index or condition. Otherwise only one of them need."""


class KernelPointers:
    def __init__(self, code: HostCode, stubs: Collection[int], registering: Set[int]) -> None:
        self._code = code
        self._stubs = stubs
        self._registering = registering
        self._from: dict[int, list[PointerLaunch]] = {}
        self._traces: dict[int, Trace] = {}

    def _stubs_among(self, value: Value) -> frozenset[int]:
        return frozenset(at for option in options_of(value) if (at := own_address(self._code, option)) in self._stubs)

    def is_taker(self, function: int) -> bool:
        """Whether its naming a stub means anything: constructors and the stubs themselves always do."""
        return function not in self._registering and not stub_behind(self._code, function, self._stubs)

    def _following(self, function: int) -> Trace:
        """Its trace, through every function that it hands a stub to."""
        if function not in self._traces:
            self._traces[function] = trace_following(self._code, function, self._stubs_among)
        return self._traces[function]

    def launched_from(self, function: int) -> list[PointerLaunch]:
        """The launches that get their pointer from a function that takes a stub's address."""
        if function not in self._from:
            self._from[function] = [
                _pointer_launch(launch, stubs, any_will_do=True)
                for launch in launches_in(self._code, self._following(function), self._stubs)
                if (stubs := self._stubs_among(launch.kernel)) and self._calls_stub(launch)
            ]
        return self._from[function]

    def _calls_stub(self, launch: Launch) -> bool:
        """An inlined stub, like a launch by address, hands the address to its own runtime, and works."""
        return any(call.target == launch.kernel for call in launch.site.path[-1].trace.calls())

    @cached_property
    def launched_from_memory(self) -> list[PointerLaunch]:
        """The launches whose pointer is loaded from a table or a member, or comes from who knows where."""
        found = []
        for function in self._code.callers_of(PUSH):
            if any(self._has_indirect_call(function)):
                for launch in launches_in(self._code, self._code.trace(function), self._stubs):
                    if stubs := self._stubs_among(launch.kernel):
                        found += [_pointer_launch(launch, stubs, any_will_do=True)] if self._calls_stub(launch) else []
                    elif launch.how == "pointer":
                        found.append(self._from_memory(launch))
        return [launch for launch in found if launch.stubs]

    def _has_indirect_call(self, function: int) -> Iterator[bool]:
        for block in self._code.graph(function).blocks.values():
            for site, instruction in block.instructions:
                if instruction.flow in ("call", "jump"):
                    direct = instruction.distance is not None
                    yield not direct or self._code.thunk_register(site + (instruction.distance or 0)) is not None

    def _from_memory(self, launch: Launch) -> PointerLaunch:
        pointer = launch.kernel
        maker = pointer.origin.key if isinstance(pointer, Relative) and pointer.origin.kind == "result" else 0
        if maker and isinstance(maker, int) and (stubs := self._stubs_among(self._code.trace(maker).result)):
            return _pointer_launch(launch, stubs, any_will_do=True)
        place = pointer.origin.key if isinstance(pointer, Relative) and pointer.origin.kind == "loaded" else None
        if isinstance(place, int) or (isinstance(place, Relative) and place.origin is FILE):
            start = place if isinstance(place, int) else place.offset
            table = self._table(start, is_indexed=not isinstance(place, int))
            if stubs := table.union(*(stubs for at, stubs in self._stored if at in (place, start))):
                return _pointer_launch(launch, stubs, any_will_do=True)
        elif isinstance(place, Relative) and place.exact:
            members = (stubs for at, stubs in self._stored if isinstance(at, Relative) and at.offset == place.offset)
            if stubs := frozenset[int]().union(*members):
                return _pointer_launch(launch, stubs, any_will_do=False)
        # It must launch some kernel whose address was taken.
        return _pointer_launch(launch, self._taken, any_will_do=False)

    def _table(self, start: int, is_indexed: bool) -> frozenset[int]:
        space = self._code.space
        stubs: set[int] = set()
        while space.section_at(start) and (entry := self._stubs_among(space.initial_pointer(start))):
            stubs |= entry
            start += 8
            if not is_indexed or self._code.references_to([start]):  # Another object starts there.
                break
        return frozenset(stubs)

    @cached_property
    def _takers(self) -> dict[int, set[int]]:
        """The stubs whose address each function takes."""
        code = self._code
        routes = code.routes_to(number for stub in self._stubs for number in code.space.symbols_at(stub))
        found: dict[int, set[int]] = {}
        for site, kind, target in code.references_to({*self._stubs, *routes}):
            if kind not in (CALL, GOT_CALL):
                found.setdefault(code.space.function_at(site), set()).add(code.address_named(kind, target))
        return {function: stubs for function, stubs in found.items() if self.is_taker(function)}

    @cached_property
    def _stored(self) -> list[tuple[Value, frozenset[int]]]:
        """Each place outside a frame to which a stub's address is written."""
        found = []
        for function in self._takers:
            trace = self._following(function)
            for inner in (trace, *(call.inner for call in trace.calls() if call.inner)):
                stores = (event for _, event in inner.events() if isinstance(event, Store))
                found += [(store.place, stubs) for store in stores if (stubs := self._stubs_among(store.value))]
        return [(place, stubs) for place, stubs in found if not isinstance(place, Partial)]

    @cached_property
    def _taken(self) -> frozenset[int]:
        space = self._code.space
        in_tables = (space.own_address(symbol) for at, symbol in space.got_entries.items() if not space.is_got(at))
        in_data = {*in_tables, *space.pointers_in_data}.intersection(self._stubs)
        return frozenset(in_data).union(*self._takers.values())


def _pointer_launch(launch: Launch, stubs: frozenset[int], any_will_do: bool) -> PointerLaunch:
    called = (symbol for place in launch.site.path[:-1] for symbol in symbols_among(place.call.target))
    return PointerLaunch(launch.site.function, frozenset(called), stubs, any_will_do)
