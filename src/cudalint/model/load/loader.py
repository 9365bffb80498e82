"""What glibc's loader does: which modules a process gets, and which definition each symbol binds to.

Every module has a list of *scopes*, and a symbol binds to the first definition in them, weak or not. The
global scope is the executable and its dependencies, breadth first. A library opened with dlopen searches the global
scope as it then is, and next its own dependencies; RTLD_GLOBAL then adds these to the global scope.
"""

import os
from array import array
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import compress, takewhile
from typing import Literal, NamedTuple

from cudalint.binary import Module
from cudalint.formats import elf
from cudalint.formats.dynamic import Version, gnu_hash
from cudalint.formats.source import File
from cudalint.model.load.search import Found, LibrarySearch
from cudalint.support.context import current_run

Entry = Literal["executable", "linked", "preloaded", "local", "global"]
"""How a module that nothing needs comes into the process. The last two are dlopen's modes."""


class Definition(NamedTuple):
    module: Module
    symbol: elf.Symbol


class Scope:
    """Modules in lookup order. It only grows, so its first N modules are the scope as it once was."""

    def __init__(self) -> None:
        self.modules: list[Module] = []
        self._members: set[Module] = set()
        self._candidates: dict[tuple[str, int], list[Module]] = {}

    def add(self, module: Module) -> None:
        if module not in self._members:
            self._members.add(module)
            self.modules.append(module)

    def candidates(self, name: str, length: int) -> list[Module]:
        """Those of its first `length` modules that have a symbol with the name's hash."""
        if (name, length) not in self._candidates:
            wanted = gnu_hash(name) | 1
            self._candidates[name, length] = [m for m in self.modules[:length] if wanted in m.dynamic.hash_set]
        return self._candidates[name, length]


_Scopes = tuple[tuple[Scope, int], ...]
"""Where a module's symbols are looked up: each scope, and its length at that time."""


