"""What every kernel of a cubin costs, in one pass. `Cubin.resources` tells more of one kernel, ten times as slowly."""

import re
import struct
from collections.abc import Container
from functools import lru_cache
from typing import NamedTuple

from cudalint.formats import attributes, elf
from cudalint.formats.cubin import ENTRY_POINT, Cubin
from cudalint.formats.device_code import Resources
from cudalint.formats.sass_flow import ANY_CALL, GUARDED_TRAP, INSTRUCTION_BYTES
from cudalint.formats.scanning import find

_ATTRIBUTES, _SHARED, _PARAMETERS = b".nv.info.", b".nv.shared.", b".nv.constant0."
_USER_CONSTANTS, _INITIALISED = b".nv.constant3\0", b".nv.global.init\0"
_SECTION_WORDS, _NAME_WORD = 16, 0
_SECTION_LONGS, _OFFSET_LONG, _SIZE_LONG = 8, 3, 4
_BANK, _DIMENSIONS = struct.Struct("<10xH"), struct.Struct("<4xIII")
_BOUNDS_RECORDS = tuple(bytes([4, code, 12, 0]) for code in (attributes.MAX_THREADS, attributes.REQUIRED_THREADS))
_RARE_DECLARATION = re.compile(rb"\x04[\x10\x3d]\x0c\0|\x04\x3f\x04\0")
"""A required block, a cluster, or the largest cluster."""

type Costs = tuple[int | None, int | None, int, int, int, int | None, int]
"""Registers, stack, shared memory, constant bank 0, parameter bytes, launch bounds and code, as cuobjdump counts."""


class KernelTable(NamedTuple):
    kernels: list[tuple[str, Costs]]
    user_constants: int
    """Its `__constant__` variables, which all its kernels share."""
    other_bytes: int
    """Its initialised variables, and the device functions outside its kernels."""


class _Sections:
    """A kernel's sections name its code section in their headers, which spares decoding their long names."""

    def __init__(self, cubin: Cubin) -> None:
        file, symbols = cubin.elf, cubin.elf.symbols
        words, longs = elf.words("I", file.section_table), elf.words("Q", file.section_table)
        self._read = file.source.read
        self.offsets, self.sizes = longs[_OFFSET_LONG::_SECTION_LONGS], longs[_SIZE_LONG::_SECTION_LONGS]
        self.infos = file.section_infos
        # By the number of the code section:
        self.attributes: dict[int, int] = {}
        self.shared_bytes: dict[int, int] = {}
        self.parameter_bytes: dict[int, int] = {}
        self.user_constants = self.initialised = 0
        has_name = file.section_names.data.startswith
        for number, (name, owner) in enumerate(zip(words[_NAME_WORD::_SECTION_WORDS], self.infos, strict=True)):
            if not owner:
                self.user_constants += self.sizes[number] if has_name(_USER_CONSTANTS, name) else 0
                self.initialised += self.sizes[number] if has_name(_INITIALISED, name) else 0
            elif has_name(_ATTRIBUTES, name):
                self.attributes[owner] = number
            elif has_name(_PARAMETERS, name):
                self.parameter_bytes[owner] = self.sizes[number]
            elif has_name(_SHARED, name):
                self.shared_bytes[owner] = self.sizes[number]
        functions = {number: symbols.section_of(number) for number in symbols.numbers_of_kind(elf.STT_FUNC)}
        self.functions = {number: code for number, code in functions.items() if 0 < code < file.section_count}
        """Each one's code section, by the number of its symbol."""
        self.kernels = symbols.names(number for number in self.functions if symbols.others[number] & ENTRY_POINT)
        told = (self.attributes.get(self.functions[number], 0) for number in self.kernels)
        file.require_apart(sum(map(self.sizes.__getitem__, told)), "kernels' attributes")

    def records_of(self, code: int) -> bytes:
        return self._read(self.offsets[self.attributes[code]], self.sizes[self.attributes[code]], "a section")


