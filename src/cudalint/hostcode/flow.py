"""A function's basic blocks, and the ways between them."""

from collections.abc import Mapping
from typing import NamedTuple

from cudalint.hostcode.instructions import Instruction, Memory

type Cases = Mapping[int, tuple[int, ...]]
"""Where each jump through a table may lead, by its address."""


class Block(NamedTuple):
    instructions: list[tuple[int, Instruction]]
    """Each with its address."""
    successors: tuple[int, ...]
    """For a branch, where it leads if taken comes first. A place outside the function is a tail call."""

    @property
    def ends_in_computed_jump(self) -> bool:
        """One that may go through a table of cases."""
        last = self.instructions[-1][1]
        through_got = isinstance(last.target, Memory) and last.target.index_register is None
        return last.flow == "jump" and last.distance is None and not through_got


class FlowGraph:
    def __init__(self, instructions: Mapping[int, Instruction], cases: Cases | None = None) -> None:
        self.size = len(instructions)
        self.blocks = _blocks(instructions, cases or {})
        self.entry = next(iter(instructions), 0)
        reached = {successor for block in self.blocks.values() for successor in block.successors}
        self.orphans = [
            start
            for start, block in self.blocks.items()
            if start not in reached and start != self.entry and any(map(_does_something, block.instructions))
        ]
        """The blocks that nothing names: exception handlers, and the cases of a switch whose table was not found."""
        self.order = self._order()
        """Each block's rank. Loops aside, a block comes after all that lead to it."""

    @classmethod
    def of_path(cls, instructions: list[tuple[int, Instruction]]) -> FlowGraph:
        """One way through a function, as a single block whose jumps do nothing. Its last may be a tail call."""
        graph = cls({})
        address, last = instructions[-1]
        leaves_for = (address + last.distance,) if last.distance is not None and last.flow != "call" else ()
        graph.entry = instructions[0][0]
        graph.blocks, graph.order = {graph.entry: Block(instructions, leaves_for)}, {graph.entry: 0}
        return graph

    def _order(self) -> dict[int, int]:
        seen: set[int] = set()
        ranked: list[int] = []
        for root in (self.entry, *self.blocks):
            if root in seen or root not in self.blocks:
                continue
            seen.add(root)
            finished = []
            path = [(root, iter(self.blocks[root].successors))]
            while path:
                following = next((one for one in path[-1][1] if one in self.blocks and one not in seen), None)
                if following is None:
                    finished.append(path.pop()[0])
                else:
                    seen.add(following)
                    path.append((following, iter(self.blocks[following].successors)))
            ranked += reversed(finished)
        return {start: rank for rank, start in enumerate(ranked)}


def _does_something(placed: tuple[int, Instruction]) -> bool:
    """Padding does not."""
    return bool(placed[1].steps) or placed[1].flow not in ("next", "stop")


def _blocks(instructions: Mapping[int, Instruction], cases: Cases) -> dict[int, Block]:
    targets = {
        address + instruction.distance
        for address, instruction in instructions.items()
        if instruction.distance is not None and instruction.flow != "call"
    }.union(*cases.values())
    blocks = {}
    current: list[tuple[int, Instruction]] = []
    for placed in instructions.items():
        address, instruction = placed
        current.append(placed)
        flow, following = instruction.flow, address + instruction.size
        if flow in ("next", "call") and following not in targets and following in instructions:
            continue
        taken = () if instruction.distance is None or flow == "call" else (address + instruction.distance,)
        falls = (following,) if flow in ("next", "call", "branch") and following in instructions else ()
        blocks[current[0][0]] = Block(current, cases.get(address, taken + falls))
        current = []
    return blocks
