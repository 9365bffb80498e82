"""What a relocatable cubin or PTX module tells nvlink of its symbols."""

import re
from collections.abc import Collection, Iterator, Mapping
from math import prod
from typing import Literal, NamedTuple

from cudalint.formats import attributes, elf
from cudalint.formats.cubin import Cubin
from cudalint.formats.device_code import DeviceCode
from cudalint.formats.source import text

Space = Literal["function", "kernel", "__device__", "__constant__", "__shared__"]
Binding = Literal["undefined", "local", "weak", "strong"]

_STT_VARIABLE, _ENTRY_POINT, _SPACE_BITS, _SHN_COMMON = 13, 0x10, 0xE0, 0xFFF2
_CUBIN_SPACES: dict[int, Space] = {0x20: "__device__", 0x40: "__shared__", 0x80: "__constant__"}
_CUBIN_BINDINGS: dict[int, Binding] = {elf.STB_LOCAL: "local", elf.STB_GLOBAL: "strong"}
# `.nv.callgraph` is a list of pairs, and each of these begins a part of it.
_CALLS, _ADDRESSES_TAKEN, _CALLS_BY_POINTER = -1, -2, -3
_LONGEST_PROTOTYPE = 4096

_PTX_SPACES: dict[bytes, Space] = {
    b"entry": "kernel", b"func": "function", b"global": "__device__", b"const": "__constant__", b"shared": "__shared__",
}  # fmt: skip
_PTX_BINDINGS: dict[bytes, Binding] = {b"visible": "strong", b"extern": "undefined", b"": "local"}
_PTX_SYMBOL = re.compile(
    rb"(?m)^[ \t]*+(?:\.(visible|weak|extern|common)[ \t]++)?\.(entry|func|global|const|shared)\s++"
    rb"(?:\.attribute ?\([^\n]{0,200}?\)\)?\s++)?(?:\([^()]{0,400}+\)\s*+)?(?:\.align\s++\d++\s++)?(?:\.v(\d)\s++)?"
    rb"(?:\.[a-z]++(\d{0,3})\w*+\s++)?([A-Za-z_$%][\w$]*+)(\[\d{0,18}\])?"
)
_PTX_LIMIT = re.compile(rb"\.(maxntid|minnctapersm|maxnreg)\s++(\d{1,9}(?:,\s*+\d{1,9}){0,2})")
_REGISTERS_OF_A_BLOCK = 65536


class DeviceSymbol(NamedTuple):
    space: Space
    binding: Binding
    size: int = 0
    """Of a variable; 0 for an `extern` array without bounds."""
    prototype: str = ""
    """A function's result and parameters, in ptxas's shorthand. Only a cubin has it."""
    registers: int | None = None
    register_limit: int | None = None
    """What a kernel's launch bounds or -maxrregcount allow it, and all that it calls."""


class Linkage(NamedTuple):
    symbols: Mapping[str, DeviceSymbol]
    references: Mapping[str, Collection[str]]
    """The symbols that each function and variable names."""
    calls: Mapping[str, Collection[str]]
    calls_by_pointer: Mapping[str, Collection[str]] = {}
    """The prototypes through which each function calls."""
    addresses_taken: Mapping[str, Collection[str]] = {}
    """The functions that a call through each prototype may reach."""


def of_cubin(cubin: Cubin) -> Linkage:
    file = cubin.elf
    table = file.symbols.pick(range(file.symbols.count))
    prototypes = {number: _prototype(file, offset) for number, offset in _pairs(file, ".nv.prototype")}
    told = attributes.by_function(file.data(file.by_name.get(".nv.info")))
    symbols = {}
    for number, symbol in table.items():
        binding = _CUBIN_BINDINGS.get(symbol.binding, "weak") if symbol.defined else "undefined"
        if symbol.kind == elf.STT_FUNC:
            is_kernel = symbol.other & _ENTRY_POINT
            limit = cubin.attributes_of(symbol.name).get(attributes.REGISTER_LIMIT) if is_kernel else None
            symbols[symbol.name] = DeviceSymbol(
                "kernel" if is_kernel else "function",
                binding,
                prototype=prototypes.get(number, ""),
                registers=told.get((attributes.REGISTERS, number)),
                register_limit=int.from_bytes(limit, "little") if limit else None,
            )
        # A visibility marks the parameters, which CUDA 11 lists as constants.
        elif symbol.kind == _STT_VARIABLE and symbol.other & _SPACE_BITS in _CUBIN_SPACES and not symbol.visibility:
            space = _CUBIN_SPACES[symbol.other & _SPACE_BITS]
            symbols[symbol.name] = DeviceSymbol(
                space, "weak" if symbol.section == _SHN_COMMON else binding, symbol.size
            )
    return Linkage(symbols, cubin.call_graph(), *_call_graph(file, table))


