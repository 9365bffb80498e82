"""A relocatable object, on its own or in an archive."""

from functools import cached_property
from typing import TYPE_CHECKING

from cudalint.binary.fatbin import Fatbin
from cudalint.binary.host_file import WRAPPER_SECTION, HostFile
from cudalint.formats import elf
from cudalint.formats.source import text

if TYPE_CHECKING:
    from cudalint.hostcode.object_space import ObjectSpace

# These count from the end of their instruction, so their addend is 4 short of the address.
_X86_RELATIVE = (2, 4, 9, 41, 42)
_LTO_SYMBOLS = ".gnu.lto_.symtab"


class ObjectFile(HostFile):
    kind = "object"

    @cached_property
    def definitions(self) -> dict[str, elf.Symbol]:
        """What it offers to the host link, hidden symbols too."""
        symbols = self.elf.symbols.named.values()
        return {symbol.name: symbol for symbol in symbols if symbol.defined and symbol.binding != elf.STB_LOCAL}

    def offers(self, name: str) -> bool:
        return name in self.definitions

    @cached_property
    def references(self) -> dict[str, elf.Symbol]:
        """What the host link must find for it."""
        symbols = self.elf.symbols.undefined.values()
        return {symbol.name: symbol for symbol in symbols if symbol.binding == elf.STB_GLOBAL}

    @cached_property
    def launched_kernels(self) -> list[str]:
        """The kernels that its host code names, as listed for nvlink. A final `*` stands for any ending."""
        tables = self.elf.sections_named(".nvHRKE") + self.elf.sections_named(".nvHRKI")
        return [text(name) for table in tables for name in self.elf.data(table).split(b"\0") if name]

    @cached_property
    def uses_host_lto(self) -> bool:
        """Whether nvcc made it with -flto, which keeps the fatbin as assembler text until the link."""
        sections = self.elf.by_name if self.elf.mentions(_LTO_SYMBOLS) else {}
        tables = [section for name, section in sections.items() if name.startswith(_LTO_SYMBOLS)]
        return any(b"__cudaRegister" in self.elf.data(table) for table in tables[:8])

    @property
    def limits(self) -> str:
        if self.uses_host_lto and not self.fatbins:
            return "compiled with the host compiler's -flto, so its device code cannot be seen until it is linked"
        return super().limits

    def _target(self, relocation: elf.Relocation) -> tuple[elf.Section, int] | None:
        symbol = self.elf.symbols[relocation.symbol]
        if not 0 < symbol.section < self.elf.section_count:
            return None
        bias = 4 if self.machine == elf.EM_X86_64 and relocation.type in _X86_RELATIVE else 0
        return self.elf[symbol.section], symbol.value + relocation.addend + bias

    def _pointee(self, section: elf.Section, offset: int, stored: int) -> tuple[elf.Section, int] | None:
        relocation = self._wrapper_relocations.get((section, offset))
        return self._target(relocation) if relocation else None

    @cached_property
    def _wrapper_relocations(self) -> dict[tuple[elf.Section, int], elf.Relocation]:
        return {
            (section, relocation.offset): relocation
            for section in self.elf.sections_named(WRAPPER_SECTION)
            for relocation in self.elf.relocations_for(self.elf.number_of[section])
        }

    @cached_property
    def space(self) -> ObjectSpace:
        from cudalint.hostcode.object_space import ObjectSpace

        return ObjectSpace(self.elf)

    def _wrapper_address(self, fatbin: Fatbin) -> int:
        """Before a link, a wrapper's address counts from its section."""
        sections = self.elf.sections_named(WRAPPER_SECTION)
        return self.space.placed[self.elf.number_of[sections[0]]].address + (fatbin.wrapper or 0)
