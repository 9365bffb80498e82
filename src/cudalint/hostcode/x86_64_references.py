"""The addresses that x86-64 code names. One instruction holds a whole address, or the distance to it."""

import re
import struct
from array import array
from collections.abc import Iterable, Iterator, Set
from itertools import accumulate, compress, islice, repeat

import iced_x86 as iced
from iced_x86 import Code, OpKind

from cudalint.formats.elf import words
from cudalint.formats.scanning import find, occurrences
from cudalint.hostcode.instructions import ADDRESS, CALL, GOT_CALL, LOAD, Reference

_KINDS = {Code.LEA_R64_M: ADDRESS, Code.CALL_RM64: GOT_CALL, Code.JMP_RM64: GOT_CALL}
_WIDE_CONSTANTS = (OpKind.IMMEDIATE32, OpKind.IMMEDIATE32TO64, OpKind.IMMEDIATE64)
_WINDOW, _SAMPLE = 1 << 16, 1 << 14
SHORT_JUMP_REACH = 130
# Searching for one page's distances takes a fortieth of the time of looking at every distance.
_FEW_PAGES, _FEW_TARGETS = 40, 16
_OPCODES = b"[%b]" % re.escape(bytes([0xE8, 0xE9, *range(0x80, 0x90), *range(0x05, 0x40, 8)]))
"""What comes just before a distance: call, jmp, jcc, or an operand [rip + distance]."""
_SHORT_JUMP = re.compile(rb"(?s)[\xeb\x70-\x7f](?=(.))")
_DISTANCE = struct.Struct("<i")
_COMMON_HALVES = (b"\0\0", b"\xff\xff")
_CONSTANT_SIZES = (0, 1, 2, 4)
"""Of what may follow a distance in its instruction: mov dword [rip + distance], 1."""


def without_signature(code: bytes) -> bytes:
    """clang's sanitizer starts a function with `jmp +6` over six bytes of data. They become `nop`s."""
    return b"\x90" * 8 + code[8:] if code.startswith(b"\xeb\x06v") else code


def references(code: bytes, address: int, fixed: bool) -> list[Reference]:
    """In order. `fixed` is for code that is not position-independent, and so holds addresses as constants."""
    found = []
    for decoded in iced.Decoder(64, without_signature(code), ip=address):
        if target := decoded.near_branch_target:
            found.append((decoded.ip, CALL, target))
        elif decoded.is_ip_rel_memory_operand:
            found.append((decoded.ip, _KINDS.get(decoded.code, LOAD), decoded.ip_rel_memory_address))
        elif fixed and (constant := _constant_address(decoded)):
            found.append(constant)
    return found


def _constant_address(decoded: iced.Instruction) -> Reference | None:
    last = decoded.op_count - 1
    if last >= 0 and decoded.op_kind(last) in _WIDE_CONSTANTS:  # mov esi, name
        return decoded.ip, ADDRESS, decoded.immediate(last)
    if last >= 0 and decoded.memory_displ_size >= 4:  # call [table + rax * 8]
        return decoded.ip, LOAD, decoded.memory_displacement
    return None


def field_offset(code: bytes, found: Reference) -> tuple[int, int]:
    """For the instruction that `code` starts with: where in it the address or distance lies, and where it ends."""
    decoder = iced.Decoder(64, code, ip=found[0])
    decoded = decoder.decode()
    offsets = decoder.get_constant_offsets(decoded)
    in_operand = decoded.is_ip_rel_memory_operand or found[1] == LOAD
    is_distance = decoded.is_ip_rel_memory_operand or found[1] == CALL
    return offsets.displacement_offset if in_operand else offsets.immediate_offset, len(decoded) * is_distance


