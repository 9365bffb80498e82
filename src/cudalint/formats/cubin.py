"""Cubins: ELF files of GPU machine code."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Set
from functools import cached_property
from itertools import islice

from cudalint.formats import attributes, elf, sass
from cudalint.formats.device_code import Habits, IdleBody, Resources, Toolkit, Variable, idle_body
from cudalint.formats.sass_flow import Instructions
from cudalint.formats.scanning import count, find, occurrences
from cudalint.formats.source import Source, text
from cudalint.support.graphs import has_cycle

_NEW_ABI = 8
_FIRST_WITH_SUFFIX = 90
_LARGEST_SCALAR = 4
ENTRY_POINT = 0x10
_STT_RELOCATABLE_VARIABLE = 13
_SHT_ATTRIBUTES = 0x70000000
_VARIABLE_KINDS = (elf.STT_OBJECT, _STT_RELOCATABLE_VARIABLE)
_SPACE, _SHARED_SPACE = 0xE0, 0x40
_VARIABLE_SECTIONS = (".nv.constant3", ".nv.global", ".nv.global.init")
_RELEASE = re.compile(rb"release (\d{1,3})\.(\d{1,3})")
_ARCH_OPTION = re.compile(rb"-arch sm_\d+([af])")
_CODE_SECTION = b"\0.text."
_PARAMETER_SECTION = b"\0.nv.constant0."
_FIRST_NAME = b"\0.shstrtab\0"
_MOST_NAME_PIECES = 256
_LONGEST_ATTRIBUTES = 16 * 1024
_RESERVED_SHARED, _RESERVED_IN_SECTION_SINCE = 1024, 90


def architecture(header: elf.Header) -> int:
    return (header.flags >> 8 if header.abi_version >= _NEW_ABI else header.flags) & 0xFF


def _section_names(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Runs of whole section names, each after a NUL, and then an empty run if these were all.

    ptxas writes the section names first and the table that says where they are last, so reading the names
    directly spares unpacking nine tenths of the image. The symbols' names follow, and begin in the same way.
    """
    unfinished = b""
    for number, piece in enumerate(islice(pieces, _MOST_NAME_PIECES)):
        if not number and not piece.startswith(_FIRST_NAME, elf.HEADER_BYTES):
            return
        names = unfinished + piece[0 if number else elf.HEADER_BYTES + 1 :]
        if (end := find(names, _FIRST_NAME, 0, len(names))) >= 0:
            yield from (names[: end + 1], b"")
            return
        if (cut := names.rfind(0)) <= 0:
            return
        yield names[:cut]
        unfinished = names[cut:]


def _named_after(prefix: bytes, names: bytes) -> list[str]:
    ended = names + b"\0"
    starts = (at + len(prefix) for at in occurrences(ended, prefix))
    return [text(ended[start : ended.index(0, start)]) for start in starts]


def kernels_from_start(pieces: Iterable[bytes]) -> frozenset[str] | None:
    """Only a kernel has a section for its parameters. None if the cubin is laid out otherwise."""
    kernels: list[str] = []
    for names in _section_names(pieces):
        if not names:
            return frozenset(kernels)
        kernels += _named_after(_PARAMETER_SECTION, names)
    return None


def absent_from_start(pieces: Iterable[bytes], functions: Set[str]) -> Set[str]:
    """Those of `functions` that the section names do not vouch for. Code sections come early among them."""
    absent = set(functions)
    for names in _section_names(pieces):
        absent.difference_update(_named_after(_CODE_SECTION, names))
        if not absent:
            break
    return absent


def digest_from_start(pieces: Iterable[bytes]) -> attributes.Digest:
    """The kernels' attributes lie after the names and symbols, and before the code. Each has one parameter bank."""
    bank, registers = attributes.PARAMETER_BANK_RECORD, attributes.REGISTERS_RECORD
    read = bytearray()
    kernels = banks = banks_end = 0
    in_names, in_records = True, False

    def in_last_piece(needle: bytes) -> tuple[bytearray, bytes, int]:
        return read, needle, max(0, known - len(needle) + 1)

    for piece in pieces:
        if not in_records:  # The names are five sixths of it, and keeping them would double the time.
            del read[:-_LONGEST_ATTRIBUTES]
        known = len(read) or elf.HEADER_BYTES + len(_FIRST_NAME)
        read += piece
        if in_names:
            names_end = find(*in_last_piece(_FIRST_NAME), len(read))
            in_names = names_end < 0
            kernels += count(*in_last_piece(_PARAMETER_SECTION), len(read) if in_names else names_end)
        if more := count(*in_last_piece(bank), len(read)):
            banks, banks_end = banks + more, read.rindex(bank) + _LONGEST_ATTRIBUTES  # Its other records may follow.
        in_records = in_records or banks > 0 or find(*in_last_piece(registers), len(read)) >= 0
        if not in_names and banks >= kernels and len(read) > banks_end:
            break
    records = bytes(read[max(0, find(read, registers, 0, len(read))) : banks_end])
    # The section for the whole cubin comes before those of its kernels. A symbol may look like either record.
    first_bank = records.find(bank, records.rfind(registers) + 1)
    return attributes.digest(records[:first_bank], records)


