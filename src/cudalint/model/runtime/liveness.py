"""Which host functions of a process can run: live, dead, or unknown.

Interposition leaves dead code behind: a library keeps its copy of a function, and nothing calls it. A faulty launch
in such a copy is harmless. The search runs backwards from the functions in question, since a large library has
few of those and very many others. A function is live only where a chain of references shows it, however long.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from cudalint.binary import Module
from cudalint.formats import elf
from cudalint.model.load.loader import Process

if TYPE_CHECKING:
    from cudalint.hostcode.code import Use

type Function = tuple[Module, int]
Life = Literal["live", "dead", "unknown"]


class Liveness:
    def __init__(self, process: Process, twins: Sequence[Module] = ()) -> None:
        """`twins` are other executables that load the same libraries. What one of them calls is live too."""
        self._process = process
        self._twins = twins
        self._users: dict[Function, set[Function]] = {}
        self._used_by: dict[Function, list[Function]] = {}
        self._live: set[Function] = set()
        self._only_in_tables: set[Function] = set()

    def of(self, module: Module, functions: Iterable[int]) -> dict[int, Life]:
        asked = {(module, function) for function in functions}
        # All that leads to a function in question, as far as it has been searched.
        seen: set[Function] = set()
        frontier = asked - self._live
        while frontier and not asked <= self._live:
            for owner in {owner for owner, _ in frontier}:
                self._find_users(owner, {at for other, at in frontier if other is owner})
            seen |= frontier
            frontier = (
                {user for function in frontier - self._live for user in self._users[function]} - seen - self._live
            )
        unsure = any(_hides_references(owner) for owner in {owner for owner, _ in seen})
        return {at: "live" if (module, at) in self._live else "unknown" if unsure else "dead" for _, at in asked}

    def live(self, module: Module, functions: Iterable[int]) -> set[int]:
        return {function for function, life in self.of(module, functions).items() if life == "live"}

    def live_uses(self, module: Module, symbols: Iterable[int]) -> list[Use]:
        """The uses of these symbols by code that can run, their registration aside."""
        symbols = list(symbols)
        uses = module.code.uses_of(symbols) if symbols and module.has_readable_code else []
        uses = [use for use in uses if use.function not in module.registering_functions]
        live = self.live(module, (use.function for use in uses))
        return [use for use in uses if use.function in live]

    def users_of(self, module: Module, function: int) -> set[Function]:
        """All the functions that call it or take its address, live or not."""
        users = {(module, module.space.function_at(site)) for site, _, _ in module.code.references_to([function])}
        for number in module.space.symbols_at(function):
            for user, theirs in self._process.bound_to(module, module.dynamic.symbols[number]):
                users.update((user, use.function) for use in user.code.uses_of([theirs]))
        return users - {(module, function)}

    def is_only_in_tables(self, module: Module, function: int) -> bool:
        """Whether a live function owes that to no more than a pointer in data, which nothing need ever pick."""
        return (module, function) in self._only_in_tables

    def _make_live(self, function: Function, by_table: bool = False) -> None:
        pending = [function]
        while pending:
            current = pending.pop()
            if current not in self._live or (current in self._only_in_tables and not by_table):
                self._live.add(current)
                (self._only_in_tables.add if by_table else self._only_in_tables.discard)(current)
                pending += self._used_by.get(current, ())

    def _find_users(self, module: Module, addresses: set[int]) -> None:
        addresses = {address for address in addresses if (module, address) not in self._users}
        routes: dict[Module, dict[int, int]] = {}
        instantiations: set[int] = set()
        for address in addresses:
            self._users[module, address] = set()
            if address == module.elf.header.entry or address in module.space.constructors:
                self._make_live((module, address))
            elif address in module.space.pointers_in_data:
                self._make_live((module, address), by_table=True)
            for symbol in map(module.dynamic.symbols.__getitem__, module.space.symbols_at(address)):
                references = list(self._process.bound_to(module, symbol))
                for user, number in references:
                    routes.setdefault(user, {})[number] = address
                if self._is_entry_point(module, symbol, references):
                    self._make_live((module, address))
                elif self._open_to_callers(module) and not references and not self._loses(module, symbol):
                    instantiations.add(address)
        if module.has_readable_code:
            self._search_code(module, {at for at in addresses if (module, at) not in self._live}, routes)
        # A weak export that nothing here uses is an explicit instantiation, made for callers outside.
        for address in instantiations:
            if not self._users[module, address]:
                self._make_live((module, address))

    def _search_code(self, module: Module, wanted: set[int], routes: dict[Module, dict[int, int]]) -> None:
        for site, _, address in module.code.references_to(wanted):
            self._add_user((module, address), (module, module.space.function_at(site)))
        for user, targets in routes.items():
            for use in user.code.uses_of(number for number, address in targets.items() if address in wanted):
                self._add_user((module, targets[use.symbol]), (user, use.function))

    def _add_user(self, function: Function, user: Function) -> None:
        """Registering a stub is no use of it. The function that does so is itself used by the constructor."""
        if user[1] not in user[0].registering_functions or function[1] in function[0].registering_functions:
            self._users[function].add(user)
            self._used_by.setdefault(user, []).append(function)
            if user in self._live:
                self._make_live(function, user in self._only_in_tables)

    def _is_entry_point(self, module: Module, symbol: elf.Symbol, references: list[tuple[Module, int]]) -> bool:
        for user, number in references:
            in_table = not all(map(user.space.is_got, user.dynamic.got_entries_by_symbol[number]))
            if in_table or not (user.has_device_code or user.dynamic.symbols[number].defined):
                return True
        if symbol.name in self._imported_by_twins and not self._loses(module, symbol):
            return True
        if symbol.binding != elf.STB_GLOBAL or not self._open_to_callers(module) or module.kernel_at(symbol.value):
            return False
        if "__device_stub_" in symbol.name:
            return False
        # dlsym finds a library's own function even where it loses the global lookup, and is used on C names.
        by_name = self._process.is_opened(module) and not symbol.name.startswith("_Z")
        return by_name or not self._loses(module, symbol)

    @cached_property
    def _imported_by_twins(self) -> set[str]:
        return {name for twin in self._twins for name in twin.dynamic.imports}

    def _open_to_callers(self, module: Module) -> bool:
        """Whether code that is not in view may call it: anything but a known executable and its dependencies."""
        return self._process.entry_of(module) is not self._process.executable

    def _loses(self, module: Module, symbol: elf.Symbol) -> bool:
        """Whether an outside caller, linked to all the libraries, would get another module's function."""
        return self._process.first_exporter(module, symbol.name) not in (None, module)


def _hides_references(module: Module) -> bool:
    return not module.has_readable_code or not module.space.knows_its_functions
