"""GCC moves a function's unlikely blocks into a part of their own, `name.cold`, from which some jump back."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from cudalint.hostcode.flow import FlowGraph
from cudalint.hostcode.instructions import CALL, Instruction
from cudalint.hostcode.jump_tables import graph_with_cases
from cudalint.support.graphs import leading_to, reachable

if TYPE_CHECKING:
    from cudalint.hostcode.code import HostCode


def whole_graph(code: HostCode, function: int) -> FlowGraph:
    """With the cold blocks on a way out of the function and back into it. The others throw or abort."""
    space, processor = code.space, code.processor
    own = processor.decode(code.bytes_of(function), function)
    graph = graph_with_cases(space, processor, own)
    parts = _cold_parts(code, graph, own) if processor.references and not code.is_large_model else []
    if not parts:
        return graph
    cold = {at: one for part in parts for at, one in processor.decode(code.bytes_of(part), part).items()}
    blocks = graph_with_cases(space, processor, own | cold).blocks
    entered = reachable([function], lambda start: blocks[start].successors if start in blocks else ())
    leading_back = leading_to(entered.keys() & own.keys(), entered) & cold.keys()
    kept = dict(placed for start in sorted(leading_back) for placed in blocks[start].instructions)
    return graph_with_cases(space, processor, own | kept) if kept else graph


def _cold_parts(code: HostCode, graph: FlowGraph, own: Mapping[int, Instruction]) -> list[int]:
    """The functions that it jumps to, and that jump into its middle."""

    def jumps_back(part: int) -> bool:
        return any(kind == CALL and at in own and at != graph.entry for _, kind, at in code.references_from(part))

    exits = {at for block in graph.blocks.values() for at in block.successors if at not in own}
    parts = sorted(filter(jumps_back, {code.space.function_at(at) for at in exits if code.space.is_code(at)}))
    # A cold part sets up no frame, which tells it from the function that it belongs to.
    steps = (step for instruction in own.values() for step in instruction.steps)
    has_frame = bool(parts) and any(step.destination == code.processor.stack_pointer for step in steps)
    return [part for part in parts if part != graph.entry] if has_frame else []
