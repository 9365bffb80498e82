"""What the tracker has found out about one function."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from cudalint.hostcode.instructions import Reference
from cudalint.hostcode.state import State
from cudalint.hostcode.values import UNKNOWN, Value
from cudalint.support.graphs import leading_to


class Call(NamedTuple):
    site: int
    target: Value
    """An address in this file, a dynamic symbol, or whatever is known of a pointer."""
    name: str
    """Of an imported function or one of the static runtime's; else empty."""
    arguments: tuple[Value, ...]
    """The first eight integer ones."""
    inner: Trace | None = None
    """The callee's own trace with these arguments, if the tracker followed the call."""
    state: State | None = None
    """For a function that takes a structure, the frame as it sees it."""


class Store(NamedTuple):
    """A write outside the frame."""

    site: int
    place: Value
    value: Value


Event = Call | Store


class Visit(NamedTuple):
    """One basic block."""

    events: list[Event]
    successors: tuple[int, ...]
    """Only those that its condition allows."""
    returns: bool
    taint: int
    """Of its condition, if that is not known."""


class Trace:
    def __init__(self, function: int) -> None:
        self.function = function
        self.visits: dict[int, Visit] = {}
        """The blocks that can run, as far as constants tell, by their addresses."""
        self.first_successors: dict[int, tuple[int, ...]] = {}
        """Where each block leads the first time. That shows a loop which runs at least once."""
        self.handlers: dict[int, Visit] = {}
        """The other blocks: exception handlers, and what runs when the CUDA runtime fails."""
        self.exit: State | None = None
        """None if it never returns."""
        self.result: Value = UNKNOWN
        self.references: dict[tuple[int, int], Reference] = {}
        self.complete = True
        """False if the function is too large to follow. Nothing else in the trace holds then."""
        self.steps = 0
        """How many instructions the tracker ran for it, those of callees included."""

    def events(self) -> Iterator[tuple[int, Event]]:
        """Its own, each with its block."""
        for blocks in (self.visits, self.handlers):
            for start, visit in blocks.items():
                yield from ((start, event) for event in visit.events)

    def calls(self) -> Iterator[Call]:
        """Its own, and those of the callees that were followed."""
        for _, event in self.events():
            if isinstance(event, Call):
                yield event
                yield from event.inner.calls() if event.inner else ()

    def always_reaches(self, block: int) -> bool:
        """Whether no way leads from its start to a return without passing the block."""
        if block not in self.visits:
            return False
        first_time = [self.function]
        again: list[int] = []
        seen_once, seen_again = {block}, {block}
        while first_time or again:
            is_first = bool(first_time)
            start = (first_time or again).pop()
            seen = seen_once if is_first else seen_again
            if start in seen or start not in self.visits:
                continue
            seen.add(start)
            if self.visits[start].returns:
                return False
            for following in self.first_successors[start] if is_first else self.visits[start].successors:
                is_new = is_first and not self._leads_back(start, following)
                (first_time if is_new else again).append(following)
        return True

    def _leads_back(self, start: int, following: int) -> bool:
        """Blocks are first visited in order, so only the way round a loop leads to an earlier one."""
        return self._ranks.get(following, len(self._ranks)) <= self._ranks[start]

    @cached_property
    def _ranks(self) -> dict[int, int]:
        return {block: rank for rank, block in enumerate(self.visits)}

    def taint_before(self, block: int) -> int:
        """Of all the conditions that can be tested on the way to the block."""
        taint = 0
        for start in leading_to([block], {start: visit.successors for start, visit in self.visits.items()}):
            taint |= self.visits[start].taint
        return taint
