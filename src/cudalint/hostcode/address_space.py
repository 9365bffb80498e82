"""A host file as it will lie in memory: what is at an address, and where its functions start."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from operator import mul

from cudalint.formats import elf
from cudalint.formats.dynamic import Dynamic
from cudalint.hostcode.values import MASKS, Origin, Relative, Value
from cudalint.support import limits

_UNWIND_INDEX = b"\x01\x1b\x03\x3b"  # Version 1, holding 4-byte distances from the index itself.
_SHF_LARGE = 0x10000000
_LONGEST_FUNCTION = 64 * limits.MIB
_USUAL_NAME = 4096


class AddressSpace:
    fixed = False
    """Whether it is not position-independent, so that its code may hold addresses as constants."""

    def __init__(self, file: elf.Elf, sections: Sequence[elf.Section]) -> None:
        self.elf = file
        mapped = [s for s in sections if s.flags & elf.SHF_ALLOC and not s.flags & elf.SHF_TLS and s.size]
        self.sections = sorted(mapped, key=lambda section: section.address)
        self._section_starts = [section.address for section in self.sections]

    @property
    def symbols(self) -> elf.SymbolTable:
        """Those by which its code may name what lies outside."""
        raise NotImplementedError

    @property
    def got_entries(self) -> Mapping[int, int]:
        """The number of the symbol that each word is filled in with, by the word's address."""
        raise NotImplementedError

    @cached_property
    def imports(self) -> Mapping[str, int]:
        """The undefined symbols' numbers, by name."""
        return {symbol.name: number for number, symbol in self.symbols.undefined.items()}

    def symbols_at(self, address: int) -> Sequence[int]:
        """The numbers of those of `symbols` that are defined there."""
        addresses, numbers = self._symbols_by_address
        return numbers[bisect_left(addresses, address) : bisect_right(addresses, address)] if address else ()

    @cached_property
    def _symbols_by_address(self) -> tuple[Sequence[int], Sequence[int]]:
        """Arrays, as a library may have half a million."""
        addresses = self._own_addresses()
        numbers = array("I", sorted(range(len(addresses)), key=addresses.__getitem__))
        return array("Q", map(addresses.__getitem__, numbers)), numbers

    def _own_addresses(self) -> Sequence[int]:
        return [self.own_address(number) & MASKS[8] for number in range(self.symbols.count)]

    @property
    def constructors(self) -> list[int]:
        """In the order in which they run."""
        raise NotImplementedError

    @property
    def _starts(self) -> tuple[int, Sequence[int]]:
        """A base address, and the sorted distances from it at which functions start."""
        raise NotImplementedError

    def got_entries_of(self, symbol: Value) -> Sequence[int]:
        raise NotImplementedError

    def pointer(self, address: int) -> int:
        return int.from_bytes(self.read(address, 8), "little")

    def is_got(self, address: int) -> bool:
        raise NotImplementedError

    def is_jump_slot(self, got_entry: int) -> bool:
        """Whether only the PLT uses it."""
        return False

    def own_address(self, symbol: int) -> int:
        """Where this file's own definition lies, or 0."""
        raise NotImplementedError

    def section_at(self, address: int) -> elf.Section | None:
        index = bisect_right(self._section_starts, address) - 1
        inside = index >= 0 and address - self._section_starts[index] < self.sections[index].size
        return self.sections[index] if inside else None

    def place_of(self, address: int) -> tuple[int, int]:
        """As a symbol would give it: a section's number, if that matters, and a value."""
        return 0, address

    def read(self, address: int, size: int) -> bytes:
        """Up to `size` bytes, as far as their section goes."""
        section = self.section_at(address)
        return self.elf.contents(section).peek(address - section.address, size) if section else b""

    def string(self, address: int) -> str | None:
        """The text at an address, if the program cannot change it."""
        if not self.is_constant(address):
            return None
        for size in (_USUAL_NAME, limits.NAME_BYTES):
            text, ended, _ = self.read(address, size).partition(b"\0")
            if ended:
                return text.decode("utf-8", "surrogateescape")
        return None

    def is_code(self, address: int) -> bool:
        section = self.section_at(address)
        return section is not None and bool(section.flags & elf.SHF_EXECINSTR) and section not in self.plt_sections

    def is_constant(self, address: int) -> bool:
        section = self.section_at(address)
        return section is not None and not section.flags & (elf.SHF_WRITE | elf.SHF_EXECINSTR)

    def is_table(self, address: int) -> bool:
        """Whether a table of pointers may lie there."""
        section = self.section_at(address)
        return section is not None and bool(section.flags & elf.SHF_WRITE or (self.fixed and self.is_constant(address)))

    def contents(self, address: int, size: int) -> Value | None:
        """What a load gives, if that is the same throughout the program's run."""
        if self.is_constant(address):
            return int.from_bytes(self.read(address, size), "little")
        return self.initial_pointer(address) if size == 8 and self.is_got(address) else None

    def initial_pointer(self, address: int) -> Value:
        symbol = self.got_entries.get(address)
        return self.pointer(address) if symbol is None else Relative(Origin("symbol", symbol))

    @cached_property
    def plt_sections(self) -> list[elf.Section]:
        return []

    @cached_property
    def pointers_in_data(self) -> set[int]:
        """Every function that its data might point to: from virtual tables, callbacks and constructor lists."""
        return set()

    def function_at(self, address: int) -> int:
        """The start of the function that holds the address."""
        base, starts = self._starts
        index = bisect_right(starts, address - base) - 1
        return base + starts[index] if index >= 0 else address

    def is_function(self, address: int) -> bool:
        return self.function_at(address) == address and self.is_code(address)

    def size_of(self, function: int) -> int:
        base, starts = self._starts
        index = bisect_right(starts, function - base)
        if index < len(starts):
            return min(base + starts[index] - function, _LONGEST_FUNCTION)
        section = self.section_at(function)
        return min(section.address + section.size - function, _LONGEST_FUNCTION) if section else 0

    def functions_between(self, start: int, end: int) -> Iterator[int]:
        base, starts = self._starts
        return (
            base + at for at in starts[bisect_right(starts, start - base - 1) : bisect_right(starts, end - base - 1)]
        )