class Process:
    def __init__(self, search: LibrarySearch) -> None:
        self.search = search
        self.executable: Module | None = None
        self.root: Module | None = None
        """For a folder or a package: the file for whose sake the process was made."""
        self.entries: dict[Module, Entry] = {}
        self.chains: dict[Module, tuple[Found, ...]] = {}
        """Each module, in load order, with the chain of modules that brought it in."""
        self.dependencies: dict[Module, list[Module]] = {}
        self.missing: dict[Module, list[str]] = {}
        self.start_order: list[Module] = []
        """The order in which the modules' constructors run."""
        self._by_name: dict[str, Module] = {}
        self._by_file: dict[object, Module] = {}
        self._global = Scope()
        self._scopes: dict[Module, _Scopes] = {}
        self._users_of_scopes: dict[_Scopes, tuple[Module, ...]] = {}
        self._not_found: dict[_Scopes, list[str]] = {}
        self._rivals: dict[Module, tuple[Module, ...]] = {}

    @property
    def modules(self) -> list[Module]:
        return list(self.chains)

    def copy(self) -> Process:
        """One that can go on to open other libraries than this one."""
        other = Process(self.search)
        vars(other).update({name: value.copy() for name, value in vars(self).items() if isinstance(value, dict | list)})
        other.executable, other.root = self.executable, self.root
        for module in self._global.modules:
            other._global.add(module)
        return other

    def start(self, executable: Module | None, linked: Sequence[Module], preloaded: Sequence[Module]) -> None:
        """Load a program. `linked` are further dependencies of it; without an executable, its only ones."""
        self.executable = executable
        first: list[Module] = []
        if executable:
            self._enter(executable, "executable")
            first = [executable]
        for library in preloaded:
            self._enter(library, "preloaded")
        # What a host has loaded already comes, with all its dependencies, before what it opens later.
        first += [*preloaded, *self._resolve_dependencies(executable)] if executable else self._closure(preloaded)
        for library in linked:
            self._enter(library, "linked")
        closure = self._closure([*first, *linked])
        for module in closure:
            self._global.add(module)
        self._finish(closure, ((self._global, len(closure)),))

    def open(self, library: Module, entry: Entry, deep_binding: bool = False, opener: Module | None = None) -> None:
        """dlopen, which is global unless `entry` is "local". RTLD_DEEPBIND puts the library's own scope first."""
        self._enter(library, entry, opener)
        own = Scope()
        for module in self._closure([library]):
            own.add(module)
        scopes = ((self._global, len(self._global.modules)), (own, len(own.modules)))
        self._finish(own.modules, scopes[::-1] if deep_binding else scopes)
        for module in own.modules if entry != "local" else ():
            self._global.add(module)

    def _enter(self, module: Module, entry: Entry, opener: Module | None = None) -> None:
        if module not in self.chains:
            self.entries[module] = entry
            parent = opener or self.executable
            self._add(Found(module, module.path), self.chains.get(parent, ()) if parent else ())

    def _add(self, found: Found, parents: tuple[Found, ...]) -> None:
        if found.module not in self.chains:
            self.chains[found.module] = (found, *parents)
            self._by_file.setdefault(_file_of(found.module), found.module)
            if soname := found.module.dynamic.soname:
                self._by_name.setdefault(soname, found.module)

    def _resolve_dependencies(self, module: Module) -> list[Module]:
        if module not in self.dependencies:
            self.dependencies[module] = []
            for name in module.dynamic.needed:
                if found := self.would_open(module, name):
                    self._add(found, self.chains[module])
                    self._by_name[name] = found.module
                    self.dependencies[module].append(found.module)
                else:
                    self.missing.setdefault(module, []).append(name)
        return self.dependencies[module]

    def would_open(self, module: Module, name: str) -> Found | None:
        """The library that `module` gets when it asks for `name`, as a DT_NEEDED entry or through dlopen."""
        if loaded := self._by_name.get(name):
            return self.chains[loaded][0]
        found = self.search.find(name, self.chains[module])
        same_file = found and self._by_file.get(_file_of(found.module))
        return self.chains[same_file][0] if same_file else found

    def brought_by(self, module: Module) -> list[Module]:
        """Itself, and all that it depends on."""
        return self._closure([module])

    def _closure(self, first: Sequence[Module]) -> list[Module]:
        seen = dict.fromkeys(first)
        queue = deque(seen)
        while queue:
            for dependency in self._resolve_dependencies(queue.popleft()):
                if dependency not in seen:
                    seen[dependency] = None
                    queue.append(dependency)
        return list(seen)

    def _finish(self, closure: Sequence[Module], scopes: _Scopes) -> None:
        """Constructors run from the end of the list, but each module's dependencies before it."""
        new = tuple(module for module in closure if module not in self._scopes)
        self._users_of_scopes[scopes] = self._users_of_scopes.get(scopes, ()) + new
        for last in reversed(closure):
            stack = [(last, iter(self.dependencies[last]))] if last not in self._scopes else []
            self._scopes.setdefault(last, scopes)
            while stack:
                dependency = next((dependency for dependency in stack[-1][1] if dependency not in self._scopes), None)
                if dependency is None:
                    self.start_order.append(stack.pop()[0])
                else:
                    self._scopes[dependency] = scopes
                    stack.append((dependency, iter(self.dependencies[dependency])))

    def searched_by(self, module: Module) -> Iterator[Module]:
        """The modules in which its symbols are looked up, in order."""
        return (other for scope, length in self._scopes[module] for other in scope.modules[:length])

    def not_found_for(self, module: Module) -> list[str]:
        """The libraries that were not found, and in which its symbols would have been looked up."""
        scopes = self._scopes[module]
        if scopes not in self._not_found:
            names = (name for other in self.searched_by(module) for name in self.missing.get(other, ()))
            self._not_found[scopes] = list(dict.fromkeys(names))
        return self._not_found[scopes]

    def bind(self, module: Module, symbol_number: int) -> Definition | None:
        """The definition that a module's reference to one of its dynamic symbols reaches."""
        symbol = module.dynamic.symbols[symbol_number]
        if symbol.defined and (module.dynamic.symbolic or symbol.visibility or symbol.binding == elf.STB_LOCAL):
            return Definition(module, symbol)
        return self._look_up(module, symbol_number, skip=None)

    def original_of(self, executable: Module, symbol_number: int) -> Definition | None:
        """The library variable of which a COPY relocation gave the executable a copy."""
        return self._look_up(executable, symbol_number, skip=executable)

    def _look_up(self, module: Module, symbol_number: int, skip: Module | None) -> Definition | None:
        name, version = module.dynamic.symbols[symbol_number].name, module.dynamic.version(symbol_number)
        for scope, length in self._scopes[module]:
            for other in scope.candidates(name, length):
                if other is not skip and (symbol := _offered(other, name, version)):
                    return Definition(other, symbol)
        return None

    def bound_to(self, module: Module, symbol: elf.Symbol) -> Iterator[tuple[Module, int]]:
        """The modules whose symbol of that name is bound to this definition, with that symbol's number."""
        for scopes, users in self._users_of_scopes.items():
            within_reach = self._can_reach(scopes, module, symbol.name)
            for user in users if within_reach else [module] if scopes == self._scopes[module] else ():
                for number in user.dynamic.numbers_of(symbol.name):
                    if number in user.dynamic.got_entries_by_symbol and self.bind(user, number) == (module, symbol):
                        yield user, number

    def _can_reach(self, scopes: _Scopes, module: Module, name: str) -> bool:
        """An earlier definition without a version ends every search."""
        for scope, length in scopes:
            for other in scope.candidates(name, length):
                if other is module:
                    return True
                if current_run().once(_has_unversioned, other, name):
                    return False
        return False

    def interposed(self, module: Module) -> dict[int, Definition]:
        """The symbols that a module defines and uses, but for which it gets another module's definition."""
        return current_run().once(_won_by, module, self.rivals(module))

    def rivals(self, module: Module) -> tuple[Module, ...]:
        """The modules from which it gets a symbol that it defines and uses, in lookup order."""
        if module not in self._rivals:
            earlier = takewhile(lambda other: other is not module, self.searched_by(module))
            sharing = (other for other in dict.fromkeys(earlier) if current_run().once(_share_a_hash, module, other))
            self._rivals[module] = current_run().once(_winners_among, module, tuple(sharing))
        return self._rivals[module]

    def first_exporter(self, module: Module, name: str) -> Module | None:
        """Of the modules in which this one's symbols are looked up, the first that defines a name."""
        candidates = (other for scope, length in self._scopes[module] for other in scope.candidates(name, length))
        return next((other for other in candidates if other.dynamic.exported(name)), None)

    def is_opened(self, module: Module) -> bool:
        """Whether it comes in through dlopen."""
        return self.entries.get(module) in ("local", "global")

    def entry_of(self, module: Module) -> Module:
        """The module that nothing needs, and through which this one came in."""
        return next(link.module for link in self.chains[module] if link.module in self.entries)


