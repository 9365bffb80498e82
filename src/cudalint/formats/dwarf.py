"""The source line at which a function starts, from the DWARF line table of a host file or a cubin.

A debug build has gigabytes of DWARF, and pyelftools decodes under a megabyte a second. But the line table is
made of *sequences*, one for each piece of code, that start by setting an address. A byte search finds the one
that covers the function, and only that one is decoded.
"""

import posixpath
import re
from bisect import bisect_right
from collections.abc import Collection, Iterator
from functools import cached_property
from io import BytesIO
from typing import Any, NamedTuple

from cudalint.formats import elf
from cudalint.formats.debug_sections import LARGEST_TABLE, debug_section
from cudalint.formats.source import Source, text
from cudalint.results.findings import SourceLine

LINE_SECTION = ".debug_line"
LONGEST_SEQUENCE = 128 * 1024
FEW_NAMES = 32

_SET_ADDRESS = b"\x00\x09\x02"
_END_SEQUENCE = b"\x00\x01\x01"
_SEQUENCE_START = re.compile(_END_SEQUENCE + rb"(.{0,16}?)" + _SET_ADDRESS + rb"(.{8})", re.DOTALL)


class _Sequence(NamedTuple):
    address: int
    unit: int
    start: int
    end: int


class LineTable:
    def __init__(self, file: elf.Elf) -> None:
        self._elf = file
        # Before linking, every section starts at 0. Setting them 4 GiB apart makes addresses unique.
        self._unlinked = file.header.type == elf.ET_REL or file.header.machine == elf.EM_CUDA
        self._sections: dict[str, Source] = {}
        self._rows: dict[_Sequence, dict[int, SourceLine]] = {}

    def functions(self, names: Collection[str]) -> dict[str, SourceLine]:
        """Where each of these starts, for those that the file defines and has a line for."""
        symbols = [symbol for symbol in self._symbols(names) if symbol.kind == elf.STT_FUNC and symbol.defined]
        lines = {symbol.name: self._rows_around(at := self._address(symbol)).get(at) for symbol in symbols}
        return {name: line for name, line in lines.items() if line}

    def line_in(self, section: int, address: int) -> SourceLine | None:
        """That of any instruction. Before a link, the address counts from its section."""
        address += section << 32 if self._unlinked else 0
        rows = self._rows_around(address)
        return rows.get(max((start for start in rows if start <= address), default=-1))

    def _symbols(self, names: Collection[str]) -> list[elf.Symbol]:
        table = self._elf.section_of_type(elf.SHT_SYMTAB)
        if table is None:
            return []
        if len(names) > FEW_NAMES:
            return [symbol for symbol in self._elf.symbols.named.values() if symbol.name in names]
        strings = self._elf.contents(self._elf[table.link])
        wanted = {offset for name in names for offset in strings.occurrences(f"{name}\0".encode())}
        return [self._elf.symbol_in(table, number) for number in self._numbers(table, wanted)]

    def _numbers(self, table: elf.Section, name_offsets: set[int]) -> Iterator[int]:
        """Both tables are searched in pieces: a large library's take hundreds of megabytes."""
        contents = self._elf.contents(table)
        for offset in name_offsets:
            found = contents.occurrences(offset.to_bytes(4, "little"))
            yield from (at // elf.SYMBOL_BYTES for at in found if not at % elf.SYMBOL_BYTES)

    def _address(self, symbol: elf.Symbol) -> int:
        return symbol.value + (symbol.section << 32 if self._unlinked else 0)

    def _section(self, name: str) -> Source:
        if name not in self._sections:
            self._sections[name] = debug_section(self._elf, name)
        return self._sections[name]

    @cached_property
    def _table(self) -> Source:
        table = self._section(LINE_SECTION)
        if table.size > LARGEST_TABLE:
            raise table.error("its line table is too large to search")
        if not self._unlinked:
            return table
        data = bytearray(table.whole())
        number = self._elf.number_of[self._elf.by_name[LINE_SECTION]]
        for offset, _, symbol, addend in self._elf.relocations_for(number):
            width = 8 if data[offset - len(_SET_ADDRESS) : offset] == _SET_ADDRESS else 4
            stored = int.from_bytes(data[offset : offset + width], "little")
            value = self._address(self._elf.symbols[symbol]) + (addend or stored)
            data[offset : offset + width] = (value % (1 << 8 * width)).to_bytes(width, "little")
        return Source(bytes(data), table.name)

    def _units(self) -> Iterator[tuple[int, bytes]]:
        offset = 0
        while length := int.from_bytes(self._table.peek(offset, 4), "little"):
            yield offset, self._table.read(offset, 4 + length, "a line table")
            offset += 4 + length

    @cached_property
    def _sequences(self) -> list[_Sequence]:
        sequences = []
        for offset, unit in self._units():
            length_at = 8 if unit[4] >= 5 else 6
            program = length_at + 4 + int.from_bytes(unit[length_at : length_at + 4], "little")
            shift = offset + program - len(_END_SEQUENCE)
            matches = list(_SEQUENCE_START.finditer(_END_SEQUENCE + unit[program:]))
            starts = [match.start(1) + shift for match in matches]
            for match, start, end in zip(matches, starts, [*starts[1:], offset + len(unit)], strict=False):
                sequences.append(_Sequence(int.from_bytes(match[2], "little"), offset, start, end))
        return sorted(sequences)

    def _rows_around(self, address: int) -> dict[int, SourceLine]:
        number = bisect_right(self._sequences, address, key=lambda sequence: sequence.address)
        if not number:
            return {}
        sequence = self._sequences[number - 1]
        if sequence not in self._rows:
            try:
                self._rows[sequence] = self._decode(sequence)
            except Exception as error:  # pyelftools raises whatever a damaged table happens to cause.
                raise self._table.error(f"its line table is corrupt: {error}") from error
        return self._rows[sequence]

    def _decode(self, sequence: _Sequence) -> dict[int, SourceLine]:
        from elftools.dwarf.lineprogram import LineProgram
        from elftools.dwarf.structs import DWARFStructs

        start, end = sequence.start - sequence.unit, sequence.end - sequence.unit
        stream = BytesIO(self._table.read(sequence.unit, end))
        structs = DWARFStructs(little_endian=True, dwarf_format=32, address_size=8)
        header = structs.Dwarf_lineprog_header.parse_stream(stream)
        program = LineProgram(header, stream, structs, start, min(end, start + LONGEST_SEQUENCE))
        states = [entry.state for entry in program.get_entries() if entry.state]
        states = [state for state in states if state.line > 0 and not state.end_sequence]
        paths = {number: self._path(header, number) for number in {state.file for state in states}}
        # The first row for an address is the function's own; later ones are of code inlined into it.
        return {state.address: SourceLine(paths[state.file], state.line) for state in reversed(states)}

    def _path(self, header: Any, number: int) -> str:
        if header.version < 5:
            file = header.file_entry[number - 1]
            folders = [header.include_directory[file.dir_index - 1]] if file.dir_index else []
            parts = [text(part) for part in (*folders, file.name)]
        else:
            file = header.file_names[number]
            entries = (header.directories[0], header.directories[file.DW_LNCT_directory_index], file)
            parts = [self._string(entry.DW_LNCT_path) for entry in entries]
            parts = parts if file.DW_LNCT_directory_index else parts[1:]
        return posixpath.normpath(posixpath.join(*parts))

    def _string(self, value: int | bytes) -> str:
        if isinstance(value, bytes):
            return text(value)
        return elf.string_at(self._section(".debug_line_str"), value)
