"""Section, symbol and relocation tables of 64-bit little-endian ELF files: host files and cubins alike."""

import struct
from array import array
from collections.abc import Iterable
from functools import cache, cached_property
from itertools import compress
from operator import add
from typing import NamedTuple

from cudalint.formats.scanning import occurrences
from cudalint.formats.source import Source, text
from cudalint.support import limits

ET_REL, ET_EXEC, ET_DYN, ET_CORE = 1, 2, 3, 4
EM_PPC64, EM_X86_64, EM_AARCH64, EM_CUDA = 21, 62, 183, 190
HOSTS = {EM_X86_64: "x86_64", EM_AARCH64: "aarch64", EM_PPC64: "ppc64le"}
"""The processors that CUDA runs on."""

SHT_PROGBITS, SHT_SYMTAB, SHT_RELA, SHT_DYNAMIC, SHT_NOTE, SHT_NOBITS, SHT_REL = 1, 2, 4, 6, 7, 8, 9
SHT_STRTAB, SHT_DYNSYM, SHT_INIT_ARRAY, SHT_SYMTAB_SHNDX = 3, 11, 14, 18
SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR, SHF_GROUP, SHF_TLS = 1, 2, 4, 0x200, 0x400
SHN_UNDEF, SHN_XINDEX = 0, 0xFFFF

STB_LOCAL, STB_GLOBAL, STB_WEAK = 0, 1, 2
STT_OBJECT, STT_FUNC, STT_SECTION = 1, 2, 3
STV_DEFAULT, STV_PROTECTED = 0, 3

_HEADER = struct.Struct("<4sBBBBB7xHHIQQQIHHHHHH")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_LARGEST_KEPT_STRINGS = 16 * limits.MIB
_BYTES_PER_READ = 4096  # Reading one name by itself takes as long as reading this much of its table.
_RELA = struct.Struct("<QIIq")
_REL = struct.Struct("<QII")
HEADER_BYTES, SYMBOL_BYTES = _HEADER.size, _SYMBOL.size


class Section(NamedTuple):
    name_offset: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class Symbol(NamedTuple):
    name: str
    kind: int
    binding: int
    other: int
    section: int
    value: int
    size: int

    @property
    def defined(self) -> bool:
        return self.section != SHN_UNDEF

    @property
    def visibility(self) -> int:
        return self.other & 3

    @property
    def visible(self) -> bool:
        """Whether another module could bind to it."""
        return self.binding != STB_LOCAL and self.other & 3 in (STV_DEFAULT, STV_PROTECTED)


class Relocation(NamedTuple):
    offset: int
    type: int
    symbol: int
    addend: int = 0


def words(typecode: str, data: bytes) -> array[int]:
    """`data` as an array of integers, without any incomplete last one."""
    result = array(typecode)
    result.frombytes(memoryview(data)[: len(data) - len(data) % result.itemsize])
    return result


def string_at(source: Source, offset: int) -> str:
    for size in (256, 4096, limits.NAME_BYTES):
        name, ended, _ = source.peek(offset, size).partition(b"\0")
        if ended:
            return text(name)
    raise source.error(f"corrupt: the name at {offset} does not end inside its string table")


class Strings:
    """A string table."""

    def __init__(self, data: bytes, source: Source) -> None:
        self.data = data
        self._source = source

    def __getitem__(self, offset: int) -> str:
        end = self.data.find(0, offset, offset + limits.NAME_BYTES)
        if end < 0:
            raise self._source.error(f"corrupt: the name at {offset} does not end inside its string table")
        return text(self.data[offset:end])

    def many(self, offsets: Iterable[int]) -> list[str]:
        """Names may overlap, so a small table could make its users hold gigabytes of them."""
        data, names = self.data, []
        budget = 16 * len(data) + 16 * limits.MIB
        for offset in offsets:
            end = data.find(0, offset)
            budget -= end - offset
            if end < 0 or budget < 0:
                raise self._source.error("corrupt: its names do not fit the table that holds them")
            names.append(data[offset:end].decode("utf-8", "backslashreplace"))
        return names


