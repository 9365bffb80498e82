"""Instructions of any processor, as the few steps that the tracker knows.

An instruction does not hold its own address, so equal bytes are translated once.
"""

from collections.abc import Callable, Iterable, Iterator, Set
from typing import Literal, NamedTuple

from cudalint.hostcode.values import Operation

# Registers are numbers. A vector register is two of them, for its lower and its upper 8 bytes.
TEMPORARY = 0
"""Holds what one step of an instruction leaves for the next."""
HERE = -1
"""As a base: the instruction's own address."""
PAGE = -2
"""As a base: the start of the instruction's 4 KiB page."""


class Constant(NamedTuple):
    value: int


class Memory(NamedTuple):
    base: int | None
    displacement: int
    index_register: int | None = None
    scale: int = 1


Operand = int | Constant | Memory
Condition = Literal["==", "!=", "<", "<=", ">", ">=", "below", "below-or-equal", "above", "above-or-equal", "other"]
ZERO = Constant(0)


class Step(NamedTuple):
    action: Operation | Literal["address", "compare", "select", "overwrite"]
    """`address` takes that of `left`. `compare` sets the flags. `select` takes `left` if the instruction's
    condition holds, else `right`. `overwrite` changes `right` items of `size` bytes, where `left` points."""
    destination: Operand
    left: Operand
    right: Operand = ZERO
    size: int = 8


Flow = Literal["next", "call", "jump", "branch", "return", "stop"]


class Instruction(NamedTuple):
    size: int
    steps: tuple[Step, ...] = ()
    flow: Flow = "next"
    distance: int | None = None
    """From its own address to where it leads, for a direct call, jump or branch."""
    target: Operand = ZERO
    """Where an indirect call or jump leads."""
    condition: Condition = "other"


type Reference = tuple[int, int, int]
"""An instruction's address, in which of the ways below it names another, and that one. There are very many."""
CALL = 1
"""Calls it, or jumps to it."""
GOT_CALL = 2
"""Calls what the word at that address points to."""
ADDRESS = 3
"""Takes the address."""
LOAD = 4
"""Reads or writes the word at that address."""


class Processor(NamedTuple):
    register_count: int
    stack_pointer: int
    arguments: tuple[int, ...]
    """The registers of the first integer arguments; the others go on the stack."""
    result: int
    preserved: tuple[int, ...]
    """The registers that a call leaves as they were."""
    return_address_bytes: int
    """What a call pushes."""
    decode: Callable[[bytes, int], dict[int, Instruction]]
    """Takes code and its address."""
    candidates: Callable[[bytes, int, Set[int], bool], Iterable[int]]
    """Takes code, its address, some targets, and whether addresses may stand in it as constants. Gives every place
    that may name a target, and some that do not, without decoding."""
    plt_entries: Callable[[bytes, int], Iterator[tuple[int, int]]]
    """Each entry's address, and that of the GOT entry through which it jumps."""
    references: Callable[[bytes, int, bool], list[Reference]] | None = None
    """Where one instruction holds a whole address, so that no tracking is needed."""