def are_scattered(targets: Set[int]) -> bool:
    """Whether a search for them has to look at every distance in the code."""
    return len({target // _WINDOW for target in targets}) > _FEW_PAGES


def instruction_ends(targets: Iterable[int]) -> set[int]:
    """Where a distance to one of them seems to lead, if nothing is taken to follow it in its instruction."""
    return {target - size for target in targets for size in _CONSTANT_SIZES}


def candidates(code: bytes, address: int, targets: Set[int], fixed: bool) -> Iterator[int]:
    if fixed or not are_scattered(targets):
        crowded = {at for at in targets if _is_crowded(code, at - address)} if len(targets) <= _FEW_TARGETS else set()
        for target in () if fixed else crowded:
            yield from _by_upper_bytes(code, address, target)
        yield from _by_upper_halves(code, address, targets if fixed else targets - crowded, fixed)
    else:
        yield from (field for field, _ in distances_to(code, address, instruction_ends(targets)))
    for target in targets:
        yield from short_jumps(code, address, target)


def short_jumps(code: bytes, address: int, target: int) -> Iterator[int]:
    """A tail call to a neighbour may take two bytes: jmp short, or jcc short."""
    offset = target - address
    if -SHORT_JUMP_REACH < offset < len(code) + SHORT_JUMP_REACH:
        for found in _SHORT_JUMP.finditer(code, max(0, offset - SHORT_JUMP_REACH), offset + SHORT_JUMP_REACH + 1):
            if found[1][0] == (offset - found.start() - 2) & 0xFF:
                yield address + found.start()


def _is_crowded(code: bytes, distance: int) -> bool:
    """Whether many places share a distance's upper half, as all calls into the PLT do. Judged by a sample."""
    return code.count((distance - _SAMPLE // 2 >> 16 & 0xFFFF).to_bytes(2, "little"), 0, _SAMPLE) > _SAMPLE // 2048


def _by_upper_halves(code: bytes, address: int, targets: Set[int], fixed: bool) -> Iterator[int]:
    """Seen from within 64 KiB of code, the upper half of the distance to a target takes only a few values."""
    ends = instruction_ends(targets)
    pages = {end // _WINDOW for end in ends}
    distance_at = _DISTANCE.unpack_from
    for start in range(address, address + len(code), _WINDOW):
        first, last = start // _WINDOW, (start + _WINDOW + 4) // _WINDOW
        halves = {page - near for page in pages for near in range(first, last + 2)}
        window = max(start - address, 2), start - address + _WINDOW + 1
        for half in halves | pages if fixed else halves:
            for at in _upper_halves(code, (half & 0xFFFF).to_bytes(2, "little"), *window, fixed):
                (operand,) = distance_at(code, at - 2)
                if address + at + 2 + operand in ends or (fixed and operand in targets):
                    yield address + at - 2


def _by_upper_bytes(code: bytes, address: int, target: int) -> Iterator[int]:
    """The same with three bytes and 256 of code."""
    highest = target - 4 - address
    uppers = range(highest >> 8, ((highest - len(code)) >> 8) - 1, -1)
    first = (highest & 0xFF) - 256 - max(_CONSTANT_SIZES) + 2
    starts = list(range(first, first + 256 * len(uppers), 256))
    starts[:2] = (max(0, start) for start in starts[:2])
    ends = range(first + 256 + 8, first + 256 * (len(uppers) + 1) + 8, 256)
    needles = struct.unpack("3sx" * len(uppers), array("i", uppers))
    found = map(find, repeat(code), needles, starts, ends)
    for needle, start, end in compress(zip(needles, starts, ends, strict=False), map((0).__le__, found)):
        for at in occurrences(code, needle, max(start, 1), end):
            if highest - at + 1 - int.from_bytes(code[at - 1 : at + 3], "little", signed=True) in _CONSTANT_SIZES:
                yield address + at - 1


def _upper_halves(code: bytes, needle: bytes, start: int, end: int, fixed: bool) -> Iterator[int]:
    if fixed or needle not in _COMMON_HALVES:
        return occurrences(code, needle, start, end)
    # Every small constant ends so too. The second byte is only looked at, as it may start the next match.
    pattern = re.compile(rb"(?s)%b(?=%b)(?<=%b...)" % (needle[:1], needle[1:], _OPCODES))
    return map(re.Match.start, pattern.finditer(code, start, end))


def distances_to(code: bytes, address: int, ends: Set[int]) -> Iterator[tuple[int, int]]:
    """Each place that may hold the distance to one of `ends`, and that one."""
    # Splitting keeps the work for each match out of Python: there are millions.
    parts = re.split(rb"(?s)(%b)(?=(....))" % _OPCODES, code)
    distances = words("i", b"".join(parts[2::3]))
    del parts[2::3]
    fields = islice(accumulate(map(len, parts), initial=address), 2, None, 2)
    pairs = zip(fields, distances, strict=False)
    return ((field, field + 4 + distance) for field, distance in pairs if field + 4 + distance in ends)


def plt_entries(code: bytes, address: int) -> Iterator[tuple[int, int]]:
    """An entry ends in `jmp [rip + got_entry]`. Before that may come `endbr64`, and mold's `mov r11d, number`."""
    start = address
    for decoded in iced.Decoder(64, code, ip=address):
        kind = decoded.code
        if kind in (Code.JMP_RM64, Code.MOV_R64_RM64) and decoded.is_ip_rel_memory_operand:  # The second: retpolines.
            yield start, decoded.ip_rel_memory_address
        if kind not in (Code.ENDBR64, Code.MOV_R32_IMM32):
            start = decoded.next_ip