class StringsInFile:
    """A string table that is too large to keep: TensorFlow's take 260 MiB."""

    def __init__(self, table: Source) -> None:
        self._table = table

    def __getitem__(self, offset: int) -> str:
        return string_at(self._table, offset)

    def many(self, offsets: Iterable[int]) -> list[str]:
        offsets = list(offsets)
        if len(offsets) * _BYTES_PER_READ < self._table.size:
            names, budget = [], self._table.size
            for offset in offsets:
                names.append(self[offset])
                if (budget := budget - len(names[-1])) < 0:  # They overlap, which the whole table is on guard against.
                    break
            else:
                return names
        return Strings(self._table.whole("a section"), self._table).many(offsets)


class SymbolTable:
    """Decodes only the symbols that are asked for: real tables hold a hundred thousand."""

    def __init__(self, elf: Elf, section: Section | None) -> None:
        # It keeps no reference to `elf`: in a cycle, an unpacked image would wait for the garbage collector.
        self._source = elf.source
        elf.require_few(section.size // _SYMBOL.size if section else 0, "symbols")
        self._data = elf.data(section)
        self.count = len(self._data) // _SYMBOL.size
        self._data = self._data[: self.count * _SYMBOL.size]
        self._name_table = elf.contents(elf[section.link] if section else None)
        self._long_numbers_table = elf.contents(elf.section_of_type(SHT_SYMTAB_SHNDX))

    @cached_property
    def _names(self) -> Strings | StringsInFile:
        if self._name_table.size > _LARGEST_KEPT_STRINGS:
            return StringsInFile(self._name_table)
        return Strings(self._name_table.whole("a section"), self._source)

    @cached_property
    def _long_section_numbers(self) -> array[int]:
        return words("I", self._long_numbers_table.whole("a section"))

    def __getitem__(self, number: int) -> Symbol:
        if number >= self.count:
            raise self._source.error(f"corrupt: symbol {number} is used, but there are {self.count}")
        return self._symbol(number, self._names[self._name_offsets[number]])

    def _symbol(self, number: int, name: str) -> Symbol:
        _, info, other, section, value, size = _SYMBOL.unpack_from(self._data, number * _SYMBOL.size)
        if section == SHN_XINDEX and number < len(self._long_section_numbers):
            section = self._long_section_numbers[number]
        return Symbol(name, info & 15, info >> 4, other, section, value, size)

    def place(self, number: int) -> tuple[int, int]:
        """A symbol's section and value, without the cost of its name."""
        if number >= self.count:
            raise self._source.error(f"corrupt: symbol {number} is used, but there are {self.count}")
        symbol = self._symbol(number, "")
        return symbol.section, symbol.value

    def section_of(self, number: int) -> int:
        section = self.section_numbers[number]
        return self.place(number)[0] if section == SHN_XINDEX else section

    def numbers_of_kind(self, kind: int) -> list[int]:
        return list(compress(range(self.count), self.infos.translate(_is_of_kind(kind))))

    def names(self, numbers: Iterable[int]) -> dict[int, str]:
        """Much quicker than `pick`, where the names are enough."""
        numbers = [number for number in numbers if 0 < number < self.count]
        found = self._names.many(map(self._name_offsets.__getitem__, numbers)) if numbers else []
        return dict(zip(numbers, found, strict=True))

    def pick(self, numbers: Iterable[int]) -> dict[int, Symbol]:
        return {number: self._symbol(number, name) for number, name in self.names(numbers).items()}

    @cached_property
    def _name_offsets(self) -> array[int]:
        return words("I", self._data)[::6]

    @cached_property
    def infos(self) -> bytes:
        """Each symbol's binding and kind, a byte each, for filtering before decoding."""
        return self._data[4 :: _SYMBOL.size]

    @cached_property
    def others(self) -> bytes:
        return self._data[5 :: _SYMBOL.size]

    @cached_property
    def section_numbers(self) -> array[int]:
        return words("H", self._data)[3::12]

    @cached_property
    def values(self) -> array[int]:
        return words("Q", self._data)[1::3]

    @cached_property
    def sizes(self) -> array[int]:
        return words("Q", self._data)[2::3]

    @cached_property
    def undefined(self) -> dict[int, Symbol]:
        return self.pick(positions(self.section_numbers, SHN_UNDEF))

    @cached_property
    def named(self) -> dict[int, Symbol]:
        """Every symbol but those that stand for a section."""
        return self.pick(number for number, info in enumerate(self.infos) if info & 15 != STT_SECTION)

    def at(self, value: int) -> list[Symbol]:
        return [symbol for symbol in self.pick(positions(self.values, value)).values() if symbol.defined]


@cache
def _is_of_kind(kind: int) -> bytes:
    return bytes(info & 15 == kind for info in range(256))


def positions(values: array[int], wanted: int) -> list[int]:
    """Searching the bytes is far quicker than `array.index`, which makes an object of each value."""
    size = values.itemsize
    found = occurrences(values.tobytes(), wanted.to_bytes(size, "little")) if 0 <= wanted < 256**size else ()
    return [at // size for at in found if not at % size]


def is_supported(head: bytes) -> bool:
    return head.startswith(b"\x7fELF\x02\x01")


class Header(NamedTuple):
    magic: bytes
    word_size: int
    byte_order: int
    format_version: int
    os_abi: int
    abi_version: int
    type: int
    machine: int
    version: int
    entry: int
    segments_offset: int
    sections_offset: int
    flags: int
    header_size: int
    segment_size: int
    segment_count: int
    section_size: int
    section_count: int
    section_names: int


def read_header(source: Source) -> Header:
    header = Header(*source.unpack(_HEADER, 0, "the ELF header"))
    if (header.magic, header.word_size, header.byte_order) != (b"\x7fELF", 2, 1):
        raise source.error("not a 64-bit little-endian ELF file")
    return header


class Elf:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.header = header = read_header(source)
        if not header.sections_offset:
            raise source.error("its section table was removed, so its device code cannot be found")
        if header.section_size != _SECTION.size:
            raise source.error(f"corrupt: section headers of {header.section_size} bytes")
        # Counts that do not fit the header are kept in the first section.
        first = Section(*source.unpack(_SECTION, header.sections_offset, "the section table"))
        count = header.section_count or first.size
        if count > limits.SECTIONS:
            raise source.error(f"{count} sections, over the limit of {limits.SECTIONS}")
        self.section_table = source.read(header.sections_offset, count * _SECTION.size, "the section table")
        self._names_section = first.link if header.section_names == SHN_XINDEX else header.section_names
        self._types = words("I", self.section_table)[1::16]
        self.section_count: int = count
        self._strings: dict[int, Strings] = {}
        self._name_bytes_left = limits.OVERLAP * source.size + limits.MIB

    def __getitem__(self, number: int) -> Section:
        if number >= self.section_count:
            raise self.source.error(f"corrupt: section {number} is used, but there are {self.section_count}")
        return Section._make(_SECTION.unpack_from(self.section_table, number * _SECTION.size))

    @cached_property
    def sections(self) -> list[Section]:
        return list(map(Section._make, _SECTION.iter_unpack(self.section_table)))

    @property
    def section_names(self) -> Strings:
        return self.strings(self._names_section)

    @cached_property
    def by_name(self) -> dict[str, Section]:
        names = self.section_names.many(section.name_offset for section in self.sections)
        return dict(zip(reversed(names), reversed(self.sections), strict=True))

    @cached_property
    def number_of(self) -> dict[Section, int]:
        return {section: number for number, section in reversed(list(enumerate(self.sections)))}

    def mentions(self, part: str) -> bool:
        """Whether any section's name may hold this. A quick no spares decoding a C++ object's thousands."""
        return part.encode() in self.section_names.data

    def sections_named(self, name: str) -> list[Section]:
        """An object file may have several of one name."""
        first = self.by_name.get(name) if self.mentions(name) else None
        return [section for section in self.sections if section.name_offset == first.name_offset] if first else []

    def require_complete(self) -> None:
        """Tools such as patchelf leave the section table in mid-file, where truncation does not reach it."""
        fields = words("Q", self.section_table)
        stored = list(map(SHT_NOBITS.__ne__, self._types))
        offsets, sizes = (list(compress(fields[column::8], stored)) for column in (3, 4))
        self.source.require(0, max(map(add, offsets, sizes, strict=True), default=0), "a section")
        self.require_apart(sum(sizes), "sections")
        header = self.header
        self.source.require(header.segments_offset, header.segment_count * header.segment_size, "the segment table")

    def require_apart(self, total_size: int, what: str) -> None:
        """Parts that overlap would have the same bytes read over and over."""
        if total_size > limits.OVERLAP * self.source.size:
            raise self.source.error(f"corrupt: its {what} overlap")

    def require_few(self, count: int, what: str) -> None:
        most = limits.DEVICE_ENTRIES if self.header.machine == EM_CUDA else limits.HOST_ENTRIES
        if count > most:
            raise self.source.error(f"{count} {what}, over the limit of {most}")

    def counted(self, name: str) -> str:
        """A name that will be kept. Many can lie in the same bytes."""
        self._name_bytes_left -= len(name)
        if self._name_bytes_left < 0:
            raise self.source.error("corrupt: its names overlap")
        return name

    def name_of(self, section: Section) -> str:
        return self.section_names[section.name_offset]

    @cached_property
    def section_infos(self) -> array[int]:
        """For many types of section, the number of the one that it is about."""
        return words("I", self.section_table)[11::16]

    def numbers_of_type(self, type: int) -> list[int]:
        return positions(self._types, type)

    def sections_of_type(self, type: int) -> list[Section]:
        return [self[number] for number in self.numbers_of_type(type)]

    def section_of_type(self, type: int) -> Section | None:
        return self[self._types.index(type)] if type in self._types else None

    def contents(self, section: Section | None) -> Source:
        if section is None or section.type == SHT_NOBITS:
            return Source(b"", self.source.name)
        return self.source.slice(section.offset, section.size, "a section")

    def data(self, section: Section | None) -> bytes:
        return self.contents(section).whole("a section")

    def strings(self, section_number: int) -> Strings:
        if section_number not in self._strings:
            self._strings[section_number] = Strings(self.data(self[section_number]), self.source)
        return self._strings[section_number]

    def string(self, section_number: int, offset: int) -> str:
        """One string, without reading the rest of a table that may hold megabytes."""
        return self.counted(string_at(self.contents(self[section_number]), offset))

    @cached_property
    def symbols(self) -> SymbolTable:
        return SymbolTable(self, self.section_of_type(SHT_SYMTAB))

    def symbol_in(self, table: Section, number: int) -> Symbol:
        """One symbol, without reading its table."""
        name, info, other, section, value, size = self.contents(table).unpack(
            _SYMBOL, number * _SYMBOL.size, "a symbol"
        )
        if section == SHN_XINDEX:
            return self.symbols[number]
        return Symbol(self.string(table.link, name), info & 15, info >> 4, other, section, value, size)

    def relocations(self, section: Section) -> list[Relocation]:
        layout = _RELA if section.type == SHT_RELA else _REL
        count = section.size // layout.size
        self.require_few(count, "relocations")
        data = self.contents(section).read(0, count * layout.size, "a relocation table") if count else b""
        return [Relocation(*fields) for fields in layout.iter_unpack(data)]

    @cached_property
    def _relocation_sections(self) -> dict[int, list[Section]]:
        tables: dict[int, list[Section]] = {}
        for table in self.sections_of_type(SHT_RELA) + self.sections_of_type(SHT_REL):
            tables.setdefault(table.info, []).append(table)
        self.require_apart(sum(table.size for found in tables.values() for table in found), "relocations")
        return tables

    def is_relocated(self, section_number: int) -> bool:
        return section_number in self._relocation_sections

    def relocations_for(self, section_number: int) -> list[Relocation]:
        """What the linker, or the driver, will patch in one section."""
        tables = self._relocation_sections.get(section_number, [])
        return sorted(relocation for table in tables[:2] for relocation in self.relocations(table))
