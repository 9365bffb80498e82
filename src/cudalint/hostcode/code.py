"""One file's host code: what each function names and calls, and which functions name an address."""

from collections.abc import Callable, Collection, Iterable, Set
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from cudalint.formats.elf import EM_X86_64
from cudalint.hostcode import PROCESSORS
from cudalint.hostcode.address_space import AddressSpace
from cudalint.hostcode.behaviours import plain_name
from cudalint.hostcode.cold_parts import whole_graph
from cudalint.hostcode.flow import FlowGraph
from cudalint.hostcode.instructions import ADDRESS, CALL, GOT_CALL, Memory, Processor, Reference
from cudalint.hostcode.jump_tables import graph_with_cases
from cudalint.hostcode.static_runtime import StaticRuntime
from cudalint.hostcode.traces import Trace
from cudalint.hostcode.tracker import Tracker
from cudalint.hostcode.values import Relative, Value
from cudalint.support import limits
from cudalint.support.context import current_run
from cudalint.support.parallel import in_parallel

if TYPE_CHECKING:
    from cudalint.hostcode.x86_64_index import ReferenceIndex

_PIECE, _OVERLAP = limits.MIB, 16
_SEARCH_COST, _DECODING_COST = 8, 200  # For each byte, against unpacking one.
_SMALL_FUNCTION = 768
"""A dim3's constructor takes about 400 bytes with a sanitizer and without optimisation."""
_LONGEST_THUNK = 32
_MOST_KEPT = 256
_FEW_PIECES, _FEW_SEARCHES, _FEW_TARGETS = 8, 2, 32


class Use(NamedTuple):
    """One place where code names a symbol that the loader binds."""

    symbol: int
    function: int
    is_call: bool


