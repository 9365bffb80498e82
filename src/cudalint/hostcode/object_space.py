"""An object file, laid out and relocated in memory as a linker would, so that its code reads like any other."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from cudalint.formats import elf
from cudalint.hostcode.address_space import AddressSpace
from cudalint.hostcode.values import Value

_FIRST_ADDRESS = 1 << 24
_ALIGNMENT = 16

# What each type of relocation stores.
_ABSOLUTE_64 = (1, 257)
_X86_ABSOLUTE_32, _X86_DISTANCE, _X86_GOT_DISTANCE = (10, 11), (2, 4), (9, 41, 42)
_ARM_BRANCH, _ARM_PAGE, _ARM_GOT_PAGE, _ARM_GOT_OFFSET = (282, 283), 275, 311, 312
_ARM_OFFSET_SHIFTS = {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4, _ARM_GOT_OFFSET: 3}


class ObjectSpace(AddressSpace):
    """Each symbol gets a GOT entry. That entry's address also stands for a symbol that the object lacks."""

    fixed = True

    def __init__(self, file: elf.Elf) -> None:
        self.placed: list[elf.Section] = []
        """Its sections by number, each with the address that it is given."""
        address = _FIRST_ADDRESS
        for section in file.sections:
            self.placed.append(section._replace(address=address))
            if section.flags & elf.SHF_ALLOC:
                address = (address + section.size + _ALIGNMENT) & -_ALIGNMENT
        self._got = elf.Section(
            0, elf.SHT_NOBITS, elf.SHF_ALLOC | elf.SHF_WRITE, address, 0, 8 * file.symbols.count, 0, 0, 8, 8
        )
        super().__init__(file, [*self.placed, self._got])
        self._numbers = {section: number for number, section in enumerate(self.placed)}
        self._relocated: dict[elf.Section, bytes] = {}

    @property
    def symbols(self) -> elf.SymbolTable:
        return self.elf.symbols

    @cached_property
    def got_entries(self) -> Mapping[int, int]:
        return {self._got.address + 8 * number: number for number in self.symbols.undefined}

    def got_entries_of(self, symbol: Value) -> Sequence[int]:
        return [self._got.address + 8 * symbol] if isinstance(symbol, int) else []

    def place_of(self, address: int) -> tuple[int, int]:
        section = self.section_at(address)
        return (self._numbers.get(section, 0), address - section.address) if section else (0, address)

    def is_got(self, address: int) -> bool:
        return 0 <= address - self._got.address < self._got.size

    def pointer(self, address: int) -> int:
        return (
            self.own_address((address - self._got.address) // 8) if self.is_got(address) else super().pointer(address)
        )

    def own_address(self, symbol: int) -> int:
        section, value = self.symbols.place(symbol)
        return self.placed[section].address + value if 0 < section < len(self.placed) else 0

    @cached_property
    def constructors(self) -> list[int]:
        tables = [section for section in self.sections if section.type == elf.SHT_INIT_ARRAY]
        return [address for table in tables for address in elf.words("Q", self.read(table.address, table.size))]

    @cached_property
    def _starts(self) -> tuple[int, Sequence[int]]:
        functions = (number for number, info in enumerate(self.symbols.infos) if info & 15 == elf.STT_FUNC)
        sections = (section.address for section in self.sections if section.flags & elf.SHF_EXECINSTR)
        return 0, sorted({*filter(None, map(self.own_address, functions)), *sections})

    def read(self, address: int, size: int) -> bytes:
        section = self.section_at(address)
        if section is None or section not in self._numbers or not self.elf.is_relocated(self._numbers[section]):
            return super().read(address, size)
        if section not in self._relocated:
            self._relocated[section] = self._relocate(section)
        start = address - section.address
        return self._relocated[section][start : start + size]

    def _relocate(self, section: elf.Section) -> bytes:
        data = bytearray(self.elf.data(section))
        is_arm = self.elf.header.machine == elf.EM_AARCH64
        for offset, kind, symbol, addend in self.elf.relocations_for(self._numbers[section]):
            got_entry = self._got.address + 8 * symbol
            target, site = (self.own_address(symbol) or got_entry) + addend, section.address + offset
            size = 8 if kind in _ABSOLUTE_64 else 4
            old = int.from_bytes(data[offset : offset + size], "little")
            if size == 8:
                new = target
            elif is_arm:
                new = _arm_instruction(
                    old, kind, site, got_entry if kind in (_ARM_GOT_PAGE, _ARM_GOT_OFFSET) else target
                )
            else:
                new = _x86_field(old, kind, site, got_entry + addend if kind in _X86_GOT_DISTANCE else target)
            if offset + size <= len(data):
                data[offset : offset + size] = (new % (1 << 8 * size)).to_bytes(size, "little")
        return bytes(data)


def _x86_field(old: int, kind: int, site: int, target: int) -> int:
    if kind in _X86_DISTANCE or kind in _X86_GOT_DISTANCE:
        return target - site
    return target if kind in _X86_ABSOLUTE_32 else old


def _arm_instruction(word: int, kind: int, site: int, target: int) -> int:
    if kind in _ARM_BRANCH:
        return word | (target - site) >> 2 & 0x3FFFFFF
    if kind in (_ARM_PAGE, _ARM_GOT_PAGE):
        pages = (target >> 12) - (site >> 12)
        return word | (pages & 3) << 29 | (pages >> 2 & 0x7FFFF) << 5
    return word | (target & 0xFFF) >> _ARM_OFFSET_SHIFTS[kind] << 10 if kind in _ARM_OFFSET_SHIFTS else word
