"""Symbols and symbol versions that a module needs and does not get, and what the nearest definition says of why."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple

from cudalint.binary import Module
from cudalint.formats import elf
from cudalint.model.load import providers
from cudalint.model.load.loader import Process, library_names
from cudalint.support.context import current_run

Cause = Literal["version", "abi", "signature", "hidden", "release", "unlinked"]
_CAUSES: tuple[Cause, ...] = ("version", "abi", "signature", "hidden", "release", "unlinked")
"""The most telling first."""

_INTERPRETER = re.compile(r"_?Py(Py)?[A-Z_a-z]|P[Yy]_")
_MANGLED_START = re.compile(r"_Z(?:T[VIS]|GV)?N?[rVK]*")
_LENGTH = re.compile(r"\d{1,3}")
_C_PREFIX = re.compile(r"_*[A-Za-z][a-z0-9]{2,}(?=[A-Z_])|_*[A-Z][A-Z0-9]+_")
_OLD_STRING = re.compile(r"Ss|SbI|St4listI")


class Misfit(NamedTuple):
    user: Module
    supplier: Module | None
    """The library that should define the symbols, where one can be told."""
    cause: Cause
    symbols: tuple[str, ...]
    detail: str = ""
    """The versions that are lacking, or the nearest symbol that is defined."""


def misfits(process: Process, module: Module) -> list[Misfit]:
    """One for each library that falls short. Modules that see the same libraries share the answer."""
    return current_run().once(_misfits, module, tuple(dict.fromkeys(process.searched_by(module))))


def _misfits(module: Module, scope: tuple[Module, ...]) -> list[Misfit]:
    by_supplier: dict[Module | None, list[Misfit]] = {}
    for misfit in (*_absent_versions(module, scope), *_absent_symbols(module, scope)):
        by_supplier.setdefault(misfit.supplier, []).append(misfit)
    merged = []
    for alike in by_supplier.values():
        best = min(alike, key=lambda misfit: _CAUSES.index(misfit.cause))
        merged.append(
            best._replace(symbols=tuple(dict.fromkeys(name for one in (best, *alike) for name in one.symbols)))
        )
    return merged


def _library_named(name: str, scope: Iterable[Module]) -> Module | None:
    return next((other for other in scope if name in current_run().once(library_names, other)), None) if name else None


def _absent_versions(module: Module, scope: Sequence[Module]) -> Iterator[Misfit]:
    """The loader refuses the file for these, whichever symbols it calls. It only warns of a library without any."""
    dynamic = module.dynamic
    lacking: dict[Module, list[str]] = {}
    names = {version.library for version in dynamic.needed_versions.values()}
    libraries = {name: _library_named(name, scope) for name in names}
    for version in dynamic.needed_versions.values():
        library = libraries[version.library]
        defined = current_run().once(_version_names, library) if library else ()
        if library and defined and version.name not in defined:
            lacking.setdefault(library, []).append(version.name)
    for library, versions in lacking.items():
        symbols = [name for name, number in dynamic.imports.items() if dynamic.version(number).name in versions]
        newest = max(versions, key=lambda name: [int(number) for number in re.findall(r"\d{1,9}", name)])
        yield Misfit(module, library, "version", tuple(symbols), newest)


def _version_names(library: Module) -> set[str]:
    return {version.name for version in library.dynamic.defined_versions.values()}


def _absent_symbols(module: Module, scope: Sequence[Module]) -> Iterator[Misfit]:
    dynamic = module.dynamic
    names = set(dynamic.imports)
    # Any definition will do, so the largest tables are left for the fewest names.
    for other in sorted(scope, key=lambda other: (other is module, other.dynamic.symbols.count)):
        names = other.dynamic.not_exported(names)
    for name in sorted(names):
        number = dynamic.imports[name]
        is_used = number in dynamic.got_entries_by_symbol
        if is_used and dynamic.symbols[number].binding != elf.STB_WEAK and not _INTERPRETER.match(name):
            yield _diagnosed(module, name, [other for other in scope if other is not module])


def _diagnosed(module: Module, name: str, others: Sequence[Module]) -> Misfit:
    named = _library_named(module.dynamic.library_of_import(name), others) or _nvidia_supplier(name, others)
    nearest = [(_nearest(name, other), other) for other in ([named] if named else others)]
    near, supplier = max(nearest, key=lambda pair: _shared_length(name, pair[0]), default=("", None))
    scopes = _scopes_of(name)
    family = scopes[0] if scopes else match[0] if (match := _C_PREFIX.match(name)) else name
    # The C library has a name that begins like almost any other.
    is_kin = near.startswith(family) and supplier and (scopes or not providers.is_system_library(supplier.soname))
    if supplier is None or not (named or (is_kin and not providers.library_of(name))):
        return Misfit(module, None, "unlinked", (name,))
    overloads = [one for one in _starting_with(scopes[-1], supplier) if _scopes_of(one) == scopes] if scopes else []
    other_abi = [one for one in overloads if _differ_in_abi(name, one)]
    if other_abi:
        return Misfit(module, supplier, "abi", (name,), other_abi[0])
    if overloads:
        return Misfit(module, supplier, "signature", (name,), near if near in overloads else overloads[0])
    return Misfit(module, supplier, "release", (name,))


def _nvidia_supplier(name: str, others: Sequence[Module]) -> Module | None:
    library = providers.library_of(name)
    return next(iter(providers.suppliers_among(others, library)), None) if library else None


def _scopes_of(name: str) -> list[str]:
    """A mangled name up to the end of each of its leading identifiers: its namespace first, its function last."""
    start = _MANGLED_START.match(name)
    scopes, at = [], start.end() if start else len(name)
    while length := _LENGTH.match(name, at):
        at = length.end() + int(length[0])
        scopes.append(name[:at])
    return scopes


def _differ_in_abi(one: str, other: str) -> bool:
    new, old = (one, other) if "cxx11" in one else (other, one)
    return "cxx11" in new and "cxx11" not in old and ("B5cxx11" in new or _OLD_STRING.search(old) is not None)


def _shared_length(one: str, other: str) -> int:
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _sorted_exports(module: Module) -> list[str]:
    return sorted(module.dynamic.export_names)


def _nearest(name: str, module: Module) -> str:
    names = current_run().once(_sorted_exports, module)
    at = bisect_left(names, name)
    return max(names[max(at - 1, 0) : at + 1], key=partial(_shared_length, name), default="")


def _starting_with(prefix: str, module: Module) -> list[str]:
    names = current_run().once(_sorted_exports, module)
    return names[bisect_left(names, prefix) : bisect_left(names, prefix + "\x7f")]


def with_hider(process: Process, misfit: Misfit) -> Misfit:
    """The same, unless a library has the symbol and does not export it. That takes long to find out."""
    if misfit.cause in ("signature", "release", "unlinked"):
        others = (other for other in process.searched_by(misfit.user) if other is not misfit.user)
        for other in [misfit.supplier] if misfit.supplier else others:
            if _hides(other, misfit.symbols[0]):
                return misfit._replace(supplier=other, cause="hidden")
    return misfit


def _hides(module: Module, name: str) -> bool:
    """A stripped file does not tell."""
    if not module.elf.section_of_type(elf.SHT_SYMTAB):
        return False
    symbols = module.elf.symbols
    return name in symbols.names(number for number, section in enumerate(symbols.section_numbers) if section).values()
