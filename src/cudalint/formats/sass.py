"""The little that cudalint needs to know of GPU machine code.

From sm_70 on, an instruction has 16 bytes and its opcode in the low 12 bits. From sm_50 to sm_62 it has 8, with
the opcode in the top 12, and every fourth word holds scheduling hints.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from cudalint.formats.elf import words
from cudalint.formats.scanning import occurrences

USER_CONSTANTS = 3
"""The constant bank of `__constant__` variables."""
ADDRESS_CONSTANTS = 4
"""The constant bank in which the driver puts the addresses of `__device__` variables and of strings."""

LONGEST_IDLE_KERNEL = 2048
"""A message with five values and a failed assertion take 900 bytes."""
FIRST_WIDE_ARCH = 70
# Without the bits that give the operands' form, the opcodes that reach memory or a texture lie together.
_WIDE_MEMORY = range(0x160, 0x200)
_WIDE_HARMLESS = {0x182, 0x1AC, 0x183, 0x187, 0x18F, 0x192, 0x1AB, 0x1C3}  # LDC LDCU LDL STL CCTL MEMBAR ERRBAR S2UR
_WIDE_TRAP, _WIDE_CALLS = 0x15C, (0x143, 0x144)  # BPT; CALL
_NARROW_MEMORY = (range(0x800, 0xE00), range(0xEA0, 0xF00))
_NARROW_HARMLESS = {0xEF40 >> 3, 0xEF50 >> 3, 0xEF90 >> 3, 0xEF98 >> 3, 0xEF60 >> 3}  # LDL STL LDC MEMBAR CCTL
_NARROW_TRAP, _NARROW_CALLS = 0xE3A, (0xE22, 0xE26, 0xE27)  # BPT; JCAL CAL PRET
_NEVER = 15  # The predicate "not true", under which sm_70 pads every kernel.
_INDEXED_LOAD, _NARROW_LOAD = 0xB82, 0xEF9  # LDC
_NO_REGISTER = 0xFF
_HALF_SCALE_LOAD = 0x7AC  # LDCU keeps its offset one bit lower.
_OFFSET_BITS = 0x1FFFF << 37
# A bank's number has its low two bits in an instruction's seventh byte, and the rest in the eighth. These tables
# translate the two bytes to equal values only if they name bank 3 (to 1) or bank 4 (to 2).
_BANK_BYTES = {6: b"\2" * 64 + b"\3" * 128 + b"\1" * 64, 7: b"\1\2\4\4\4\4\4\4" * 32}


class Effects(NamedTuple):
    traps: bool
    calls: bool


@lru_cache(maxsize=1024)  # The instances of a template have one stand-in.
def effects_if_idle(code: bytes, arch: int) -> Effects | None:
    """None if it loads or stores anything but constants and its own stack."""
    if arch >= FIRST_WIDE_ARCH:
        opcodes = {word & 0x1FF for word in words("Q", code)[::2] if word >> 12 & 15 != _NEVER}
        is_idle = not any(opcode in _WIDE_MEMORY for opcode in opcodes - _WIDE_HARMLESS)
        return Effects(_WIDE_TRAP in opcodes, not opcodes.isdisjoint(_WIDE_CALLS)) if is_idle else None
    instructions = [word for at, word in enumerate(words("Q", code)) if at % 4]
    opcodes = {word >> 52 for word in instructions if word >> 51 not in _NARROW_HARMLESS}
    is_idle = not any(opcode in memory for opcode in opcodes for memory in _NARROW_MEMORY)
    return Effects(_NARROW_TRAP in opcodes, not opcodes.isdisjoint(_NARROW_CALLS)) if is_idle else None


def reads_constants(code: bytes, arch: int, offsets: range) -> bool:
    """Whether it reads one of these bytes of bank 0, where the driver puts a kernel's arguments."""
    instructions = words("Q", code)
    if arch >= FIRST_WIDE_ARCH:
        operands = [_wide_operand(instructions[2 * at]) for at in _with_offset_among(code, offsets)]
    else:
        operands = [_narrow_operand(word) for at, word in enumerate(instructions) if at % 4]
    return any(bank == 0 and offset in offsets for bank, offset, _ in filter(None, operands))


def _with_offset_among(code: bytes, offsets: range) -> Iterator[int]:
    """The instructions whose sixth byte fits one of these offsets, at either scale. This spares decoding the rest."""
    return occurrences(code[5 : len(code) - len(code) % 16 : 16].translate(_marking(offsets)), b"\1")


@lru_cache(maxsize=256)
def _marking(offsets: range) -> bytes:
    fitting = {offset >> shift & 0xFF for offset in offsets[:2048] for shift in (2, 3)}
    return bytes(byte in fitting for byte in range(256))


def constant_operands(code: bytes, arch: int) -> Iterator[tuple[int, int, int | None]]:
    """Each use of a bank that holds variables: the index of its 8-byte word, the bank, and the offset.

    The offset is None where a register holds all of it, as it may for any array.
    """
    wide = arch >= FIRST_WIDE_ARCH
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
    mask = _OFFSET_BITS if arch >= FIRST_WIDE_ARCH else 0x3FFF << 20
    for index, _, _ in constant_operands(code, arch):
        instructions[index] &= ~mask
    return instructions.tobytes()
