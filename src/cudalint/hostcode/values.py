"""What is known of the contents of a register or a stack slot, and how operations change that.

An `int` is a constant, or an address in the file itself.
"""

from collections.abc import Callable
from functools import cache
from typing import Literal, NamedTuple

FROM_ARGUMENT = 1
"""A taint: the function's callers may know the value."""
FROM_GPU = 2
"""A taint: the value comes from asking about the GPU, or about what a kernel can do on it."""
FROM_PUSH = 4
"""A taint: a stub took the value back from the runtime, where `<<<>>>` had left it."""

MASKS = {size: (1 << 8 * size) - 1 for size in (1, 2, 4, 8)}
_ALL, _LOW, _HIGH = MASKS[8], MASKS[4], MASKS[8] ^ MASKS[4]
_MOST_OPTIONS = 8
_WHOLE_FRAME = 1 << 38


class Partial(NamedTuple):
    """A number of which only some bits are known. A dim3 packs a size that varies beside one that does not."""

    bits: int
    known: int
    taint: int


class Origin(NamedTuple):
    kind: Literal["stack", "file", "argument", "symbol", "result", "loaded"]
    key: Value = 0
    """The argument's or the dynamic symbol's number, the function that returned it, or where it was loaded from."""


class Relative(NamedTuple):
    """A value that is not known, but whose origin is, plus a distance."""

    origin: Origin
    offset: int = 0
    exact: bool = True
    """False if an unknown index was added too."""


class Choice(NamedTuple):
    """One of a few values, depending on the path taken."""

    options: frozenset[int | Relative]


Value = int | Partial | Relative | Choice
type Operation = Callable[[Value, Value, int], Value]
"""Takes two operands and their size in bytes. The result is zero-extended."""

UNKNOWN = Partial(0, 0, 0)
STACK = Origin("stack")
FILE = Origin("file")


def options_of(value: Value) -> frozenset[int | Relative]:
    if isinstance(value, Choice):
        return value.options
    return frozenset(() if isinstance(value, Partial) else (value,))


def taint_of(value: Value) -> int:
    if isinstance(value, Partial):
        return value.taint
    if isinstance(value, Relative):
        kind, key = value.origin
        origin = key.origin.kind if kind == "loaded" and isinstance(key, Relative) else kind
        return FROM_ARGUMENT if origin == "argument" else 0
    return 0 if isinstance(value, int) else max(map(taint_of, value.options))


def leads_to_argument(value: Value) -> bool:
    """Whether it is an argument, or was reached from one through any number of pointers, as a lambda's capture is."""
    if not isinstance(value, Relative):
        return False
    return value.origin.kind == "argument" or (value.origin.kind == "loaded" and leads_to_argument(value.origin.key))


def _bits_of(value: Value) -> Partial:
    if isinstance(value, Partial):
        return value
    return Partial(value, _ALL, 0) if isinstance(value, int) else _nothing_known(taint_of(value), 8)


def _number(bits: int, known: int, taint: int, size: int) -> int | Partial:
    mask = MASKS[size]
    if (known := known & mask) == mask:
        return bits & mask
    return Partial(bits & known, known | (_ALL ^ mask), taint) if known else _nothing_known(taint, size)


@cache
def _nothing_known(taint: int, size: int) -> Partial:
    """Most values are one of these few. Where two paths have the very same, nothing need be compared."""
    return UNKNOWN if size == 8 and not taint else Partial(0, _ALL ^ MASKS[size], taint)


def signed(value: int, size: int) -> int:
    return value - (1 << 8 * size) if value >> (8 * size - 1) else value


def move(value: Value, _: Value, size: int) -> Value:
    if isinstance(value, int):
        return value & MASKS[size]
    return value if size == 8 else _number(*_bits_of(value), size)


def forget(left: Value, right: Value, size: int) -> Value:
    """For an operation that is not worth modelling."""
    return _nothing_known(taint_of(left) | taint_of(right), size)


def sign_extend(value: Value, _: Value, size: int) -> Value:
    narrow = move(value, 0, size)
    return signed(narrow, size) & _ALL if isinstance(narrow, int) else forget(value, 0, 8)


def add(left: Value, right: Value, size: int) -> Value:
    if isinstance(left, int) and isinstance(right, int):
        return (left + right) & MASKS[size]
    if isinstance(right, Relative) and (right.origin is STACK or not isinstance(left, Relative)):
        left, right = right, left
    if size == 8 and isinstance(left, Relative):
        if isinstance(right, int):
            return Relative(left.origin, left.offset + signed(right, 8), left.exact)
        return Relative(left.origin, left.offset, False)
    return forget(left, right, size)


def subtract(left: Value, right: Value, size: int) -> Value:
    if isinstance(right, int):
        return add(left, -right & _ALL, size)
    if isinstance(left, Relative) and left.origin is STACK and not (isinstance(right, Relative) and right[0] is STACK):
        return Relative(STACK, left.offset - (1 << 24))  # alloca: far from every slot will do.
    return forget(left, right, size)