class LinkedSpace(AddressSpace):
    """Of an executable or a shared library. The unwinder's index gives every function's start, and survives `strip`."""

    def __init__(self, file: elf.Elf, dynamic: Dynamic) -> None:
        super().__init__(file, file.sections)
        self._dynamic = dynamic
        self.fixed = file.header.type == elf.ET_EXEC

    @property
    def symbols(self) -> elf.SymbolTable:
        return self._dynamic.symbols

    @property
    def got_entries(self) -> Mapping[int, int]:
        return self._dynamic.got_entries

    @cached_property
    def imports(self) -> Mapping[str, int]:
        return self._dynamic.imports

    def got_entries_of(self, symbol: Value) -> Sequence[int]:
        return self._dynamic.got_entries_by_symbol.get(symbol, ()) if isinstance(symbol, int) else ()

    def own_address(self, symbol: int) -> int:
        symbols = self.symbols
        return symbols.values[symbol] if symbol < symbols.count and symbols.section_numbers[symbol] else 0

    def is_jump_slot(self, got_entry: int) -> bool:
        return got_entry in self._dynamic.jump_slots

    def _own_addresses(self) -> Sequence[int]:
        return array("Q", map(mul, self.symbols.values, map(bool, self.symbols.section_numbers), strict=True))

    def pointer(self, address: int) -> int:
        """GNU ld stores a pointer's value in place, lld only in its relocation, and RELR only in place."""
        return super().pointer(address) or self._dynamic.addend_at(address)

    @cached_property
    def _got_sections(self) -> list[elf.Section]:
        return self.elf.sections_named(".got") + self.elf.sections_named(".got.plt")

    def is_got(self, address: int) -> bool:
        return self.section_at(address) in self._got_sections

    @cached_property
    def plt_sections(self) -> list[elf.Section]:
        return [section for name, section in self.elf.by_name.items() if name.startswith((".plt", ".iplt"))]

    @cached_property
    def constructors(self) -> list[int]:
        start, size = self._dynamic.constructor_table
        if not size and (table := self.elf.by_name.get(".init_array")):  # Linked with -static.
            start, size = table.address, table.size
        stored = elf.words("Q", self.read(start, size))
        return [value or self._dynamic.addend_at(start + 8 * index) for index, value in enumerate(stored)]

    @cached_property
    def _indexed_starts(self) -> tuple[int, Sequence[int]]:
        section = self.elf.by_name.get(".eh_frame_hdr")
        index = self.elf.data(section)
        return (
            (section.address, elf.words("i", index)[3::2]) if section and index.startswith(_UNWIND_INDEX) else (0, [])
        )

    @cached_property
    def has_unwind_tables(self) -> bool:
        """The C library's own constructor has no entry. Any other was compiled without unwind tables."""
        base, starts = self._indexed_starts
        constructors = set(self.constructors)
        listed = (starts[bisect_right(starts, at - base) - 1] == at - base for at in constructors if starts)
        return bool(starts) and sum(listed) >= len(constructors) - 1

    @cached_property
    def _starts(self) -> tuple[int, Sequence[int]]:
        if self.has_unwind_tables:
            return self._indexed_starts
        base, starts = self._indexed_starts
        known = {
            *self.constructors,
            *(base + start for start in starts),
            *self.elf.symbols.values,
            *self.symbols.values,
        }
        return 0, sorted(filter(self.is_code, known))

    @property
    def knows_its_functions(self) -> bool:
        return self.has_unwind_tables or self.elf.symbols.count > 0

    @property
    def span(self) -> int:
        """The greatest distance that a 32-bit relocation may have to cover, from its code to its data."""
        near = [s for s in self.sections if s.flags & (elf.SHF_WRITE | elf.SHF_EXECINSTR) and not s.flags & _SHF_LARGE]
        return near[-1].address + near[-1].size - near[0].address if near else 0

    @cached_property
    def pointers_in_data(self) -> set[int]:
        values = set(filter(self._code_range.__contains__, self._dynamic.addends[1]))
        tables = [self.elf.by_name.get(name) for name in (".got", ".got.plt", ".dynamic")]
        for section in self.sections:
            if self.fixed:
                in_place = section.flags & elf.SHF_WRITE or self.elf.name_of(section) == ".rodata"
            else:
                in_place = section.flags & elf.SHF_WRITE and self._dynamic.has_packed_relocations
            contents = self.elf.contents(section if in_place and section not in tables else None)
            for start in range(0, contents.size, limits.MIB):
                values.update(filter(self._code_range.__contains__, elf.words("Q", contents.peek(start, limits.MIB))))
        return values

    @cached_property
    def _code_range(self) -> range:
        code = [section for section in self.sections if section.flags & elf.SHF_EXECINSTR]
        return range(code[0].address, code[-1].address + code[-1].size) if code else range(0)
