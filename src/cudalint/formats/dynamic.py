"""What the loader reads in an ELF file: dependencies, search paths, symbols, versions and relocations."""

import struct
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import compress
from math import sumprod
from typing import NamedTuple

from cudalint.formats import elf
from cudalint.formats.elf import Elf, Symbol, words
from cudalint.support import limits

_DT_NEEDED, _DT_SONAME, _DT_RPATH, _DT_SYMBOLIC, _DT_RUNPATH, _DT_FLAGS = 1, 14, 15, 16, 29, 30
_DT_RELA, _DT_RELACOUNT, _DT_FLAGS_1 = 7, 0x6FFFFFF9, 0x6FFFFFFB
_DT_INIT_ARRAY, _DT_INIT_ARRAYSZ, _DT_RELR, _DT_FILTER = 25, 27, 36, 0x7FFFFFFF
_DF_SYMBOLIC, _DF_1_NODEFLIB, _DF_1_PIE = 0x2, 0x800, 0x8000000
_SHT_GNU_HASH, _SHT_VERDEF, _SHT_VERNEED, _SHT_VERSYM = 0x6FFFFFF6, 0x6FFFFFFD, 0x6FFFFFFE, 0x6FFFFFFF
_HIDDEN_VERSION = 0x8000
_NAMES_FOR_A_LOOKUP = 10  # Looking one name up takes about as long as decoding this many.
_HASHED_AT_ONCE = 256
_POWERS = [pow(33, exponent, 1 << 32) for exponent in range(_HASHED_AT_ONCE, -1, -1)]
_MOST_VERSIONS = 0x8000
_RELA_BYTES = 24
_LOWEST_BIT, _ENDLESS_CHAIN = b"\0\1" * 128, bytes(256)
_SET_LOWEST_BIT = bytes(byte | 1 for byte in range(256))

_VERDEF = struct.Struct("<HHHHIII")
_VERNEED = struct.Struct("<HHIII")
_VERNAUX = struct.Struct("<IHHII")
_HASH_HEADER = struct.Struct("<IIII")
_WORD = struct.Struct("<I")

_JUMP_SLOT = {elf.EM_X86_64: 7, elf.EM_AARCH64: 1026}
_COPY = {elf.EM_X86_64: 5, elf.EM_AARCH64: 1024}


class Version(NamedTuple):
    """A symbol's version. Number 1 stands for none; 2 is the oldest that its file defines."""

    number: int = 1
    name: str = ""
    hidden: bool = False
    library: str = ""
    """For a reference, the file that defined the version at link time."""


_NO_VERSION = Version()


@lru_cache(maxsize=1 << 16)
def gnu_hash(name: str) -> int:
    """`value = value * 33 + byte` for each byte, a piece at a time: a file without a hash table needs millions."""
    value, data = 5381, name.encode(errors="surrogateescape")
    for start in range(0, len(data), _HASHED_AT_ONCE):
        piece = data[start : start + _HASHED_AT_ONCE]
        value = (value * _POWERS[-len(piece) - 1] + int(sumprod(piece, _POWERS[-len(piece) :]))) & 0xFFFFFFFF
    return value


