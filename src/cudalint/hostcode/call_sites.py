"""The one question that rules ask of host code: where is this function called, and with what?"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple, Protocol

from cudalint.hostcode.code import HostCode
from cudalint.hostcode.traces import Call, Trace
from cudalint.hostcode.tracker import Tracker
from cudalint.hostcode.values import FROM_ARGUMENT, Value, taint_of
from cudalint.support.parallel import in_parallel

_TRACING_COST = 2000  # For each byte, against unpacking one.
_BATCH_BYTES = 64 * 1024  # A quarter of a second of tracing, which is worth a fork.
_STEPS_OF_ANY_CALLER = 50_000
_BATCH_CALLERS = 16  # The size of a caller says nothing of the callees that are followed with it.


class Place(NamedTuple):
    trace: Trace
    block: int
    call: Call


class CallSite(NamedTuple):
    path: tuple[Place, ...]
    """From the function that was traced, through the calls that were followed, to the call itself."""

    @property
    def call(self) -> Call:
        return self.path[-1].call

    @property
    def function(self) -> int:
        return self.path[0].trace.function

    @property
    def can_run(self) -> bool:
        """False where only a failure leads to it, or a constant condition leads away from it."""
        return all(block in trace.visits for trace, block, _ in self.path)

    @property
    def is_unconditional(self) -> bool:
        """Whether its function cannot return without making the call."""
        return all(trace.always_reaches(block) for trace, block, _ in self.path)

    @property
    def guard_taint(self) -> int:
        taint = 0
        for trace, block, _ in self.path:
            taint |= trace.taint_before(block)
        return taint


def sites_in(trace: Trace, outer: tuple[Place, ...] = ()) -> Iterator[CallSite]:
    for block, event in trace.events() if trace.complete else ():
        if isinstance(event, Call):
            path = (*outer, Place(trace, block, event))
            yield CallSite(path)
            yield from sites_in(event.inner, path) if event.inner else ()


class Reach(NamedTuple):
    """What a `CallSite` comes to. It is plain data, so that a worker can gather it."""

    function: int
    site: int
    """In that function: the call itself, or the one that leads to it."""
    callee: int
    """The function that was followed from there, or 0."""
    is_unconditional: bool
    taint: int

    @classmethod
    def of(cls, site: CallSite) -> Reach:
        callee = site.path[1].trace.function if len(site.path) > 1 else 0
        is_sure = site.is_unconditional
        return cls(site.function, site.path[0].call.site, callee, is_sure, 0 if is_sure else site.guard_taint)


class Found(Protocol):
    @property
    def reach(self) -> Reach: ...

    @property
    def needs_caller(self) -> bool:
        """Whether something that matters is an argument of its function."""


class Budget:
    """Bounds the tracing of one file. It counts the tracker's steps, so a file always stops at the same place."""

    def __init__(self, steps: float = math.inf) -> None:
        self.steps = steps
        self.left_out: set[int] = set()
        """The functions that were not traced once it was spent."""


def with_callers[Item: Found](
    code: HostCode, functions: Iterable[int], find: Callable[[Trace], Iterable[Item]], budget: Budget | None = None
) -> Iterator[Item]:
    """What `find` sees in each function and, where that depends on its arguments, again from each of its callers.

    It is shown only the code that can run.
    """
    through: set[int] = set()
    pending: set[int] = set()
    traced = list(functions)
    budget = budget or Budget()

    def look(function: int, most_steps: float) -> tuple[list[Item], int]:
        trace = Tracker(code, through - {function}, handlers=False).trace(function, most_steps=most_steps)
        return [item for item in find(trace) if not through or item.reach.callee in pending], trace.steps

    while traced:
        found: list[Item] = []
        for batch, size in _batches(code, traced, _BATCH_CALLERS if through else len(traced)):
            if budget.steps <= 0:
                budget.left_out.update(batch)
                continue
            # Or one batch of callers could take ten times the budget.
            most_steps = max(_STEPS_OF_ANY_CALLER, budget.steps / len(batch)) if through else math.inf
            results = in_parallel(partial(look, most_steps=most_steps), batch, _TRACING_COST * size, activity="Tracing")
            for function, (items, steps) in zip(batch, results, strict=True):
                found += items
                budget.steps -= steps
                if steps > most_steps:
                    budget.left_out.add(function)
        yield from found
        pending = {item.reach.function for item in found if item.needs_caller} - through
        through |= pending
        traced = sorted(code.callers_of_functions(pending)) if pending else []


def _batches(code: HostCode, functions: list[int], most: int) -> Iterator[tuple[list[int], int]]:
    """Each with the size of its code."""
    batch: list[int] = []
    size = 0
    for function in functions:
        batch.append(function)
        if (size := size + code.space.size_of(function)) >= _BATCH_BYTES or len(batch) == most:
            yield batch, size
            batch, size = [], 0
    if batch:
        yield batch, size


class NamedCall(NamedTuple):
    reach: Reach
    name: str
    arguments: tuple[Value, ...]
    needs_caller: bool


def calls_of(
    code: HostCode, names: Iterable[str], wanted: Iterable[int], budget: Budget | None = None
) -> Iterator[NamedCall]:
    """The calls of these well-known functions. `wanted` are the arguments whose values are followed up to callers."""
    names, wanted = tuple(names), tuple(wanted)

    def find(trace: Trace) -> Iterator[NamedCall]:
        for site in sites_in(trace):
            _, _, name, arguments, _, _ = site.call
            if name in names and site.can_run:
                needs_caller = any(taint_of(arguments[number]) & FROM_ARGUMENT for number in wanted)
                yield NamedCall(Reach.of(site), name, arguments, needs_caller)

    return with_callers(code, sorted(code.callers_of(*names)), find, budget)


def trace_following(code: HostCode, function: int, is_wanted: Callable[[Value], object]) -> Trace:
    """A function's trace, through every function that it hands a wanted value to, however deep."""
    through: set[int] = set()
    while True:
        trace = code.trace(function, through)
        given = (site.call for site in sites_in(trace) if any(map(is_wanted, site.call.arguments)))
        more = {code.callee(call.target)[2] for call in given if not call.name} - through - {0}
        if not more:
            return trace
        through |= more