def bit_and(left: Value, right: Value, size: int) -> Value:
    if isinstance(left, Relative) and left.origin is STACK and isinstance(right, int) and right >> 63:
        return Relative(STACK, left.offset & signed(right, 8), left.exact)  # The frame is being aligned.
    one, other = _bits_of(left), _bits_of(right)
    zeros = (one.known & ~one.bits) | (other.known & ~other.bits)
    return _number(one.bits & other.bits, (one.known & other.known) | zeros, one.taint | other.taint, size)


def bit_or(left: Value, right: Value, size: int) -> Value:
    one, other = _bits_of(left), _bits_of(right)
    ones = one.bits | other.bits
    return _number(ones, (one.known & other.known) | ones, one.taint | other.taint, size)


def bit_xor(left: Value, right: Value, size: int) -> Value:
    one, other = _bits_of(left), _bits_of(right)
    return _number(one.bits ^ other.bits, one.known & other.known, one.taint | other.taint, size)


def shift_left(left: Value, right: Value, size: int) -> Value:
    if not isinstance(right, int):
        return forget(left, right, size)
    bits, known, taint = _bits_of(left)
    count = right & (63 if size == 8 else 31)
    return _number(bits << count, (known << count) | ((1 << count) - 1), taint, size)


def shift_right(left: Value, right: Value, size: int) -> Value:
    if not isinstance(right, int):
        return forget(left, right, size)
    bits, known, taint = _bits_of(move(left, 0, size))
    count = right & (63 if size == 8 else 31)
    return _number(bits >> count, (known >> count) | ~(_ALL >> count), taint, size)


def _on_constants(compute: Callable[[int, int, int], int | None]) -> Operation:
    def operation(left: Value, right: Value, size: int) -> Value:
        one, other = move(left, 0, size), move(right, 0, size)
        result = compute(one, other, size) if isinstance(one, int) and isinstance(other, int) else None
        return forget(left, right, size) if result is None else result & MASKS[size]

    return operation


multiply = _on_constants(lambda left, right, _: left * right)
shift_right_signed = _on_constants(lambda left, right, size: signed(left, size) >> (right & (8 * size - 1)))
divide = _on_constants(lambda left, right, _: left // right if right else None)
# Sizes are never negative, and the rounding of those that are is not worth modelling.
divide_signed = _on_constants(
    lambda left, right, size: left // right if signed(left | right, size) >= 0 < right else None
)


def insert(whole: Value, part: Value, size: int) -> Value:
    """`whole`, with its low `size` bytes replaced."""
    return bit_or(bit_and(whole, _ALL ^ MASKS[size], 8), move(part, 0, size), 8)


def pack(low: Value, high: Value, _: int = 8) -> Value:
    """Two 32-bit halves as one value."""
    if isinstance(low, int) and isinstance(high, int):
        return (low & _LOW) | (high & _LOW) << 32
    one, other = _bits_of(low), _bits_of(high)
    return _number(one.bits & _LOW | other.bits << 32, one.known & _LOW | other.known << 32, one.taint | other.taint, 8)


def halves(value: Value) -> tuple[Value, Value]:
    if isinstance(value, int):
        return value & _LOW, value >> 32
    bits, known, taint = _bits_of(value)
    return _number(bits, known, taint, 4), _number(bits >> 32, known >> 32, taint, 4)


def _somewhere_from(seen: Relative, new: Relative) -> Relative:
    if seen == new:
        return seen
    if seen.exact or new.offset >= seen.offset:
        return Relative(seen.origin, min(seen.offset, new.offset), False)
    # It walks downwards, and there is no telling how far.
    return Relative(STACK, min(seen.offset, -_WHOLE_FRAME), False) if seen.origin is STACK else seen


def either(one: Value, other: Value) -> Value:
    """What is known where two paths meet."""
    if one == other:
        return one
    if not isinstance(one, Partial) and not isinstance(other, Partial):
        options = options_of(one) | options_of(other)
        # A pointer that walks through memory must not make a loop take a round for each step.
        lowest: dict[Origin, Relative] = {}
        for option in (*options_of(one), *options_of(other)):
            if isinstance(option, Relative):
                lowest[option.origin] = _somewhere_from(lowest.get(option.origin, option), option)
        merged = frozenset[int | Relative](
            [*lowest.values(), *(option for option in options if isinstance(option, int))]
        )
        if len(merged) <= _MOST_OPTIONS:
            return Choice(merged) if len(merged) > 1 else next(iter(merged))
    (bits, known, taint), (other_bits, other_known, other_taint) = _bits_of(one), _bits_of(other)
    agreed = known & other_known & ~(bits ^ other_bits)
    known = (_LOW if agreed & _LOW == _LOW else 0) | (_HIGH if agreed & _HIGH == _HIGH else 0)
    return Partial(bits & known, known, taint | other_taint) if known else _nothing_known(taint | other_taint, 8)