class Dynamic:
    def __init__(self, file: Elf) -> None:
        self._elf = file
        self._lookups = 0
        self._found: dict[str, list[tuple[int, Symbol]]] = {}
        section = file.section_of_type(elf.SHT_DYNAMIC)
        entries = words("Q", file.contents(section).peek(0, 1 << 20))
        tags = entries[0::2]
        self._entries = list(zip(tags[: tags.index(0) if 0 in tags else None], entries[1::2], strict=False))
        self._tags = dict(self._entries)
        self._names_section = section.link if section else 0

    def _texts(self, wanted: int) -> list[str]:
        return [self._elf.string(self._names_section, value) for tag, value in self._entries if tag == wanted]

    def _folders(self, tag: int) -> list[str]:
        """An empty entry stands for the working folder, but an empty path for none."""
        path = self._texts(tag)[-1]
        return path.split(":") if path else []

    @cached_property
    def needed(self) -> list[str]:
        names = self._texts(_DT_NEEDED) + self._texts(_DT_FILTER)  # A filter takes its symbols from those it names.
        if (searches := len(names) * len(self.search_path)) > limits.SEARCHES:
            raise self._elf.source.error(
                f"its dependencies take {searches} searches, over the limit of {limits.SEARCHES}"
            )
        return names

    @cached_property
    def soname(self) -> str | None:
        return next(iter(self._texts(_DT_SONAME)), None)

    @cached_property
    def runpath(self) -> list[str] | None:
        return self._folders(_DT_RUNPATH) if _DT_RUNPATH in self._tags else None

    @cached_property
    def rpath(self) -> list[str]:
        """Empty beside a RUNPATH, which makes the loader ignore it."""
        return self._folders(_DT_RPATH) if _DT_RPATH in self._tags and self.runpath is None else []

    @property
    def search_path(self) -> list[str]:
        return self.runpath or self.rpath

    @property
    def symbolic(self) -> bool:
        return _DT_SYMBOLIC in self._tags or bool(self._tags.get(_DT_FLAGS, 0) & _DF_SYMBOLIC)

    @property
    def no_default_paths(self) -> bool:
        return bool(self._tags.get(_DT_FLAGS_1, 0) & _DF_1_NODEFLIB)

    @property
    def constructor_table(self) -> tuple[int, int]:
        """Its address and size."""
        return self._tags.get(_DT_INIT_ARRAY, 0), self._tags.get(_DT_INIT_ARRAYSZ, 0)

    @property
    def has_packed_relocations(self) -> bool:
        """Whether some pointers have their value only in place (RELR)."""
        return _DT_RELR in self._tags

    @property
    def pie(self) -> bool:
        return bool(self._tags.get(_DT_FLAGS_1, 0) & _DF_1_PIE)

    @cached_property
    def symbols(self) -> elf.SymbolTable:
        return elf.SymbolTable(self._elf, self._elf.section_of_type(elf.SHT_DYNSYM))

    @cached_property
    def _hash_table(self) -> tuple[int, array[int], array[int]] | None:
        """The number of the first hashed symbol, the buckets, and the chains."""
        section = self._elf.section_of_type(_SHT_GNU_HASH)
        if section is None:
            return None
        buckets, first, filter_words, _ = self._elf.contents(section).unpack(_HASH_HEADER, 0, "the hash table")
        table = words("I", self._elf.data(section))[4 + 2 * filter_words :]
        # A table whose chains do not end would make each lookup read it all.
        endless = _ENDLESS_CHAIN in table[buckets:].tobytes()[::4].translate(_LOWEST_BIT)
        return (first, table[:buckets], table[buckets:]) if 0 < buckets <= len(table) and not endless else None

    @cached_property
    def _numbers_by_name(self) -> dict[str, list[int]]:
        numbers: dict[str, list[int]] = {}
        for number, symbol in self.symbols.named.items():
            numbers.setdefault(symbol.name, []).append(number)
        return numbers

    @cached_property
    def hashes(self) -> tuple[Sequence[int], Sequence[int]]:
        """The numbers of the symbols that `find` can give, and their GNU hashes with the lowest bit set."""
        if self._hash_table is None:
            named = self.symbols.named
            return list(named), [gnu_hash(symbol.name) | 1 for symbol in named.values()]
        first, _, chains = self._hash_table
        raw = bytearray(chains)
        raw[::4] = raw[::4].translate(_SET_LOWEST_BIT)
        return range(first, first + len(chains)), words("I", bytes(raw))

    @cached_property
    def hash_set(self) -> frozenset[int]:
        return frozenset(self.hashes[1])

    def find(self, name: str) -> list[tuple[int, Symbol]]:
        """The entries that the loader would consider for a name: one for each of its versions."""
        if name not in self._found:
            self._found[name] = self._look_up(name)
        return self._found[name]

    def _look_up(self, name: str) -> list[tuple[int, Symbol]]:
        if self._hash_table is None:
            return [(number, self.symbols[number]) for number in self._numbers_by_name.get(name, ())]
        first, buckets, chains = self._hash_table
        wanted = gnu_hash(name)
        start = buckets[wanted % len(buckets)] - first
        found = []
        for link in range(start if start >= 0 else len(chains), len(chains)):
            if chains[link] | 1 == wanted | 1 and (symbol := self.symbols[first + link]).name == name:
                found.append((first + link, symbol))
            if chains[link] & 1:
                break
        return found

    def numbers_of(self, name: str) -> list[int]:
        """The symbols by which the file may refer to a name: its own definitions, or else its import."""
        return [number for number, _ in self.find(name)] or ([self.imports[name]] if name in self.imports else [])

    def exported(self, name: str) -> Symbol | None:
        return next((symbol for _, symbol in self.find(name) if symbol.defined and symbol.visible), None)

    def not_exported(self, names: set[str]) -> set[str]:
        """Looks each one up, until the lookups so far have cost as much as decoding the whole table."""
        self._lookups += len(names.difference(self._found))
        if self._lookups * _NAMES_FOR_A_LOOKUP < self.symbols.count:
            return {name for name in names if not self.exported(name)}
        return names - self.export_names

    @cached_property
    def imports(self) -> dict[str, int]:
        """The undefined symbols' numbers, by name."""
        names = self.symbols.names(elf.positions(self.symbols.section_numbers, elf.SHN_UNDEF))
        return dict(zip(names.values(), names, strict=True))

    @cached_property
    def export_names(self) -> set[str]:
        return set(self.symbols.names(compress(range(self.symbols.count), self.symbols.section_numbers)).values())

    @cached_property
    def _version_numbers(self) -> array[int]:
        return words("H", self._elf.data(self._elf.section_of_type(_SHT_VERSYM)))

    @cached_property
    def defined_versions(self) -> dict[int, Version]:
        versions = {}
        for section in self._elf.sections_of_type(_SHT_VERDEF)[:1]:
            table, offset = self._elf.contents(section), 0
            for _ in range(min(section.info, _MOST_VERSIONS)):
                _, _, number, _, _, first_name, step = table.unpack(_VERDEF, offset, "a version")
                name = self._elf.string(section.link, *table.unpack(_WORD, offset + first_name, "a version"))
                if number > 1:  # Number 1 holds the file's own name.
                    versions[number] = Version(number, name)
                offset += step
        return versions

    @cached_property
    def needed_versions(self) -> dict[int, Version]:
        versions = {}
        budget = _MOST_VERSIONS
        for section in self._elf.sections_of_type(_SHT_VERNEED)[:1]:
            table, offset = self._elf.contents(section), 0
            for _ in range(min(section.info, _MOST_VERSIONS)):
                _, count, library, at, step = table.unpack(_VERNEED, offset, "a version")
                for _ in range(min(count, budget)):
                    _, _, number, name, next_at = table.unpack(_VERNAUX, offset + at, "a version")
                    names = self._elf.string(section.link, name), self._elf.string(section.link, library)
                    versions[number] = Version(number, names[0], False, names[1])
                    at += next_at
                    budget -= 1
                offset += step
        return versions

    def version(self, symbol_number: int) -> Version:
        if symbol_number >= len(self._version_numbers):
            return _NO_VERSION
        entry = self._version_numbers[symbol_number]
        number = entry & ~_HIDDEN_VERSION
        version = self.defined_versions.get(number) or self.needed_versions.get(number) or _NO_VERSION
        return version._replace(hidden=True) if entry & _HIDDEN_VERSION else version

    def library_of_import(self, name: str) -> str:
        """The file that defined an imported symbol at link time, if the symbol has a version."""
        return self.version(self.imports[name]).library

    @cached_property
    def _tables(self) -> list[tuple[elf.Section, int]]:
        """The loader's relocation tables, and how many entries without a symbol each begins with."""
        return [
            (table, self._tags.get(_DT_RELACOUNT, 0) if table.address == self._tags.get(_DT_RELA) else 0)
            for table in self._elf.sections_of_type(elf.SHT_RELA)
            if table.flags & elf.SHF_ALLOC
        ][:4]

    @cached_property
    def _symbol_relocations(self) -> tuple[array[int], array[int], array[int]]:
        """Their addresses, types and symbol numbers."""
        data = b"".join(
            self._elf.contents(table).peek(
                skip * _RELA_BYTES, table.size - table.size % _RELA_BYTES - skip * _RELA_BYTES
            )
            for table, skip in self._tables
            if (skip + 1) * _RELA_BYTES <= table.size
        )
        halves = words("I", data)
        return words("Q", data)[0::3], halves[2::6], halves[3::6]

    @cached_property
    def got_entries(self) -> dict[int, int]:
        """The words that the loader fills in by looking up a symbol: its number, by the word's address.

        A file's use of its own symbol can be interposed only if it goes through one of these.
        """
        addresses, _, symbols = self._symbol_relocations
        got_entries = dict(compress(zip(addresses, symbols, strict=False), symbols))
        for address in self.copies:
            got_entries.pop(address, None)
        return got_entries

    @cached_property
    def copies(self) -> dict[int, int]:
        """The same for the library variables of which an executable gets a copy of its own."""
        addresses, types, symbols = self._symbol_relocations
        copy = _COPY.get(self._elf.header.machine, 0)
        return {addresses[index]: symbols[index] for index in elf.positions(types, copy)} if copy else {}

    @cached_property
    def jump_slots(self) -> frozenset[int]:
        """The GOT entries that only the PLT uses."""
        addresses, types, _ = self._symbol_relocations
        return frozenset(compress(addresses, map(_JUMP_SLOT.get(self._elf.header.machine, 0).__eq__, types)))

    @cached_property
    def got_entries_by_symbol(self) -> dict[int, list[int]]:
        addresses: dict[int, list[int]] = {}
        for address, symbol in self.got_entries.items():
            addresses.setdefault(symbol, []).append(address)
        return addresses

    @cached_property
    def addends(self) -> tuple[array[int], array[int]]:
        """The relocations' addresses, in order, and what each adds. For a pointer into the file, that is its value."""
        fields = array("Q")
        for table, _ in self._tables:
            fields += words("Q", self._elf.data(table))[: table.size // _RELA_BYTES * 3]
        addresses, addends = (array("Q", compress(fields[column::3], fields[2::3])) for column in (0, 2))
        order = sorted(range(len(addresses)), key=addresses.__getitem__)
        return array("Q", map(addresses.__getitem__, order)), array("Q", map(addends.__getitem__, order))

    def addend_at(self, address: int) -> int:
        addresses, addends = self.addends
        index = bisect_left(addresses, address)
        return addends[index] if index < len(addresses) and addresses[index] == address else 0
