"""The kernels and device variables that a link's objects take from a shared library with another runtime."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from cudalint.binary import Module, ObjectFile
from cudalint.formats import elf
from cudalint.model.runtime.borrowing import ForeignUse
from cudalint.model.runtime.program import Program

if TYPE_CHECKING:
    from cudalint.model.link.linker import Link

_CALL_RELOCATIONS = {elf.EM_X86_64: (4,), elf.EM_AARCH64: (282, 283)}
_LAUNCH = "__cudaPushCallConfiguration"
_SYMBOL_FUNCTIONS = ("cudaMemcpyToSymbol", "cudaMemcpyFromSymbol", "cudaGetSymbolAddress", "cudaGetSymbolSize")


def foreign_uses(link: Link, program: Program, library: Module) -> Iterator[tuple[ObjectFile, ForeignUse]]:
    if not library.has_device_code or (link.has_shared_runtime and program.runtimes.of(library) is not library):
        return
    for file in link.objects:
        launches = _LAUNCH in file.references
        if not launches and not any(name.startswith(_SYMBOL_FUNCTIONS) for name in file.references):
            continue
        for name in sorted(library.dynamic.export_names.intersection(file.references) - link.definitions.keys()):
            symbol = library.dynamic.exported(name)
            if symbol and launches and symbol.kind == elf.STT_FUNC and symbol.value in library.stubs:
                yield file, ForeignUse(name, library, True, name in _called_by(file), False)
            elif symbol and symbol.kind != elf.STT_FUNC and symbol.value in library.shadows:
                yield file, ForeignUse(name, library, False, False, False)


def _called_by(file: ObjectFile) -> set[str]:
    code = (section for section in file.elf.sections_of_type(elf.SHT_PROGBITS) if section.flags & elf.SHF_EXECINSTR)
    relocations = (entry for section in code for entry in file.elf.relocations_for(file.elf.number_of[section]))
    numbers = {entry.symbol for entry in relocations if entry.type in _CALL_RELOCATIONS.get(file.machine, ())}
    return set(file.elf.symbols.names(numbers).values())
