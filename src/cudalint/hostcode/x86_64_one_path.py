"""What a call's arguments are on one path to it, from the few instructions that bear on them.

The tracker takes a value for constant only if it is so on every path. So whatever it could find, one path shows too.
"""

from collections.abc import Collection
from typing import NamedTuple

from iced_x86 import FlowControl

from cudalint.hostcode import values
from cudalint.hostcode.address_space import AddressSpace
from cudalint.hostcode.effects import CalleeEffects, Effects
from cudalint.hostcode.evaluation import Evaluator
from cudalint.hostcode.instructions import HERE, ZERO, Condition, Constant, Instruction, Memory, Operand, Step
from cudalint.hostcode.state import NO_COMPARISON, State, stack_offsets
from cudalint.hostcode.tracker import MERE_WRAPPER, blank_state, entry_state
from cudalint.hostcode.values import STACK, UNKNOWN, Relative
from cudalint.hostcode.x86_64 import PROCESSOR, RAX, RBP, RSP
from cudalint.hostcode.x86_64_listing import Listing, Slot

_CLOBBERED = frozenset(range(PROCESSOR.register_count)) - set(PROCESSOR.preserved)
_APART = -(1 << 20)
_PACKING = (values.move, values.bit_or, values.pack, values.insert, values.shift_left, "address")
_CALLS = (FlowControl.CALL, FlowControl.INDIRECT_CALL)


class Path(NamedTuple):
    state: State
    """At the call."""
    base: int
    """The register from which it counts the places in the frame that it passes."""
    addresses: list[int]
    """The instructions whose addresses in the file it rests on."""
    loads: list[int]
    """Those of them that load from there."""
    calls: list[int]
    """The calls whose effects it rests on."""


class _Guard(NamedTuple):
    """`test r15d, r15d; jne launch`: a branch on the path that tests one of the wanted registers."""

    register: int
    comparison: Instruction
    condition: Condition
    is_taken: bool


class _Filling(NamedTuple):
    """A call that fills what its arguments point to, and the slots that must be none of that."""

    fills: frozenset[tuple[int, int]]
    slots: tuple[Slot, ...]


class _Opaque(NamedTuple):
    """A call that matters, in a way that only following it shows. The tracker does so if it is given a place."""

    registers: tuple[int, ...]
    """The arguments that would have to be that place. Empty if it is so small that the tracker always follows it."""


_Action = Step | _Guard | _Filling | _Opaque | int
"""A register stands for making it unknown."""


class PathReader:
    def __init__(self, space: AddressSpace, effects: CalleeEffects) -> None:
        self.space = space
        self.effects = effects
        self._states: dict[tuple[bool, bool, tuple[_Action, ...]], State | None] = {}
        """Most launches are set up by the same few steps."""

    def read(
        self, listing: Listing, call: int, exact: Collection[int | Slot], packed: Collection[int | Slot] = ()
    ) -> Path | None:
        """None where only the tracker can tell. What is `packed` is not followed through arithmetic."""
        for _ in listing.tries():
            piece = _Slice(self, listing, exact, packed)
            if piece.gather(call):
                return self._evaluate(listing, piece)
        return None

    def _evaluate(self, listing: Listing, piece: _Slice) -> Path | None:
        if piece.addresses:
            state = self._run(listing, piece)
        else:
            key = piece.from_entry, listing.has_frame_pointer, tuple(action for _, action in piece.actions)
            if (state := self._states.get(key)) is None:
                state = self._states[key] = self._run(listing, piece)
        return Path(state, piece.base, piece.addresses, piece.loads, piece.calls) if state else None

    def _run(self, listing: Listing, piece: _Slice) -> State | None:
        state = entry_state(PROCESSOR) if piece.from_entry else blank_state(PROCESSOR)
        if listing.has_frame_pointer:
            state.registers[RBP] = Relative(STACK, -8 if piece.from_entry else _APART)
        evaluator, registers = Evaluator(self.space, state, None), state.registers
        for number, action in reversed(piece.actions):
            if isinstance(action, Step):
                if action.action != "address" and any(piece.is_through_pointer(one, state) for one in action[2:4]):
                    return None  # The stores through such a pointer have not been gathered.
                evaluator.execute(listing.address(number), Instruction(0, (action,)))
            elif isinstance(action, int):
                registers[action] = UNKNOWN
            elif isinstance(action, _Guard):
                evaluator.execute(listing.address(number), action.comparison)
                if state.flags.outcome(action.condition) not in (None, action.is_taken):
                    registers[action.register] = UNKNOWN
                state.flags = NO_COMPARISON
            elif _needs_following(action, state):
                return None
        return state


