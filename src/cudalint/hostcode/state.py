"""The registers, flags and stack slots at one point of a function."""

import operator
from collections.abc import Callable, Iterable
from typing import NamedTuple

from cudalint.hostcode import values
from cudalint.hostcode.instructions import Condition
from cudalint.hostcode.values import STACK, UNKNOWN, Choice, Partial, Relative, Value, either

FAR = 1 << 40
"""Past any frame."""
_UPPER_HALF = Partial(0, 0, 1 << 8)
"""In the slot after one that holds a whole pointer."""
_TESTS: dict[Condition, tuple[Callable[[int, int], bool], bool]] = {
    "==": (operator.eq, False),
    "!=": (operator.ne, False),
    "<": (operator.lt, True),
    "<=": (operator.le, True),
    ">": (operator.gt, True),
    ">=": (operator.ge, True),
    "below": (operator.lt, False),
    "below-or-equal": (operator.le, False),
    "above": (operator.gt, False),
    "above-or-equal": (operator.ge, False),
}


class Comparison(NamedTuple):
    """What the flags were last set from."""

    left: Value
    right: Value
    size: int

    def outcome(self, condition: Condition) -> bool | None:
        left, right, size = self
        if not isinstance(left, int) or not isinstance(right, int) or condition not in _TESTS:
            return None
        test, is_signed = _TESTS[condition]
        return test(values.signed(left, size), values.signed(right, size)) if is_signed else test(left, right)

    @property
    def taint(self) -> int:
        return values.taint_of(self.left) | values.taint_of(self.right)


NO_COMPARISON = Comparison(UNKNOWN, UNKNOWN, 8)


class State:
    __slots__ = ("escaped", "flags", "registers", "slots")

    def __init__(self, registers: list[Value], slots: dict[int, Value], flags: Comparison, escaped: int) -> None:
        self.registers = registers
        self.slots = slots
        """Four bytes each, by their distance from the stack pointer at the function's entry. Absent if unknown."""
        self.flags = flags
        self.escaped = escaped
        """The lowest place in the frame whose address other code has seen. No binary says where an object ends,
        so any call may change everything from there up."""

    def copy(self) -> State:
        return State(self.registers.copy(), self.slots.copy(), self.flags, self.escaped)

    def load(self, offset: int, size: int) -> Value:
        if within := offset & 3:
            if within + size > 4:
                return values.move(UNKNOWN, 0, size)
            return values.move(values.shift_right(self.load(offset - within, 4), 8 * within, 4), 0, size)
        low = self.slots.get(offset, UNKNOWN)
        if size < 8:
            return values.move(UNKNOWN if low is _UPPER_HALF else low, 0, size)
        high = self.slots.get(offset + 4, UNKNOWN)
        if high is _UPPER_HALF:
            return low
        return values.pack(UNKNOWN if low is _UPPER_HALF else low, high)

    def pointers_in(self, start: int, count: int) -> list[Value]:
        """Among some words of the frame."""
        slots = self.slots
        return [
            slots[at] for at in range(start, start + 8 * count, 8) if slots.get(at + 4) is _UPPER_HALF and at in slots
        ]

    def store(self, offset: int, size: int, value: Value) -> None:
        within = offset & 3
        if within and within + size > 4:
            self.overwrite(offset, offset + size)
        elif size < 4:
            kept = values.bit_and(self.load(offset - within, 4), ~(values.MASKS[size] << 8 * within) & 0xFFFFFFFF, 4)
            self.slots[offset - within] = values.bit_or(kept, values.shift_left(value, 8 * within, 4), 4)
        elif size == 4:
            self.slots[offset] = value
            if self.slots.get(offset + 4) is _UPPER_HALF:
                del self.slots[offset + 4]
        elif isinstance(value, Relative | Choice):
            self.slots[offset], self.slots[offset + 4] = value, _UPPER_HALF
        else:
            self.slots[offset], self.slots[offset + 4] = values.halves(value)
        if size == 8 and self.slots.get(offset + 8) is _UPPER_HALF:
            del self.slots[offset + 8]

    def overwrite(self, start: int, end: int, taint: int = 0) -> None:
        lost = [self.slots.pop(offset) for offset in list(self.slots) if start - 4 < offset < end]
        if end == FAR:  # Most of them are still there, so a pointer among them may yet be used.
            self.let_escape(lost)
        if taint:
            self.slots.update(dict.fromkeys(range(start & ~3, end, 4), Partial(0, 0, taint)))

    def let_escape(self, seen: Iterable[Value]) -> None:
        for value in seen:
            if not isinstance(value, int | Partial):
                self.escaped = min(self.escaped, *stack_offsets(value), FAR)

    def overwrite_escaped(self) -> None:
        """What code may do that has seen addresses in the frame. The pointers that lie there lead it further."""
        reached = FAR
        while self.escaped < reached:
            reached = self.escaped
            exposed = [offset for offset in self.slots if offset >= reached]
            # What a GPU query wrote stays tainted, whatever else happens to it.
            self.let_escape([self.slots.pop(offset) for offset in exposed if self.slots[offset] != _ASKED_OF_GPU])

    def absorb(self, other: State, stack_pointer: int) -> bool:
        """Keep only what holds on the other path too. True if that lost anything."""
        # Paths differ in their stack pointers only after a call that does not return, or in a loop that probes pages.
        registers = [
            ours if ours is theirs or number == stack_pointer else either(ours, theirs)
            for number, (ours, theirs) in enumerate(zip(self.registers, other.registers, strict=True))
        ]
        slots = self.slots if self.slots == other.slots else _common_slots(self.slots, other.slots)
        flags = self.flags if self.flags == other.flags else NO_COMPARISON
        before = (self.registers, self.slots, self.flags, self.escaped)
        self.registers, self.slots, self.flags = registers, slots, flags
        self.escaped = min(self.escaped, other.escaped)
        return before != (registers, slots, flags, self.escaped)


_ASKED_OF_GPU = Partial(0, 0, values.FROM_GPU)


def _common_slots(ours: dict[int, Value], theirs: dict[int, Value]) -> dict[int, Value]:
    common = {}
    for offset, value in ours.items():
        other = theirs.get(offset, UNKNOWN)
        if value is other or value == other:
            common[offset] = value
        elif _UPPER_HALF not in (value, other) and (merged := either(value, other)) != UNKNOWN:
            common[offset] = merged
    return common


def stack_offsets(value: Value) -> list[int]:
    """The places in the frame that a value may point to."""
    if isinstance(value, Choice):
        return [one.offset for one in value.options if isinstance(one, Relative) and one.origin == STACK]
    return [value.offset] if isinstance(value, Relative) and value.origin == STACK else []
