"""Where x86-64 code may name each function, PLT entry and GOT entry.

A search of the code costs the same however few targets it has, and following calls backwards takes one for each
step. In a large file it pays to look at every distance once and keep what was seen. There are millions, so NumPy
does the looking; importing it takes as long as a small check.
"""

from collections.abc import Iterator, Set
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from cudalint.hostcode import x86_64_references as references
from cudalint.support.parallel import in_parallel

if TYPE_CHECKING:
    from cudalint.hostcode.code import HostCode

_COST = 4  # For each byte, against unpacking one.
_SIEVE_SIZE = 1 << 23
_LOW_HALF = 0xFFFFFFFF


class ReferenceIndex:
    def __init__(self, code: HostCode) -> None:
        self._space = space = code.space
        pieces = code.pieces()
        self._start = pieces[0].start
        got_entries = [at for at in space.got_entries if not space.is_jump_slot(at)]
        ends = [*space.functions_between(0, 1 << 63), *code.plt, *references.instruction_ends(got_entries)]
        addresses = np.array(ends, np.int64)
        # Whether an address is one of these, or among the few that end in the same bits.
        self._may_matter = np.zeros(_SIEVE_SIZE, bool)
        self._may_matter[addresses % _SIEVE_SIZE] = True
        self._lowest, self._span = (int(addresses.min()), int(np.ptp(addresses))) if ends else (0, 0)
        found = in_parallel(
            lambda piece: self._in(code.read_piece(piece), piece), pieces, _COST * sum(map(len, pieces))
        )
        self._entries = _joined(found)
        """Sorted. Each has the low half of the address that a distance leads to, above where in the code it lies."""
        self._entries.sort()

    def _in(self, code: bytes, piece: range) -> NDArray[np.uint64]:
        count = max(0, min(len(piece), len(code) - 4))
        opcodes = _before_distances(np.frombuffer(code, np.uint8, count))
        word_after: NDArray[np.uint32] = np.ndarray((count,), "<u4", code, offset=min(1, count), strides=(1,))
        ends = word_after[opcodes] + opcodes.astype(np.uint32) + np.uint32((piece.start + 5) & _LOW_HALF)
        kept = np.flatnonzero(self._may_matter.take(ends & np.uint32(_SIEVE_SIZE - 1)))
        kept = kept[ends[kept] - np.uint32(self._lowest & _LOW_HALF) <= min(self._span, _LOW_HALF)]
        fields = (opcodes[kept] + (piece.start + 1 - self._start)).astype(np.uint64)
        entries: NDArray[np.uint64] = ends[kept].astype(np.uint64) << np.uint64(32) | fields
        return entries

    def candidates(self, targets: Set[int]) -> Iterator[int]:
        space = self._space
        ends = {*targets, *references.instruction_ends(targets & space.got_entries.keys())}
        lowest = np.array([(end & _LOW_HALF) << 32 for end in ends], np.uint64)
        firsts, lasts = self._entries.searchsorted([lowest, lowest | np.uint64(_LOW_HALF)]).tolist()
        for first, last in zip(firsts, lasts, strict=True):
            yield from (self._start + (entry & _LOW_HALF) for entry in self._entries[first:last].tolist())
        for target in filter(space.is_function, targets):
            section = space.section_at(target)
            start = max(target - references.SHORT_JUMP_REACH, section.address if section else target)
            yield from references.short_jumps(space.read(start, 2 * references.SHORT_JUMP_REACH + 1), start, target)


def _before_distances(code: NDArray[np.uint8]) -> NDArray[np.intp]:
    """Where a call, a jump or an operand [rip + distance] may be. The byte before the first is not known."""
    is_branch = code & 0xF0 == 0x80
    is_branch[1:] &= code[:-1] == 0x0F
    return np.flatnonzero(is_branch | (code & 0xFE == 0xE8) | (code & 0xC7 == 0x05))


def _joined(parts: list[NDArray[np.uint64]]) -> NDArray[np.uint64]:
    """Empties the list as it goes, so that the entries are never held twice."""
    whole = np.empty(sum(map(len, parts)), np.uint64)
    filled = 0
    while parts:
        part = parts.pop()
        whole[filled : filled + len(part)] = part
        filled += len(part)
    return whole