def _needs_following(call: _Filling | _Opaque, state: State) -> bool:
    passed = [state.registers[register] for register in PROCESSOR.arguments]
    if isinstance(call, _Opaque):
        return not call.registers or any(stack_offsets(state.registers[register]) for register in call.registers)
    wanted = {start + distance for base, distance in call.slots for start in stack_offsets(state.registers[base])}
    return any(start + at in wanted for number, at in call.fills for start in stack_offsets(passed[number]))


class _Slice:
    """Walks back from a call, and keeps the steps that bear on what is wanted there."""

    def __init__(
        self, reader: PathReader, listing: Listing, exact: Collection[int | Slot], packed: Collection[int | Slot]
    ) -> None:
        self._reader = reader
        self._listing = listing
        self._frames = listing.frames
        self._registers: dict[int, bool] = {}
        self._slots: dict[Slot, bool] = {}
        """Each wanted one, with whether it is to be followed through arithmetic."""
        for place in (*packed, *exact):
            self._want(place, place in exact)
        self.actions: list[tuple[int, _Action]] = []
        """Last first, each with its instruction."""
        self.from_entry = False
        self.base = RSP
        self.addresses: list[int] = []
        self.loads: list[int] = []
        self.calls: list[int] = []

    def _want(self, place: int | Slot, is_exact: bool) -> None:
        if isinstance(place, int):
            self._registers[place] = is_exact or self._registers.get(place, False)
        else:
            self._slots[place] = is_exact or self._slots.get(place, False)

    def gather(self, call: int) -> bool:
        listing, registers, slots = self._listing, self._registers, self._slots
        for number, following in listing.way_back(call, registers, slots):
            if number < 0:
                return False
            if not (flow := listing.flow(number)):
                for step in reversed(listing[number].steps):
                    place = step.destination
                    matters = place in registers or place == RSP or (slots and type(place) is Memory)
                    if matters and not self._pass_step(number, step):
                        return False
            elif flow == FlowControl.CONDITIONAL_BRANCH:
                self._pass_branch(number, is_taken=following != number + 1)
            elif flow in _CALLS:
                self._pass_call(number)
            if not registers and not slots:
                return True
        self.from_entry = True
        return True

    def _pass_call(self, number: int) -> None:
        if self._reader.effects.is_profiler(self._listing.named(number)):
            return
        wants_result = RAX in self._registers
        for register in _CLOBBERED.intersection(self._registers):
            del self._registers[register]
            self.actions.append((number, register))
        if not wants_result and not self._slots:
            return
        self.calls.append(number)
        effects = self._reader.effects.of(self._listing.named(number))
        if wants_result:
            self._take_result(number, effects)
        if effects.fills_beyond and any(self._listing.takes_address_of(*slot) for slot in self._slots):
            self._add_opaque(number, tuple(PROCESSOR.arguments[argument] for argument in effects.fills_beyond))
        if effects.fills and self._slots:
            self.actions.append((number, _Filling(effects.fills, tuple(self._slots))))
            for argument, _ in effects.fills:
                self._want(PROCESSOR.arguments[argument], False)

    def _add_opaque(self, number: int, registers: tuple[int, ...]) -> None:
        self.actions.append((number, _Opaque(registers)))
        for register in registers:
            self._want(register, False)

    def _take_result(self, number: int, effects: Effects) -> None:
        if isinstance(effects.result, int):
            # It comes after the step that makes the register unknown.
            self.actions[self.actions.index((number, RAX))] = number, Step(values.move, RAX, Constant(effects.result))
        elif effects.result != UNKNOWN:
            is_wrapper = self._reader.effects.size_of(self._listing.named(number)) <= MERE_WRAPPER
            self._add_opaque(number, () if is_wrapper else PROCESSOR.arguments)

    def _pass_branch(self, number: int, is_taken: bool) -> None:
        """A grid that is counted up from 0 is 0 on some path, but `if (blocks != 0)` keeps that from the launch."""
        listing = self._listing
        tested = listing.first_register(number - 1) if number else None
        if tested is None or self._registers.get(tested) is not False or listing.is_label(number):
            return
        comparison = listing[number - 1]
        if comparison.steps and comparison.steps[-1].action == "compare":
            _, destination, left, other, _ = comparison.steps[0]
            if left == tested != destination and (other == tested or isinstance(other, Constant)):
                self.actions.append((number - 1, _Guard(tested, comparison, listing[number].condition, is_taken)))

    def _pass_step(self, number: int, step: Step) -> bool:
        action, destination, left, right, size = step
        if destination == RSP:
            return self._move_stack(number, step)
        if isinstance(destination, int):
            is_exact = self._registers.pop(destination)
            # An optimiser leaves no arithmetic on constants, and loads none through a pointer.
            if not is_exact and (action not in _PACKING or (action != "address" and self._is_far(left))):
                # What it makes of unknown operands still counts: a 32-bit result clears the upper half.
                left, right = (operand if isinstance(operand, Constant) else destination for operand in (left, right))
                blind = Step(action if callable(action) else values.forget, destination, left, right, size)
                self.actions += [(number, blind), (number, destination)]
                return True
        else:
            written = [slot for slot in self._slots_in(destination, size) if slot in self._slots]
            if not written:
                return True
            is_exact = size < 4 or max(map(self._slots.pop, written))
        self.actions.append((number, step))
        for operand in (left,) if right is ZERO else (left, right):
            self._want_sources(number, operand, size, action == "address", is_exact)
        return True

    def _want_sources(self, number: int, operand: Operand, size: int, is_address: bool, is_exact: bool) -> None:
        if isinstance(operand, Constant):
            return
        if isinstance(operand, int):
            sources: list[int | Slot | None] = [operand]
        elif operand.base == HERE:
            self.addresses.append(number)
            self.loads += [] if is_address else [number]
            return
        elif is_address or not (slots := self._slots_in(operand, size)):
            sources = [operand.base, operand.index_register]
            self.base = RBP if is_address and operand.base == RBP and RBP in self._frames else self.base
        else:
            sources = [*slots]
        for place in sources:
            if place is not None and place not in self._frames:
                self._want(place, is_exact)

    def _move_stack(self, number: int, step: Step) -> bool:
        slots = [slot for slot in self._slots if slot[0] == RSP]
        amount = step.right.value if step.left == RSP and isinstance(step.right, Constant) else None
        if amount is None or step.action not in (values.add, values.subtract):
            return not slots
        shift = values.signed(amount, 8) * (1 if step.action is values.add else -1)
        self._slots |= {(RSP, slot[1] + shift): self._slots.pop(slot) for slot in slots}
        self.actions.append((number, step))
        return True

    def _is_far(self, operand: Operand) -> bool:
        return isinstance(operand, Memory) and operand.base != HERE and operand.base not in self._frames

    def _slots_in(self, operand: Operand, size: int) -> list[Slot]:
        if not isinstance(operand, Memory) or operand.base not in self._frames or operand.index_register is not None:
            return []
        assert operand.base is not None
        return [(operand.base, at) for at in range(operand.displacement & ~3, operand.displacement + size, 4)]

    def is_through_pointer(self, operand: object, state: State) -> bool:
        """Whether it reads the frame through another register than the stack and frame pointers."""
        base = operand.base if isinstance(operand, Memory) else None
        return base is not None and base > 0 and base not in self._frames and bool(stack_offsets(state.registers[base]))
