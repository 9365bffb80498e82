"""Where a `switch` may jump. A case that other code falls into shows nowhere but in the table.

    cmp ecx, 16; ja default; lea rdx, [rip + table]; movsxd rax, [rdx + rcx * 4]; add rax, rdx; jmp rax

Compilers and processors spell this in many ways, so the instructions before the jump are run once for each entry.
"""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from itertools import takewhile

from cudalint.hostcode import values
from cudalint.hostcode.address_space import AddressSpace
from cudalint.hostcode.evaluation import Evaluator
from cudalint.hostcode.flow import FlowGraph
from cudalint.hostcode.instructions import Constant, Instruction, Memory, Processor
from cudalint.hostcode.state import State
from cudalint.hostcode.tracker import blank_state
from cudalint.hostcode.values import FILE, UNKNOWN, Relative, Value

_DISPATCH_INSTRUCTIONS = 16
_ENTRIES_WITHOUT_BOUND, _MOST_ENTRIES = 256, 4096

type Placed = tuple[int, Instruction]


def graph_with_cases(space: AddressSpace, processor: Processor, instructions: Mapping[int, Instruction]) -> FlowGraph:
    graph = FlowGraph(instructions)
    jumps = {block.instructions[-1][0] for block in graph.blocks.values() if block.ends_in_computed_jump}
    listed = list(instructions.items()) if jumps else []
    addresses_taken = cache(partial(_addresses_taken, space, processor, listed))
    cases = {}
    for end, (address, _) in enumerate(listed, 1):
        if address not in jumps:
            continue
        dispatch = _since_last_call(listed[max(0, end - _DISPATCH_INSTRUCTIONS) : end])
        targets = _targets(space, blank_state(processor), dispatch)
        if not targets:  # In a loop, the table's address is taken before it.
            for register in _bases_in(dispatch):
                for table in addresses_taken().get(register, ()):
                    state = blank_state(processor)
                    state.registers[register] = table
                    targets |= _targets(space, state, dispatch)
        if inside := sorted(targets & instructions.keys()):
            cases[address] = tuple(inside)
    return FlowGraph(instructions, cases) if cases else graph


def _since_last_call(placed: list[Placed]) -> list[Placed]:
    """Or since the last instruction that does not go on to the next."""
    breaks = (at for at, (_, instruction) in enumerate(placed[:-1], 1) if instruction.flow not in ("next", "branch"))
    return placed[max(breaks, default=0) :]


def _targets(space: AddressSpace, state: State, dispatch: Sequence[Placed]) -> set[int]:
    def target_of(entry: int) -> int:
        evaluator = _OneEntry(space, state.copy(), entry)
        for site, instruction in dispatch:
            evaluator.execute(site, instruction)
        target = evaluator.target_of(*dispatch[-1])
        return target if isinstance(target, int) and evaluator.has_read_table else 0

    return set(takewhile(space.is_code, map(target_of, range(_entries(dispatch)))))


def _entries(dispatch: Sequence[Placed]) -> int:
    """By the test that guards the jump, if that is in view."""
    count, highest = _ENTRIES_WITHOUT_BOUND, None
    for _, instruction in dispatch:
        for step in (step for step in instruction.steps if step.action == "compare"):
            highest = step.right.value if isinstance(step.right, Constant) else None
        if instruction.flow == "branch" and instruction.condition in ("above", "below-or-equal") and highest:
            count = min(highest + 1, _MOST_ENTRIES)
    return count


def _bases_in(dispatch: Sequence[Placed]) -> set[int]:
    """The registers to which it adds an index: in an operand, or in a step of its own."""
    bases = set()
    for step in (step for _, instruction in dispatch for step in instruction.steps):
        if isinstance(step.left, Memory) and step.left.index_register is not None:
            bases.add(step.left.base)
        elif step.action is values.add and isinstance(step.left, int) and isinstance(step.right, int):
            bases.add(step.left)
    return {base for base in bases if base is not None and base > 0}


def _addresses_taken(space: AddressSpace, processor: Processor, function: Sequence[Placed]) -> dict[int, set[int]]:
    """Those of constant data, by the register that each is put into."""
    evaluator = Evaluator(space, blank_state(processor), None)
    taken: dict[int, set[int]] = {}
    for site, instruction in function:
        step = instruction.steps[-1] if instruction.steps else None
        if step and step.action in ("address", values.add) and isinstance(step.destination, int):
            evaluator.execute(site, instruction)
            if isinstance(address := evaluator.state.registers[step.destination], int) and space.is_constant(address):
                taken.setdefault(step.destination, set()).add(address)
    return taken


class _OneEntry(Evaluator):
    """Takes an unknown index into constant data for this one."""

    def __init__(self, space: AddressSpace, state: State, entry: int) -> None:
        super().__init__(space, state, None)
        self._entry = entry
        self.has_read_table = False

    def execute(self, site: int, instruction: Instruction) -> None:
        """What is compared with a bound is the index, though it may be a constant on this one way here."""
        super().execute(site, instruction)
        for action, _, left, right, _ in instruction.steps:
            if action == "compare" and isinstance(left, int) and isinstance(right, Constant):
                self.state.registers[left] = UNKNOWN

    def may_be_table(self, address: int) -> bool:
        return self._space.is_constant(address)

    def load(self, address: Value, size: int) -> Value:
        if isinstance(address, Relative) and address.origin is FILE:
            self.has_read_table = True
            address = address.offset + self._entry * size
        return super().load(address, size)
