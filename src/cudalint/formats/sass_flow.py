"""What a kernel's machine code does on every path, from sm_70 on."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice, takewhile

from cudalint.formats.device_code import Certainty
from cudalint.formats.sass import reads_constants
from cudalint.formats.scanning import occurrences

INSTRUCTION_BYTES = 16
_SHARED_ACCESSES = (0x184, 0x188, 0x18C, 0x18D, 0x03B, 0x1AE)  # LDS STS ATOMS ATOMS.CAS LDSM LDGSTS
_BRANCH, _INDIRECT_BRANCH, _EXIT, _CALL, _TRAP = 0x147, 0x149, 0x14D, 0x144, 0x15C
_ASK_SPACE = 0x1AA  # QSPC
GUARDED_TRAP, ANY_CALL = bytes([_BRANCH & 0xFF, _TRAP & 0xFF]), bytes([_CALL & 0xFF])
"""As the first bytes of the instructions show them."""
_FIRST_FEW = 16
_ALWAYS, _NEVER = 7, 15
_SPLIT_DISTANCES_SINCE = 90
_GRID_WORKSPACE = {100: 0x258, 90: 0x48, 70: 0x90}
"""Where in bank 0 a cooperative launch leaves the address of the grid's barrier, from each architecture on."""


class Instructions:
    def __init__(self, code: bytes, arch: int) -> None:
        self._code = code[: len(code) - len(code) % INSTRUCTION_BYTES]
        self._arch = arch
        self._low_opcodes = self._code[::INSTRUCTION_BYTES]

    def shared_access(self) -> Certainty:
        if any(self._with_opcode(_ASK_SPACE)):
            return ""  # An atomic operation on a generic pointer has a branch for shared memory.
        accesses = sorted(at for opcode in _SHARED_ACCESSES for at in islice(self._with_opcode(opcode), _FIRST_FEW))
        is_sure = (self._predicate(at) == _ALWAYS and self._is_on_every_path(at) for at in accesses)
        return "always" if any(is_sure) else "perhaps" if accesses else ""

    def grid_sync(self) -> Certainty:
        """`this_grid().sync()` begins with `ISETP.NE P0, RZ, c[0][workspace]; @P0 BRA next; BPT.TRAP; next:`."""
        traps = [at - 1 for at in self._with_opcode(_TRAP) if at and self._opcode(at - 1) == _BRANCH]
        workspace = next(offset for since, offset in _GRID_WORKSPACE.items() if self._arch >= since)
        if not traps or not reads_constants(self._code, self._arch, range(workspace - 4, workspace + 4)):
            return ""
        return "always" if any(map(self._is_on_every_path, traps)) else "perhaps"

    def calls(self) -> Iterator[tuple[int, int]]:
        """The offset of each call within its section, and that of its target."""
        return ((at * INSTRUCTION_BYTES, self._target(at) * INSTRUCTION_BYTES) for at in self._with_opcode(_CALL))

    def _is_on_every_path(self, index: int) -> bool:
        return index <= self._first_exit and not any(start < index < end for start, end in self._branches)

    @cached_property
    def _first_exit(self) -> int:
        return min(next(self._with_opcode(opcode), len(self._low_opcodes)) for opcode in (_EXIT, _INDIRECT_BRANCH))

    @cached_property
    def _branches(self) -> list[tuple[int, int]]:
        return [(at, self._target(at)) for at in takewhile(self._first_exit.__gt__, self._with_opcode(_BRANCH))]

    def _with_opcode(self, opcode: int) -> Iterator[int]:
        candidates = occurrences(self._low_opcodes, bytes([opcode & 0xFF]))
        return (at for at in candidates if self._opcode(at) == opcode and self._predicate(at) != _NEVER)

    def _opcode(self, index: int) -> int:
        return self._low_opcodes[index] | (self._code[index * INSTRUCTION_BYTES + 1] & 1) << 8

    def _predicate(self, index: int) -> int:
        return self._code[index * INSTRUCTION_BYTES + 1] >> 4

    def _target(self, index: int) -> int:
        """A distance counts words of four bytes from the next instruction."""
        word = int.from_bytes(self._code[index * INSTRUCTION_BYTES : (index + 1) * INSTRUCTION_BYTES], "little")
        distance = (word >> 34 & (1 << 47) - 1) - (word >> 34 & 1 << 47)
        if self._arch >= _SPLIT_DISTANCES_SINCE:
            distance = distance << 8 | word >> 16 & 0xFF
        return index + 1 + distance // 4
