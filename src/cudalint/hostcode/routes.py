"""Runs the tracker along one path to a launch: through one function, or from a caller down through its wrappers.

That takes a twentieth of the time of a whole trace, and finds at least its constants.
"""

from collections.abc import Container
from typing import NamedTuple

from cudalint.hostcode.code import HostCode
from cudalint.hostcode.effects import CalleeEffects, WithoutIdleCalls
from cudalint.hostcode.flow import FlowGraph
from cudalint.hostcode.instructions import Instruction
from cudalint.hostcode.launches import Launch, launches_in
from cudalint.hostcode.tracker import Tracker
from cudalint.hostcode.x86_64_listing import Listing


class Leg(NamedTuple):
    """The way from a function's start to one of its instructions."""

    listing: Listing
    numbers: list[int]
    instructions: list[tuple[int, Instruction]]


def leg_to(listing: Listing, end: int) -> Leg | None:
    numbers = listing.way_to(end)
    return Leg(listing, numbers, [(listing.address(at), listing[at]) for at in numbers]) if numbers else None


def launch_along(
    code: HostCode, effects: CalleeEffects, legs: list[Leg], site: int, stubs: Container[int]
) -> Launch | None:
    """Each leg ends in a call of the next one's function, and the last passes the launch at `site`."""
    inner = {leg.listing.start for leg in legs[1:]}
    graphs = {leg.listing.start: _graph_of(code, leg, inner) for leg in legs}
    trace = Tracker(WithoutIdleCalls(code, effects, graphs), through=inner).trace(legs[0].listing.start)
    return next((launch for launch in launches_in(code, trace, stubs) if launch.site.call.site == site), None)


def _graph_of(code: HostCode, leg: Leg, inner: set[int]) -> FlowGraph:
    """Without any earlier call of the inner functions, since their legs do not return."""
    kept = [
        placed
        for number, placed in zip(leg.numbers[:-1], leg.instructions, strict=False)
        if placed[1].flow != "call" or code.callee(leg.listing.named(number))[2] not in inner
    ]
    return FlowGraph.of_path([*kept, leg.instructions[-1]])
