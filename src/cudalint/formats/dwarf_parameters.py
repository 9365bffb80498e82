"""The sizes that a host compiler gave a function's parameters, from its debug information.

A debug build has gigabytes of that, so nothing is walked. A function's entry holds the offset of its name, and a byte
search finds that.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from inspect import signature
from io import BytesIO
from itertools import compress, count
from typing import Any

from cudalint.formats import elf
from cudalint.formats.debug_sections import ENTRIES, NAMES, debug_section
from cudalint.formats.scanning import occurrences

_FEW_NAMES = 64
_MOST_BYTES_BEFORE_NAME = 16
_MOST_TYPE_STEPS = 32
_REFERENCES = ("DW_TAG_reference_type", "DW_TAG_rvalue_reference_type")
_POINTER_BYTES = 8
type Sizes = tuple[int | None, ...]


def parameter_sizes(file: elf.Elf, names: Collection[str]) -> dict[str, set[Sizes]]:
    """One for each way in which its source files declare the function. A reference counts as what it refers to."""
    offsets = _offsets_of(names, debug_section(file, NAMES).whole())
    if not offsets:
        return {}
    entries = _linked_entries(file)
    dwarf = _reader(file, entries)
    found: dict[str, set[Sizes]] = {}
    for place, offset in _places_of(offsets, entries):
        if function := _function_named_at(dwarf, place, offset):
            with suppress(Exception):
                parameters = (child for child in function.iter_children() if child.tag == "DW_TAG_formal_parameter")
                found.setdefault(offsets[offset], set()).add(tuple(map(_size_of, parameters)))
    return found


def _linked_entries(file: elf.Elf) -> bytes:
    """An object leaves the offsets into other debug sections to the linker. Addresses are of no use here."""
    entries = debug_section(file, ENTRIES).whole()
    if file.header.type != elf.ET_REL:
        return entries
    targets = {file.number_of[section] for name, section in file.by_name.items() if name.startswith(".debug_")}
    linked = bytearray(entries)
    for offset, _, symbol, addend in file.relocations_for(file.number_of[file.by_name[ENTRIES]]):
        section, value = file.symbols.place(symbol)
        if section in targets and offset + 4 <= len(linked):
            linked[offset : offset + 4] = ((value + addend) & 0xFFFFFFFF).to_bytes(4, "little")
    return bytes(linked)


def _reader(file: elf.Elf, entries: bytes) -> Any:
    """pyelftools' own way to open a file refuses zstd, and the relocations of thread-local variables."""
    from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo

    contents = {name: debug_section(file, name).whole() for name in (NAMES, ".debug_abbrev", ".debug_line_str")}
    sections: dict[str, Any] = dict.fromkeys(signature(DWARFInfo).parameters)
    sections["config"] = DwarfConfig(little_endian=True, machine_arch="", default_address_size=_POINTER_BYTES)
    for name, data in (contents | {ENTRIES: entries}).items():
        sections[f"{name[1:]}_sec"] = DebugSectionDescriptor(BytesIO(data), name, 0, len(data), 0)
    return DWARFInfo(**sections)


def _offsets_of(names: Collection[str], strings: bytes) -> dict[int, str]:
    """The linker lets a name share the end of a longer one."""
    return {at: name for name in names for at in occurrences(strings, name.encode(errors="replace") + b"\0")}


def _places_of(offsets: Collection[int], entries: bytes) -> Iterator[tuple[int, int]]:
    if len(offsets) <= _FEW_NAMES:
        yield from ((at, offset) for offset in offsets for at in occurrences(entries, offset.to_bytes(4, "little")))
        return
    for shift in range(4):
        words = elf.words("I", entries[shift:])
        yield from ((4 * at + shift, words[at]) for at in compress(count(), map(offsets.__contains__, words)))


def _function_named_at(dwarf: Any, place: int, offset: int) -> Any:
    """The entry must start a little before. Only the right start gives a function with its name at that very place."""
    from elftools.common.utils import struct_parse
    from elftools.dwarf.die import DIE

    for start in range(place - 1, place - _MOST_BYTES_BEFORE_NAME, -1):
        with suppress(Exception):
            unit = dwarf.get_CU_containing(start)
            # Decoding other bytes as an entry can take long, so its abbreviation is looked at first.
            code = struct_parse(unit.structs.the_Dwarf_uleb128, dwarf.debug_info_sec.stream, start)
            if unit.get_abbrev_table().get_abbrev(code)["tag"] != "DW_TAG_subprogram":
                continue
            entry = DIE(unit, dwarf.debug_info_sec.stream, start)
            names = (entry.attributes.get(kind) for kind in ("DW_AT_linkage_name", "DW_AT_name"))
            is_named = any(name and (name.offset, name.raw_value) == (place, offset) for name in names)
            if is_named and _is_whole(entry):
                return entry
    return None


def _is_whole(entry: Any) -> bool:
    return "DW_AT_decl_file" in entry.attributes or "DW_AT_specification" in entry.attributes


def _size_of(entry: Any) -> int | None:
    for _ in range(_MOST_TYPE_STEPS):
        size = entry.attributes.get("DW_AT_byte_size")
        if size and entry.tag not in _REFERENCES:
            return int(size.value)
        if entry.tag in ("DW_TAG_pointer_type", "DW_TAG_array_type", "DW_TAG_ptr_to_member_type"):
            return _POINTER_BYTES if entry.tag == "DW_TAG_pointer_type" else None
        if "DW_AT_type" not in entry.attributes:
            return None
        entry = entry.get_DIE_from_attribute("DW_AT_type")
    return None