def kernel_table(cubin: Cubin) -> KernelTable:
    sections, figures = _Sections(cubin), cubin.function_attributes
    kernels = []
    for number, kernel in sections.kernels.items():
        code = sections.functions[number]
        if code not in sections.attributes:
            kernels.append((kernel, costs_one_by_one(cubin, kernel)))
            continue
        records = sections.records_of(code)
        stack = figures.get((attributes.STACK_SIZE, number), 0)
        costs = (
            figures.get((attributes.REGISTERS, number), sections.infos[code] >> 24),
            None if stack == attributes.UNBOUNDED_STACK else stack,
            sections.shared_bytes.get(code, 0),
            sections.parameter_bytes.get(code, 0),
            _parameter_bytes(records),
            _bounds(records),
            sections.sizes[code],
        )
        kernels.append((kernel, costs))
    called = set(sections.functions.values()).difference(map(sections.functions.__getitem__, sections.kernels))
    other_bytes = sections.user_constants + sections.initialised + sum(sections.sizes[code] for code in called)
    return KernelTable(kernels, sections.user_constants, other_bytes)


def parameters_by_kernel(cubin: Cubin) -> dict[str, tuple[int, ...]]:
    """The size of each."""
    sections = _Sections(cubin)
    return {
        kernel: attributes.parameter_sizes(sections.records_of(code))
        if (code := sections.functions[number]) in sections.attributes
        else cubin.resources(kernel).parameters
        for number, kernel in sections.kernels.items()
    }


def plain_kernels(cubin: Cubin, given_shared: Container[str]) -> dict[str, Resources]:
    """What limits the launches of those kernels that surely have no habits, and declare no more than their bounds.

    For those in `given_shared`, the use of dynamic shared memory does not count as one.
    """
    sections, figures = _Sections(cubin), cubin.function_attributes
    unusual = _with_unusual_code(cubin, sections)
    plain = {}
    for number, kernel in sections.kernels.items():
        code = sections.functions[number]
        stack, shared = figures.get((attributes.STACK_SIZE, number)), sections.shared_bytes.get(code)
        reserved = cubin.reserved_shared(shared or 0)
        may_lack_shared = shared == reserved and kernel not in given_shared
        if may_lack_shared or code in unusual or code not in sections.attributes or stack == attributes.UNBOUNDED_STACK:
            continue
        if not _RARE_DECLARATION.search(records := sections.records_of(code)):
            registers = figures.get((attributes.REGISTERS, number), sections.infos[code] >> 24)
            plain[kernel] = _limits(_bounds(records), registers, stack, (shared or 0) - reserved)
    return plain


@lru_cache(maxsize=4096)
def _limits(bounds: int | None, registers: int, stack: int | None, shared: int) -> Resources:
    return Resources(max_threads=bounds, registers=registers, stack=stack, shared=shared)


def _with_unusual_code(cubin: Cubin, sections: _Sections) -> set[int]:
    """The code sections in which a grid may be synchronised, or in which a function that is no kernel may call."""
    codes = set(sections.functions.values())
    if any(sections.offsets[code] % INSTRUCTION_BYTES for code in codes):
        return codes
    opcodes = cubin.elf.source.every(INSTRUCTION_BYTES)

    def holds(needle: bytes, code: int, start: int, size: int) -> bool:
        first = (sections.offsets[code] + start) // INSTRUCTION_BYTES
        return find(opcodes, needle, first, first + size // INSTRUCTION_BYTES) >= 0

    symbols = cubin.elf.symbols
    return {
        code
        for number, code in sections.functions.items()
        if (
            holds(GUARDED_TRAP, code, 0, sections.sizes[code])
            if number in sections.kernels
            else holds(ANY_CALL, code, symbols.values[number], symbols.sizes[number] or sections.sizes[code])
        )
    }


def costs_one_by_one(cubin: Cubin, kernel: str) -> Costs:
    needs = cubin.resources(kernel)
    shared = needs.shared + needs.reserved_shared
    stack = 0 if cubin.elf.header.type == elf.ET_REL and needs.stack is None else needs.stack
    return needs.registers, stack, shared, needs.constant, needs.parameter_bytes, needs.block_bound, needs.code


def _record_at(records: bytes, head: bytes, size: int) -> int:
    """Records are whole words. No offset, size or symbol number inside one looks like these heads."""
    at = records.find(head)
    while at > 0 and at % 4:
        at = records.find(head, at + 1)
    return at if at + size <= len(records) else -1


def _parameter_bytes(records: bytes) -> int:
    at = _record_at(records, attributes.PARAMETER_BANK_RECORD, _BANK.size)
    return _BANK.unpack_from(records, at)[0] if at >= 0 else 0


def _bounds(records: bytes) -> int | None:
    for head in _BOUNDS_RECORDS:
        if head in records and (at := _record_at(records, head, _DIMENSIONS.size)) >= 0:
            x, y, z = _DIMENSIONS.unpack_from(records, at)
            return int(x * y * z)
    return None
