"""The little that cudalint needs to know of GPU machine code.

From sm_70 on, an instruction has 16 bytes and its opcode in the low 12 bits. From sm_50 to sm_62 it has 8, with
the opcode in the top 12, and every fourth word holds scheduling hints.
"""

from collections.abc import Iterator

from cudalint.formats.elf import words

USER_CONSTANTS = 3
"""The constant bank of `__constant__` variables."""
ADDRESS_CONSTANTS = 4
"""The constant bank in which the driver puts the addresses of `__device__` variables and of strings."""

LONGEST_EMPTY_KERNEL = 384
_FIRST_WIDE_ARCH = 70
_WIDE_IDLE = {0x94D, 0x947, 0x918, 0x95C}  # EXIT, BRA, NOP, BPT
_NARROW_IDLE = {0xE30, 0xE24, 0x50B, 0xE3A}
_WIDE_LOADS = {0xB82, 0xAB9}  # LDC, ULDC
_HALF_SCALE_LOAD = 0x7AC  # LDCU keeps its offset one bit lower.
_OFFSET_BITS = 0x1FFFF << 37


def is_empty(code: bytes, arch: int) -> bool:
    """Whether the code only ends or traps, after its first instruction has set the stack pointer."""
    if arch >= _FIRST_WIDE_ARCH:
        return all(word & 0xFFF in _WIDE_IDLE for word in words("Q", code)[2::2])
    return all(word >> 52 in _NARROW_IDLE for at, word in enumerate(words("Q", code)) if at > 1 and at % 4)


def constant_operands(code: bytes, arch: int) -> Iterator[tuple[int, int, int]]:
    """Each use of a bank that holds variables: the index of its 8-byte word, the bank, and the offset."""
    wide = arch >= _FIRST_WIDE_ARCH
    step = 2 if wide else 1
    for index, word in enumerate(words("Q", code)[::step]):
        if wide and (bank := word >> 54 & 31) in (USER_CONSTANTS, ADDRESS_CONSTANTS):
            opcode = word & 0xFFF
            if opcode == _HALF_SCALE_LOAD:
                yield index * step, bank, word >> 37 & 0xFFFF
            elif opcode in _WIDE_LOADS or opcode >> 9 in (3, 5):  # The forms with a constant operand.
                yield index * step, bank, word >> 38 & 0xFFFF
        elif not wide and index % 4:
            if word >> 52 == 0xEF9:  # LDC
                bank, offset = word >> 36 & 31, word >> 20 & 0xFFFF
            elif word >> 60 == 4:
                bank, offset = word >> 34 & 31, (word >> 20 & 0x3FFF) * 4
            else:
                continue
            if bank in (USER_CONSTANTS, ADDRESS_CONSTANTS):
                yield index, bank, offset


def without_constant_offsets(code: bytes, arch: int) -> bytes:
    """Where a variable lies in its bank depends on the other variables of its source file."""
    instructions = words("Q", code)
    mask = _OFFSET_BITS if arch >= _FIRST_WIDE_ARCH else 0x3FFF << 20
    for index, _, _ in constant_operands(code, arch):
        instructions[index] &= ~mask
    return instructions.tobytes()