def _is_import(symbol: elf.Symbol) -> bool:
    """An `extern __shared__` array is undefined too, but needs no definition."""
    return not symbol.defined and symbol.binding == elf.STB_GLOBAL and symbol.other & _SPACE != _SHARED_SPACE


class Cubin:
    def __init__(self, source: Source) -> None:
        self.elf = elf.Elf(source)
        if self.elf.header.machine != elf.EM_CUDA:
            raise source.error("an image that should be a cubin is not one")
        if self.elf.section_of_type(elf.SHT_STRTAB) is None:
            raise source.error("corrupt: a cubin without a table of names")
        self.arch = architecture(self.elf.header)
        self._relocations: dict[int, list[elf.Relocation]] = {}

    @cached_property
    def _tool_notes(self) -> bytes:
        return b"".join(
            self.elf.contents(note).peek(0, 1 << 16) for note in self.elf.sections_of_type(elf.SHT_NOTE)[:4]
        )

    @cached_property
    def toolkit(self) -> Toolkit | None:
        if self.elf.header.abi_version < _NEW_ABI:
            return divmod(self.elf.header.version, 10) if self.elf.header.version > 1 else None
        release = _RELEASE.search(self._tool_notes)
        return (int(release[1]), int(release[2])) if release else None

    @property
    def suffix(self) -> str:
        """Only for a cubin outside a container; inside one, the image's header says."""
        if self.elf.header.abi_version < _NEW_ABI:
            return "a" if self.elf.header.flags & 0x800 and self.arch >= _FIRST_WITH_SUFFIX else ""
        option = _ARCH_OPTION.search(self._tool_notes)
        return text(option[1]) if option else ""

    @property
    def debug(self) -> bool:
        return self.elf.mentions("\0.nv_debug_info_reg_sass\0")

    def _symbols_of_kind(self, *kinds: int) -> list[elf.Symbol]:
        table = self.elf.symbols
        return list(table.pick(number for number, info in enumerate(table.infos) if info & 15 in kinds).values())

    @cached_property
    def _functions(self) -> dict[str, elf.Symbol]:
        functions = {symbol.name: symbol for symbol in self._symbols_of_kind(elf.STT_FUNC) if symbol.defined}
        self.elf.require_apart(sum(symbol.size for symbol in functions.values()), "functions")
        return functions

    @cached_property
    def kernels(self) -> dict[str, elf.Symbol]:
        return {name: symbol for name, symbol in self._functions.items() if symbol.other & ENTRY_POINT}

    @cached_property
    def _kernel_numbers(self) -> list[int]:
        table = self.elf.symbols
        functions = [number for number in table.numbers_of_kind(elf.STT_FUNC) if table.section_numbers[number]]
        self.elf.require_apart(sum(map(table.sizes.__getitem__, functions)), "functions")
        return [number for number in functions if table.others[number] & ENTRY_POINT]

    def kernel_names(self) -> frozenset[str]:
        return frozenset(self.elf.symbols.names(self._kernel_numbers).values())

    @cached_property
    def _variables(self) -> dict[str, elf.Symbol]:
        variables = {
            symbol.name: symbol
            for symbol in self._symbols_of_kind(*_VARIABLE_KINDS)
            if symbol.defined and symbol.size and self._section_name(symbol) in _VARIABLE_SECTIONS
        }
        stored = (min(s.size, self.elf.contents(self.elf[s.section]).size) for s in variables.values())
        self.elf.require_apart(sum(stored), "variables")
        return variables

    def _section_name(self, symbol: elf.Symbol) -> str:
        return self.elf.name_of(self.elf[symbol.section]) if symbol.section < self.elf.section_count else ""

    @cached_property
    def variables(self) -> dict[str, Variable]:
        return {
            name: Variable(symbol.size, bool(self._contents(symbol).strip(b"\0") or self._references(name)))
            for name, symbol in self._variables.items()
        }

    def _contents(self, symbol: elf.Symbol) -> bytes:
        return self.elf.contents(self.elf[symbol.section]).peek(symbol.value, symbol.size)

    @cached_property
    def defined(self) -> set[str]:
        symbols = self._symbols_of_kind(elf.STT_FUNC, *_VARIABLE_KINDS)
        return {symbol.name for symbol in symbols if symbol.defined and symbol.binding != elf.STB_LOCAL}

    @cached_property
    def undefined(self) -> dict[str, bool]:
        imports = filter(_is_import, self.elf.symbols.undefined.values())
        return {symbol.name: symbol.kind == elf.STT_FUNC for symbol in imports}

    def call_graph(self) -> dict[str, set[str]]:
        return {name: self._references(name) for name in (*self._functions, *self._variables)}

    def _references(self, name: str) -> set[str]:
        symbol = self._functions.get(name) or self._variables.get(name)
        if symbol is None:
            return set()
        if symbol.section not in self._relocations:
            self._relocations[symbol.section] = self.elf.relocations_for(symbol.section)
        relocations = self._relocations[symbol.section]
        first, end = (bisect_left(relocations, (at,)) for at in (symbol.value, symbol.value + symbol.size))
        return {self._symbol_names.get(relocation.symbol, "") for relocation in relocations[first:end]}

    @cached_property
    def _symbol_names(self) -> dict[int, str]:
        return self.elf.symbols.names(range(self.elf.symbols.count))

    def attributes_of(self, kernel: str) -> dict[int, bytes]:
        return dict(attributes.records(self.elf.data(self.elf.by_name.get(f".nv.info.{kernel}"))))

    def resources(self, kernel: str) -> Resources:
        named = self.elf.by_name
        number, told = self._function_numbers[kernel], self.function_attributes
        stack = told.get((attributes.STACK_SIZE, number))
        shared, constant, code = (named.get(f"{kind}.{kernel}") for kind in (".nv.shared", ".nv.constant0", ".text"))
        reserved = self.reserved_shared(shared.size if shared else 0)
        return attributes.declared_resources(self.elf.data(named.get(f".nv.info.{kernel}")))._replace(
            # Old releases keep the registers only in the section's header.
            registers=told.get((attributes.REGISTERS, number), code.info >> 24 if code else None),
            stack=None if stack == attributes.UNBOUNDED_STACK else stack,
            shared=shared.size - reserved if shared else 0,
            reserved_shared=reserved,
            constant=constant.size if constant else 0,
            code=code.size if code else 0,
        )

    def reserved_shared(self, section_size: int) -> int:
        """How much of a kernel's section for shared memory is the driver's own."""
        has_reserve = self.arch >= _RESERVED_IN_SECTION_SINCE and self.elf.header.type != elf.ET_REL
        return min(_RESERVED_SHARED, section_size) if has_reserve else 0

    @cached_property
    def _function_numbers(self) -> dict[str, int]:
        table = self.elf.symbols
        names = table.names(table.numbers_of_kind(elf.STT_FUNC))
        return {name: number for number, name in names.items()}

    @cached_property
    def function_attributes(self) -> dict[tuple[int, int], int]:
        # The section for the whole cubin comes first, which spares decoding the names of all the others.
        section = self.elf.section_of_type(_SHT_ATTRIBUTES)
        if section and self.elf.name_of(section) != ".nv.info":
            section = self.elf.by_name.get(".nv.info")
        return attributes.by_function(self.elf.data(section))

    def habits(self, kernel: str) -> Habits:
        stack = self.function_attributes.get((attributes.STACK_SIZE, self._function_numbers[kernel]))
        if self.arch < sass.FIRST_WIDE_ARCH:
            return Habits(recurses=stack == attributes.UNBOUNDED_STACK)
        code = Instructions(self.elf.data(self.elf[self.kernels[kernel].section]), self.arch)
        recurses = stack == attributes.UNBOUNDED_STACK or self._calls_in_a_circle(kernel, code)
        return Habits(code.shared_access() if self._has_only_dynamic_shared(kernel) else "", code.grid_sync(), recurses)

    def _has_only_dynamic_shared(self, kernel: str) -> bool:
        """An `extern __shared__` array gives every kernel of its source file a section, if an empty one."""
        section = self.elf.by_name.get(f".nv.shared.{kernel}")
        if section is None or section.size > _RESERVED_SHARED or self.resources(kernel).shared:
            return False
        return attributes.USES_RESERVED_SHARED not in self.attributes_of(kernel)

    def _calls_in_a_circle(self, kernel: str, code: Instructions) -> bool:
        starts = self._function_starts[self.kernels[kernel].section]
        callees: dict[int, list[int]] = {}
        for site, target in code.calls() if len(starts) > 1 else ():
            if target and target in starts:
                callees.setdefault(starts[bisect_right(starts, site) - 1], []).append(target)
        return bool(callees.keys() - {0}) and has_cycle(callees)

    @cached_property
    def _function_starts(self) -> dict[int, list[int]]:
        """By section. The functions that were not inlined into a kernel follow it in its own."""
        starts: dict[int, list[int]] = {}
        for symbol in sorted(self._functions.values(), key=lambda symbol: symbol.value):
            starts.setdefault(symbol.section, []).append(symbol.value)
        return starts

    @property
    def idle_kernels(self) -> dict[str, IdleBody]:
        sizes = self.elf.symbols.sizes
        short = (number for number in self._kernel_numbers if 0 < sizes[number] <= sass.LONGEST_IDLE_KERNEL)
        bodies = {number: body for number in short if (body := self._idle_body(number))}
        return {name: bodies[number] for number, name in self.elf.symbols.names(bodies).items()}

    def _idle_body(self, number: int) -> IdleBody | None:
        holder = self.elf.symbols.section_of(number)
        section = self.elf.contents(self.elf[holder])
        code = section.peek(0, sass.LONGEST_IDLE_KERNEL)
        effects = sass.effects_if_idle(code, self.arch) if section.size == len(code) else None
        if effects is None:
            return None
        records = self._attribute_sections.get(holder)
        told = dict(attributes.records(self.elf.data(self.elf[records]) if records else b""))
        called = self._called_by(number, told) if effects.calls else set()
        if effects.calls and not (called and called <= {"vprintf", "__assertfail"}):
            return None
        start, size = (*elf.words("H", told.get(attributes.PARAMETER_BANK, b"")[4:]), 0, 0)[:2]
        ignores = size > 0 and not sass.reads_constants(code, self.arch, range(start, start + size))
        return idle_body(called, effects.traps, ignores)

    @cached_property
    def _attribute_sections(self) -> dict[int, int]:
        """By the code section that each describes. This spares decoding the long names of them all."""
        infos = self.elf.section_infos
        return {infos[number]: number for number in self.elf.numbers_of_type(_SHT_ATTRIBUTES) if infos[number]}

    def _called_by(self, kernel: int, told: dict[int, bytes]) -> set[str]:
        table = self.elf.symbols
        relocated = (relocation.symbol for relocation in self.elf.relocations_for(table.section_of(kernel)))
        named = table.pick(number for number in relocated if number != kernel).values()
        called = {symbol.name for symbol in named if symbol.kind == elf.STT_FUNC or _is_import(symbol)}
        return called.union(table.names(elf.words("I", told.get(attributes.EXTERNALS, b""))).values())

    def portable_body(self, kernel: str) -> bytes:
        return sass.without_constant_offsets(self._contents(self.kernels[kernel]), self.arch)

    @cached_property
    def _constants_used(self) -> set[tuple[int, int | None]]:
        return {
            (bank, offset)
            for symbol in self._functions.values()
            for _, bank, offset in sass.constant_operands(self._contents(symbol), self.arch)
        }

    @cached_property
    def _addressed(self) -> set[str]:
        """The symbols whose address its code takes: directly, or from the bank of addresses."""
        bank = self.elf.by_name.get(".nv.constant4")
        addresses = self.elf.relocations_for(self.elf.number_of[bank]) if bank else []
        read = [entry for entry in addresses if (sass.ADDRESS_CONSTANTS, entry.offset) in self._constants_used]
        return {self._symbol_names.get(entry.symbol, "") for entry in read}.union(
            *map(self._references, self._functions)
        )

    def uses(self, variable: str) -> bool:
        symbol = self._variables[variable]
        if self._section_name(symbol) == ".nv.constant3" and any(
            bank == sass.USER_CONSTANTS
            and (symbol.size > _LARGEST_SCALAR if offset is None else 0 <= offset - symbol.value < symbol.size)
            for bank, offset in self._constants_used
        ):
            return True
        return variable in self._addressed