class HostCode:
    def __init__(self, space: AddressSpace, find_runtime_entry: Callable[[], int] = int) -> None:
        """`find_runtime_entry` gives one of the static runtime's functions for registering, or 0 if there is none."""
        self.space = space
        self.processor: Processor = import_module(f"cudalint.hostcode.{PROCESSORS[space.elf.header.machine]}").PROCESSOR
        self.static_runtime = StaticRuntime(self, find_runtime_entry)
        self.is_large_model = False
        """Whether it forms addresses in several instructions, from constants that no search can find."""
        self.known_stubs_behind: dict[int, int] = {}
        self._graphs: dict[int, FlowGraph] = {}
        self._traces: dict[int, Trace] = {}
        self._callees: dict[Value, tuple[Value, str, int]] = {}
        self._thunks: dict[int, int | None] = {}
        self._named_functions: dict[int, set[int]] = {}
        self._references_to: dict[int, list[Reference]] = {}
        self._searches = 0

    def bytes_of(self, function: int, limit: int = limits.TABLE_BYTES) -> bytes:
        return self.space.read(function, max(0, min(self.space.size_of(function), limit)))

    def graph(self, function: int) -> FlowGraph:
        if function not in self._graphs:
            _make_room(self._graphs)
            self._graphs[function] = whole_graph(self, function)
        return self._graphs[function]

    def trace(self, function: int, through: Set[int] = frozenset()) -> Trace:
        """Its calls, with what is known of their arguments. Calls of the functions in `through` are followed."""
        if through:
            return Tracker(self, through).trace(function)
        if function not in self._traces:
            _make_room(self._traces)
            self._traces[function] = Tracker(self).trace(function)
        return self._traces[function]

    def is_small(self, function: int) -> bool:
        return self.space.size_of(function) <= _SMALL_FUNCTION and function not in self.static_runtime.code

    def thunk_register(self, function: int) -> int | None:
        """A retpoline is `call next; pause; lfence; jmp back; next: mov [rsp], register; ret`."""
        if function not in self._thunks:
            code = self.bytes_of(function, _LONGEST_THUNK) if self.space.size_of(function) <= _LONGEST_THUNK else b""
            instructions = self.processor.decode(code, function)
            first = instructions.get(function)
            inner = instructions.get(function + (first.distance or 0)) if first and first.flow == "call" else None
            step = inner.steps[0] if inner and inner.steps else None
            replaces_return = step is not None and step.destination == Memory(self.processor.stack_pointer, 0)
            self._thunks[function] = step.left if step and replaces_return and isinstance(step.left, int) else None
        return self._thunks[function]

    def is_retpoline(self, address: int) -> bool:
        return self.space.is_code(address) and self.thunk_register(address) is not None

    def callee(self, target: Value) -> tuple[Value, str, int]:
        if target not in self._callees:
            self._callees[target] = self._find_callee(target)
        return self._callees[target]

    def _find_callee(self, target: Value) -> tuple[Value, str, int]:
        space = self.space
        if isinstance(target, int) and not space.is_code(target):
            got_entry = self.plt.get(target, target)
            target = space.initial_pointer(got_entry) if space.is_got(got_entry) else target
        body, name = target, ""
        if isinstance(target, Relative) and target.origin.kind == "symbol" and isinstance(target.origin.key, int):
            body = space.own_address(target.origin.key)
            name = "" if body else space.symbols[target.origin.key].name
        if not isinstance(body, int) or not space.is_function(body):
            return target, plain_name(name), 0
        return target, self.static_runtime.name_of(body), body

    @cached_property
    def plt(self) -> dict[int, int]:
        """The GOT entry that each PLT entry jumps through, by the PLT entry's address."""
        sections = self.space.plt_sections
        tables = (self.processor.plt_entries(self.space.elf.data(section), section.address) for section in sections)
        return {entry: got_entry for table in tables for entry, got_entry in table}

    def references_from(self, function: int, limit: int = limits.TABLE_BYTES) -> list[Reference]:
        """What a function names, in order, within its first `limit` bytes."""
        code = self.bytes_of(function, limit)
        if self.processor.references and not self.is_large_model:
            return self.processor.references(code, function, self.space.fixed)
        graph = graph_with_cases(self.space, self.processor, self.processor.decode(code, function))
        return sorted(Tracker(self, alone=True, references=True).trace(function, graph).references.values())

    def address_named(self, kind: int, target: int) -> int:
        """The address in this file that a reference stands for, looking through the PLT and the GOT. Else 0."""
        space = self.space
        if kind == ADDRESS or (kind == CALL and space.is_code(target)):
            return target if space.section_at(target) else 0
        got_entry = self.plt.get(target, 0) if kind == CALL else target
        if not space.is_got(got_entry):
            return 0
        symbol = space.got_entries.get(got_entry)
        return space.pointer(got_entry) if symbol is None else space.own_address(symbol)

    def functions_named_by(self, function: int) -> set[int]:
        if function in self.static_runtime.code:
            return set()
        if function not in self._named_functions:
            inside = range(function, function + self.space.size_of(function))
            outward = {(kind, target) for _, kind, target in self.references_from(function) if target not in inside[1:]}
            named = {self.address_named(*reference) for reference in outward}
            self._named_functions[function] = set(filter(self.space.is_function, named))
        return self._named_functions[function]

    def pieces(self, with_runtime: bool = False) -> list[range]:
        """Its code outside the static runtime, in pieces that are small enough to hold."""
        skip = range(0) if with_runtime else self.static_runtime.code
        found = []
        for section in self.space.sections:
            first, end = section.address, section.address + self.space.elf.contents(section).size
            if self.space.is_code(first):
                for start, stop in ((first, min(end, skip.start)), (max(first, skip.stop), end)):
                    found += [range(at, min(at + _PIECE, stop)) for at in range(start, stop, _PIECE)]
        return found

    def read_piece(self, piece: range) -> bytes:
        """With a little of the next, so that no instruction is cut in two."""
        return self.space.read(piece.start, len(piece) + _OVERLAP)

    def functions_near(self, piece: range, targets: Set[int]) -> set[int]:
        """The functions in a piece that may name a target. A search of the bytes rules out the others."""
        if self.is_large_model or not current_run().shortcuts:
            return set(self.space.functions_between(piece.start, piece.stop))
        sites = self.processor.candidates(self.read_piece(piece), piece.start, targets, self.space.fixed)
        return set(map(self.space.function_at, sites))

    def references_to(self, targets: Iterable[int], with_runtime: bool = False) -> list[Reference]:
        """Every instruction that names one of `targets`. This reads all the code, so ask for many at once."""
        targets = set(targets)
        if new := targets - self._references_to.keys():
            functions = sorted(self._functions_that_may_name(new, with_runtime))
            size = _DECODING_COST * sum(map(self.space.size_of, functions))
            found = in_parallel(
                lambda function: [r for r in self.references_from(function) if r[2] in new], functions, size
            )
            self._references_to.update((target, []) for target in new)
            for reference in sorted({reference for references in found for reference in references}):
                self._references_to[reference[2]].append(reference)
        return [reference for target in targets for reference in self._references_to[target]]

    def _functions_that_may_name(self, targets: set[int], with_runtime: bool) -> set[int]:
        if not with_runtime and (index := self._index_for(targets)):
            return set(map(self.space.function_at, index.candidates(targets)))
        pieces = self.pieces(with_runtime)
        size = _SEARCH_COST * sum(map(len, pieces))
        return set[int]().union(*in_parallel(lambda piece: self.functions_near(piece, targets), pieces, size))

    def _index_for(self, targets: Set[int]) -> ReferenceIndex | None:
        """Only large position-independent x86-64 code gets one, and not for a few plain searches."""
        space = self.space
        is_plain = not (space.fixed or self.is_large_model) and space.elf.header.machine == EM_X86_64
        if not is_plain or not current_run().shortcuts or len(self.pieces()) <= _FEW_PIECES:
            return None
        self._searches += 1
        pays = self._searches > _FEW_SEARCHES or len(targets) > _FEW_TARGETS
        if not pays or not all(at in self.plt or at in space.got_entries or space.is_function(at) for at in targets):
            return None
        self.expect_many_searches()
        return self._index

    def expect_many_searches(self) -> None:
        self._searches += _FEW_SEARCHES

    @cached_property
    def _index(self) -> ReferenceIndex:
        from cudalint.hostcode.x86_64_index import ReferenceIndex

        return ReferenceIndex(self)

    def routes_to(self, symbols: Iterable[int]) -> dict[int, int]:
        """The GOT and PLT entries through which code reaches these symbols, each with its symbol."""
        routes = {got_entry: number for number in symbols for got_entry in self.space.got_entries_of(number)}
        through_plt = {entry: routes[got] for got in routes for entry in self._plt_entries_by_got.get(got, ())}
        if self.is_large_model:
            return routes | through_plt
        return {got: number for got, number in routes.items() if not self.space.is_jump_slot(got)} | through_plt

    @cached_property
    def _plt_entries_by_got(self) -> dict[int, list[int]]:
        entries: dict[int, list[int]] = {}
        for entry, got_entry in self.plt.items():
            entries.setdefault(got_entry, []).append(entry)
        return entries

    def entries_of(self, *names: str) -> set[int]:
        """What its code names in order to call these well-known functions, and perhaps a little more."""
        imported = filter(None, map(self.space.imports.get, _spellings(names)))
        return {*self.routes_to(imported), *self.static_runtime.candidates(_spellings(names))}

    def may_call(self, name: str) -> bool:
        """Without reading the PLT."""
        spellings = _spellings([name])
        return any(map(self.space.imports.get, spellings)) or bool(self.static_runtime.candidates(spellings))

    def callers_of(self, *names: str) -> list[int]:
        """The functions that may call one of these well-known ones. Their traces tell."""
        found = self.references_to(self.entries_of(*names))
        # Some of the static runtime's functions were only candidates.
        named = (site for site, _, at in found if not self.space.is_code(at) or self.callee(at)[1] in names)
        return sorted(set(map(self.space.function_at, named)))

    def sites_near(self, entries: Set[int]) -> dict[int, list[int]]:
        """Without decoding: the offsets in each function at which it may name one of these addresses."""
        pieces, space = self.pieces(), self.space

        def search(piece: range) -> list[int]:
            return list(self.processor.candidates(self.read_piece(piece), piece.start, entries, space.fixed))

        if not entries:
            return {}
        if index := self._index_for(entries):
            sites = set(index.candidates(entries))
        else:
            sites = set[int]().union(*in_parallel(search, pieces, _SEARCH_COST * sum(map(len, pieces))))
        return self.by_function(sites)

    def calls_near(self, functions: Collection[int]) -> dict[int, list[int]]:
        """For each of these, the places that may call it."""
        ways = {function: self.ways_to_call([function]) for function in functions}
        targets = set[int]().union(*ways.values())
        if targets and (index := self._index_for(targets)):
            return {function: list(index.candidates(own)) for function, own in ways.items()}
        self.references_to(targets)
        return {function: [site for site, _, _ in self.references_to(own)] for function, own in ways.items()}

    def by_function(self, sites: Iterable[int]) -> dict[int, list[int]]:
        """The offsets of these places in their functions."""
        offsets: dict[int, list[int]] = {}
        for site in sorted(sites):
            function = self.space.function_at(site)
            offsets.setdefault(function, []).append(site - function)
        return offsets

    def ways_to_call(self, functions: Iterable[int]) -> set[int]:
        """What code names in order to call these, directly or through the PLT."""
        functions = set(functions)
        symbols = (number for function in functions for number in self.space.symbols_at(function))
        return {*functions, *self.routes_to(symbols)}

    def callers_of_functions(self, functions: Iterable[int]) -> set[int]:
        found = self.references_to(self.ways_to_call(functions))
        return {self.space.function_at(site) for site, kind, _ in found if kind in (CALL, GOT_CALL)}

    def uses_of(self, symbols: Iterable[int]) -> list[Use]:
        """Where its code calls, or takes the address of, each of these symbols through the loader's binding."""
        routes = self.routes_to(symbols)
        return [
            Use(routes[target], self.space.function_at(site), kind in (CALL, GOT_CALL))
            for site, kind, target in sorted(self.references_to(routes))
        ]


def _spellings(names: Iterable[str]) -> list[str]:
    return [f"{name}{ending}" for name in names for ending in ("", "_ptsz", "_ptds")]


def _make_room(kept: dict[int, FlowGraph] | dict[int, Trace]) -> None:
    if len(kept) >= _MOST_KEPT:
        del kept[next(iter(kept))]