def _pairs(file: elf.Elf, section: str) -> Iterator[tuple[int, int]]:
    words = elf.words("i", file.data(file.by_name.get(section)))
    return zip(words[::2], words[1::2], strict=False)


def _prototype(file: elf.Elf, offset: int) -> str:
    names = file.by_name.get(".strtab")
    found = file.contents(names).peek(offset, _LONGEST_PROTOTYPE) if names and offset > 0 else b""
    return text(found.partition(b"\0")[0].partition(b"|")[0])  # After the bar comes the use of registers.


def _call_graph(file: elf.Elf, table: Mapping[int, elf.Symbol]) -> tuple[dict[str, set[str]], ...]:
    calls: dict[str, set[str]] = {}
    by_pointer: dict[str, set[str]] = {}
    taken: dict[str, set[str]] = {}
    part = 0
    for first, second in _pairs(file, ".nv.callgraph"):
        if first == 0:
            part = second
        elif first not in table:
            raise file.source.error("corrupt: a cubin's call graph names a symbol that it lacks")
        elif part == _CALLS and second in table:
            calls.setdefault(table[first].name, set()).add(table[second].name)
        elif part == _CALLS_BY_POINTER:
            by_pointer.setdefault(table[first].name, set()).add(_prototype(file, second))
        elif part == _ADDRESSES_TAKEN:
            taken.setdefault(_prototype(file, second), set()).add(table[first].name)
    return calls, by_pointer, taken


def of_ptx(code: DeviceCode, module: bytes) -> Linkage:
    symbols: dict[str, DeviceSymbol] = {}
    references = {name: set(named) for name, named in code.call_graph().items()}
    shared: list[str] = []
    bodies: dict[str, list[bytes]] = {}
    function = ""
    matches = list(_PTX_SYMBOL.finditer(module))
    for match, end in zip(matches, [*(later.start() for later in matches[1:]), len(module)], strict=False):
        name, space, binding = text(match[5]), _PTX_SPACES[match[2]], _PTX_BINDINGS.get(match[1] or b"", "weak")
        count = int(match[6][1:-1] or 0) if match[6] else 1
        symbols[name] = DeviceSymbol(space, binding, int(match[3] or 1) * int(match[4] or 0) // 8 * count)
        following = module[match.end() : end]
        if space == "kernel":
            symbols[name] = symbols[name]._replace(register_limit=_register_limit(following.partition(b"{")[0]))
        if space == "__shared__":
            shared.append(name)
        function = name if space in ("kernel", "function") else function
        bodies.setdefault(function, []).append(following)
    for name, pieces in bodies.items() if shared else ():
        words = set(map(text, re.findall(rb"[\w$]++", b" ".join(pieces))))
        references.setdefault(name, set()).update(words.intersection(shared))
    functions = {name for name, symbol in symbols.items() if symbol.space == "function"}
    return Linkage(symbols, references, {name: named & functions for name, named in references.items()})


def _register_limit(head: bytes) -> int | None:
    """An upper bound: ptxas rounds it down further."""
    told = {name: max(1, prod(map(int, value.split(b",")))) for name, value in _PTX_LIMIT.findall(head)}
    if b"maxntid" in told:
        return _REGISTERS_OF_A_BLOCK // (told[b"maxntid"] * told.get(b"minnctapersm", 1))
    return told.get(b"maxnreg")