def contested(module: Module, other: Module) -> dict[int, Definition]:
    """The symbols of its own that a module would get from another, if that came first."""
    return current_run().once(_find_contested, module, other)


def _winners_among(module: Module, earlier: tuple[Module, ...]) -> tuple[Module, ...]:
    """Once the first has won what they all define, the others need no look."""
    winners = []
    undecided = dict(zip(*current_run().once(_own_and_used, module), strict=True)) if earlier else {}
    for other in earlier:
        if not other.dynamic.hash_set.isdisjoint(undecided.values()):
            won = undecided.keys() & contested(module, other)
            winners += [other] if won else []
            for number in won:
                del undecided[number]
    return tuple(winners)


def _won_by(module: Module, rivals: tuple[Module, ...]) -> dict[int, Definition]:
    return {number: winning for other in reversed(rivals) for number, winning in contested(module, other).items()}


def _own_and_used(module: Module) -> tuple[Sequence[int], Sequence[int]]:
    """The numbers and hashes of the symbols that it may define, and reaches through the loader."""
    dynamic = module.dynamic
    numbers, hashes = ((), ()) if dynamic.symbolic else dynamic.hashes
    is_used = list(map(dynamic.got_entries_by_symbol.__contains__, numbers)) if numbers else []
    return array("I", compress(numbers, is_used)), array("I", compress(hashes, is_used))


def _share_a_hash(module: Module, other: Module) -> bool:
    return not module.dynamic.hash_set.isdisjoint(other.dynamic.hash_set)


def _find_contested(module: Module, other: Module) -> dict[int, Definition]:
    """Comparing hashes spares decoding every name."""
    dynamic = module.dynamic
    numbers, hashes = current_run().once(_own_and_used, module)
    used = compress(numbers, map(other.dynamic.hash_set.__contains__, hashes))
    won = {}
    for number, symbol in dynamic.symbols.pick(used).items():
        is_open = symbol.defined and not symbol.visibility and symbol.binding != elf.STB_LOCAL
        if is_open and (theirs := _offered(other, symbol.name, dynamic.version(number))):
            won[number] = Definition(other, theirs)
    return won


def _file_of(module: Module) -> object:
    store = module.source.store
    return store.identity if isinstance(store, File) else module


def _offered(module: Module, name: str, wanted: Version) -> elf.Symbol | None:
    """A non-PIE executable's undefined symbol with a value is passed over: it leads on to the definition."""
    versions = [
        (module.dynamic.version(number), symbol)
        for number, symbol in module.dynamic.find(name)
        if symbol.defined and symbol.visible
    ]
    if wanted.name:
        fitting = [symbol for version, symbol in versions if version.name in (wanted.name, "")]
    else:
        current = [symbol for version, symbol in versions if not version.hidden]
        fitting = [symbol for version, symbol in versions if version.number <= 2] or current[: len(current) == 1]
    return fitting[0] if fitting else None


def _has_unversioned(module: Module, name: str) -> bool:
    found = module.dynamic.find(name)
    return any(one.defined and one.visible and module.dynamic.version(number).number <= 1 for number, one in found)


def library_names(module: Module) -> set[str]:
    """The names by which another module may ask for it."""
    return {module.soname, os.path.basename(module.path)}
