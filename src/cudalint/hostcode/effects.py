"""The constants that a small function may leave with its caller, where the tracker follows the call."""

from collections.abc import Mapping
from typing import NamedTuple

from cudalint.hostcode.behaviours import PROFILERS
from cudalint.hostcode.code import HostCode
from cudalint.hostcode.flow import FlowGraph
from cudalint.hostcode.instructions import ZERO, Instruction, Step
from cudalint.hostcode.traces import Call, Event, Store, Trace
from cudalint.hostcode.tracker import DEEPEST_CALL, MERE_WRAPPER, Tracker
from cudalint.hostcode.values import (
    FROM_ARGUMENT,
    MASKS,
    UNKNOWN,
    Origin,
    Partial,
    Relative,
    Value,
    add,
    forget,
    leads_to_argument,
    taint_of,
)

_FIRST_ARGUMENT = Relative(Origin("argument", 0))


class Effects(NamedTuple):
    result: Value = UNKNOWN
    """A constant, what follows from its arguments, or unknown."""
    fills: frozenset[tuple[int, int]] = frozenset()
    """Each argument through which it may store a constant, with the distance of those four bytes."""
    fills_beyond: frozenset[int] = frozenset()
    """The arguments from which it loads a pointer to do so, as a lambda does from its captures."""


NO_EFFECTS = Effects()


class CalleeEffects:
    def __init__(self, code: HostCode) -> None:
        self._code = code
        self._known: dict[Value, Effects] = {}
        self._open: list[int] = []
        self._profilers = code.routes_to(filter(None, map(code.space.imports.get, PROFILERS)))

    def of(self, target: Value) -> Effects:
        if target not in self._known:
            _, name, body = self._code.callee(target)
            is_followed = bool(body) and not name and self._code.is_small(body)
            if is_followed and len(self._open) > DEEPEST_CALL:
                return NO_EFFECTS
            self._known[target] = NO_EFFECTS  # The tracker does not follow a recursive call either.
            if is_followed:
                self._open.append(body)
                tracker = Tracker(WithoutIdleCalls(self._code, self), handlers=False)
                self._known[target] = self._in(tracker.trace(body, self._code.graph(body)))
                self._open.pop()
        return self._known[target]

    def is_profiler(self, target: Value) -> bool:
        return target in self._profilers

    def size_of(self, target: Value) -> int:
        return self._code.space.size_of(self._code.callee(target)[2])

    def _in(self, trace: Trace) -> Effects:
        fills, beyond = set[tuple[int, int]](), set[int]()
        for pointer, size in self._filled(trace):
            argument = _argument_behind(pointer)
            if argument not in range(len(self._code.processor.arguments)):
                continue
            assert isinstance(pointer, Relative) and argument is not None
            if pointer.origin.kind == "loaded":
                beyond.add(argument)
            elif pointer.exact:
                fills.update((argument, at) for at in range(pointer.offset & ~3, pointer.offset + size, 4))
        # A function that returns a structure returns the place that it was given for it.
        returns_place = trace.result == _FIRST_ARGUMENT and self.size_of(trace.function) > MERE_WRAPPER
        result = trace.result if _may_be_constant(trace.result) and not returns_place else UNKNOWN
        return Effects(result, frozenset(fills), frozenset(beyond))

    def _filled(self, trace: Trace) -> list[tuple[Value, int]]:
        return [place for visit in trace.visits.values() for event in visit.events for place in self._filled_by(event)]

    def _filled_by(self, event: Event) -> list[tuple[Value, int]]:
        """Each place, with at most how many bytes."""
        if isinstance(event, Store):
            return [(event.place, 8)] if _may_be_constant(event.value) else []
        assert isinstance(event, Call)
        if event.inner:
            return self._filled(event.inner)
        # It is followed once an argument points into a frame.
        inner = self.of(event.target) if any(map(leads_to_argument, event.arguments)) else NO_EFFECTS
        direct = [(add(event.arguments[argument], at & MASKS[8], 8), 4) for argument, at in inner.fills]
        return direct + [(Relative(Origin("loaded", event.arguments[argument])), 4) for argument in inner.fills_beyond]


class WithoutIdleCalls:
    """A file as the tracker sees it, in which the functions of no effect are empty. Others may be given a graph."""

    def __init__(self, code: HostCode, effects: CalleeEffects, graphs: Mapping[int, FlowGraph] | None = None) -> None:
        self.space = code.space
        self.processor = code.processor
        self._code = code
        self._effects = effects
        self._graphs = graphs or {}
        self._empty = FlowGraph.of_path([(1, Instruction(0, (Step(forget, code.processor.result, ZERO),), "return"))])

    def graph(self, function: int) -> FlowGraph:
        if function in self._graphs:
            return self._graphs[function]
        return self._empty if self._effects.of(function) == NO_EFFECTS else self._code.graph(function)

    def callee(self, target: Value) -> tuple[Value, str, int]:
        return self._code.callee(target)

    def is_small(self, function: int) -> bool:
        return self._code.is_small(function)

    def thunk_register(self, function: int) -> int | None:
        return self._code.thunk_register(function)


def _argument_behind(pointer: Value) -> int | None:
    """The argument that it is, or that points to it."""
    if isinstance(pointer, Relative) and pointer.origin.kind == "loaded":
        pointer = pointer.origin.key
    kind, key = pointer.origin if isinstance(pointer, Relative) else (None, None)
    return key if kind == "argument" and isinstance(key, int) else None


def _may_be_constant(value: Value) -> bool:
    is_half_known = isinstance(value, Partial) and (value.known & 0xFFFFFFFF == 0xFFFFFFFF or value.bits >> 32 != 0)
    return isinstance(value, int) or is_half_known or bool(taint_of(value) & FROM_ARGUMENT) or leads_to_argument(value)
