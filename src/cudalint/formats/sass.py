"""The little that cudalint needs to know of GPU machine code.

From sm_70 on, an instruction has 16 bytes and its opcode in the low 12 bits. From sm_50 to sm_62 it has 8, with
the opcode in the top 12, and every fourth word holds scheduling hints.
"""

from collections.abc import Iterator

from cudalint.formats.elf import words
from cudalint.formats.scanning import occurrences

USER_CONSTANTS = 3
"""The constant bank of `__constant__` variables."""
ADDRESS_CONSTANTS = 4
"""The constant bank in which the driver puts the addresses of `__device__` variables and of strings."""

LONGEST_EMPTY_KERNEL = 384
_FIRST_WIDE_ARCH = 70
_WIDE_IDLE = {0x94D, 0x947, 0x918, 0x95C}  # EXIT, BRA, NOP, BPT
_NARROW_IDLE = {0xE30, 0xE24, 0x50B, 0xE3A}
_NEVER = 15  # The predicate "not true", under which sm_70 pads every kernel.
_INDEXED_LOAD, _NARROW_LOAD = 0xB82, 0xEF9  # LDC
_NO_REGISTER = 0xFF
_HALF_SCALE_LOAD = 0x7AC  # LDCU keeps its offset one bit lower.
_OFFSET_BITS = 0x1FFFF << 37
# A bank's number has its low two bits in an instruction's seventh byte, and the rest in the eighth. These tables
# translate the two bytes to equal values only if they name bank 3 (to 1) or bank 4 (to 2).
_BANK_BYTES = {6: b"\2" * 64 + b"\3" * 128 + b"\1" * 64, 7: b"\1\2\4\4\4\4\4\4" * 32}


def is_empty(code: bytes, arch: int) -> bool:
    """Whether the code only ends or traps, after its first instruction has set the stack pointer."""
    if arch >= _FIRST_WIDE_ARCH:
        return all(word & 0xFFF in _WIDE_IDLE or word >> 12 & 15 == _NEVER for word in words("Q", code)[2::2])
    return all(word >> 52 in _NARROW_IDLE for at, word in enumerate(words("Q", code)) if at > 1 and at % 4)


def constant_operands(code: bytes, arch: int) -> Iterator[tuple[int, int, int | None]]:
    """Each use of a bank that holds variables: the index of its 8-byte word, the bank, and the offset.

    The offset is None where a register holds all of it, as it may for any array.
    """
    wide = arch >= _FIRST_WIDE_ARCH
    instructions = words("Q", code)
    for index in _with_variable_bank(code) if wide else range(len(instructions)):
        word = instructions[index]
        operand = _wide_operand(word) if wide else _narrow_operand(word) if index % 4 else None
        if operand and operand[0] in (USER_CONSTANTS, ADDRESS_CONSTANTS):
            bank, offset, register = operand
            yield index, bank, None if register != _NO_REGISTER and not offset else offset


def _with_variable_bank(code: bytes) -> Iterator[int]:
    """The words whose bits would name such a bank, if they had a constant operand. This spares decoding the rest."""
    code = code[: len(code) - len(code) % 16]
    low, high = (int.from_bytes(code[at::16].translate(table)) for at, table in _BANK_BYTES.items())
    return (2 * number for number in occurrences((low ^ high).to_bytes(len(code) // 16), b"\0"))


def _wide_operand(word: int) -> tuple[int, int, int] | None:
    opcode, bank = word & 0xFFF, word >> 54 & 31
    if opcode == _HALF_SCALE_LOAD:
        return bank, word >> 37 & 0xFFFF, word >> 24 & 0xFF
    if opcode == _INDEXED_LOAD:
        return bank, word >> 38 & 0xFFFF, word >> 24 & 0xFF
    # The forms of instruction that take a constant operand.
    return (bank, word >> 38 & 0xFFFF, _NO_REGISTER) if opcode >> 9 in (3, 5) else None


def _narrow_operand(word: int) -> tuple[int, int, int] | None:
    if word >> 52 == _NARROW_LOAD:
        return word >> 36 & 31, word >> 20 & 0xFFFF, word >> 8 & 0xFF
    return (word >> 34 & 31, (word >> 20 & 0x3FFF) * 4, _NO_REGISTER) if word >> 60 == 4 else None


def without_constant_offsets(code: bytes, arch: int) -> bytes:
    """Where a variable lies in its bank depends on the other variables of its source file."""
    instructions = words("Q", code)
    mask = _OFFSET_BITS if arch >= _FIRST_WIDE_ARCH else 0x3FFF << 20
    for index, _, _ in constant_operands(code, arch):
        instructions[index] &= ~mask
    return instructions.tobytes()
