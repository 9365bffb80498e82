"""Finds and names the functions of the static CUDA runtime: by their symbols, or by their code after `strip`."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING

from cudalint.cuda.runtime_functions import RUNTIME_FUNCTIONS
from cudalint.formats import elf
from cudalint.formats.scanning import occurrences
from cudalint.hostcode.behaviours import plain_name
from cudalint.hostcode.traces import Call, Event, Store
from cudalint.hostcode.tracker import Tracker
from cudalint.hostcode.values import Origin, Relative, move
from cudalint.support.context import current_run

if TYPE_CHECKING:
    from cudalint.hostcode.code import HostCode

PUSH, POP, GET_KERNEL = "__cudaPushCallConfiguration", "__cudaPopCallConfiguration", "__cudaGetKernel"

# The runtime is one object. From CUDA 11.8 to 13.5, the functions that nvcc's own code calls lie within 1,600 bytes,
# and the API follows within 450 KiB.
_COMPILER_ENTRIES_BYTES = 2048
_API_BYTES = 640 * 1024
_API_FUNCTION_BYTES = range(200, 2048)
_RECORD_SIZE = 0x78
_REPORTS = 2
_NUMBERS = {name: number for number, name in RUNTIME_FUNCTIONS.items()}
_KNOWN = {*_NUMBERS, PUSH, POP, GET_KERNEL}
_PRIVATE = ("libcudart_static_", "__cudart")
_OWN = (*_PRIVATE, "__cuda")
_OWN_OR_API = (*_OWN, "cuda")


class StaticRuntime:
    def __init__(self, code: HostCode, find_entry: Callable[[], int]) -> None:
        self._code = code
        self._find_entry = find_entry
        self._names: dict[int, str] = {}

    @cached_property
    def _entry(self) -> int:
        return self._find_entry()

    @cached_property
    def _bytes(self) -> bytes:
        return self._code.space.read(self._entry, _API_BYTES) if self._entry else b""

    @cached_property
    def code(self) -> range:
        """What is sure to be the runtime's: most of a small file. It names nothing of the program's."""
        if named := self._span_of_symbols():
            return named
        launch = (function for function in self.candidates(["cudaLaunchKernel"]) if self.name_of(function))
        return range(self._entry, next(launch, self._entry))

    @cached_property
    def _symbols(self) -> dict[int, str]:
        """The functions that a symbol table names within the runtime's reach, in order."""
        if not self._entry or not current_run().shortcuts:
            return {}
        table, reach = self._code.space.elf.symbols, range(self._entry - _API_BYTES, self._entry + _API_BYTES)
        near = table.names(number for number in table.numbers_of_kind(elf.STT_FUNC) if table.values[number] in reach)
        return dict(sorted(zip(map(table.values.__getitem__, near), near.values(), strict=True)))

    def _span_of_symbols(self) -> range:
        """From its first private function to its last, with nothing foreign between."""
        symbols, entry = self._symbols, self._entry
        earlier, later = (at for at in reversed(symbols) if at < entry), (at for at in symbols if at > entry)
        before = takewhile(lambda at: symbols[at].startswith(_OWN), earlier)
        after = takewhile(lambda at: symbols[at].startswith(_OWN_OR_API), later)
        private = [at for at in (*before, *after) if symbols[at].startswith(_PRIVATE)]
        return range(min(entry, *private), max(private)) if private and max(private) > entry else range(0)

    def candidates(self, names: Iterable[str]) -> list[int]:
        """The functions that may have one of these names."""
        found: set[int] = set()
        for name in names if self._entry else ():
            if name in _NUMBERS:
                sites = occurrences(self._bytes, self._loading(_NUMBERS[name]))
                found.update(self._code.space.function_at(self._entry + site) for site in sites)
            elif name in (PUSH, POP, GET_KERNEL):
                entries = self._code.space.functions_between(self._entry, self._entry + _COMPILER_ENTRIES_BYTES)
                found.update(function for function in entries if self.name_of(function) == name)
        return sorted(found)

    def _loading(self, number: int) -> bytes:
        if self._code.space.elf.header.machine == elf.EM_AARCH64:
            return (0x800000 | number << 5).to_bytes(3, "little")[1:]  # mov REGISTER, #number
        return b"\xbf" + number.to_bytes(4, "little")  # mov edi, number

    def name_of(self, function: int) -> str:
        """Empty for any other function."""
        distance = function - self._entry
        if not 0 <= distance < len(self._bytes):
            return ""
        symbol = self._symbols.get(function, "")
        if symbol in _KNOWN:
            return plain_name(symbol)
        if distance < _COMPILER_ENTRIES_BYTES:
            return "" if symbol.startswith(_OWN) else self._compiler_entries.get(function, "")
        if function not in self._names:
            self._names[function] = plain_name(self._api_name(function))
        return self._names[function]

    def _events(self, function: int) -> list[Event]:
        return [event for _, event in Tracker(self._code, alone=True, handlers=False).trace(function).events()]

    def _api_name(self, function: int) -> str:
        """Each API function reports its number to profilers twice, through a pointer, with a record of one size."""
        code = self._code.bytes_of(function) if self._code.space.size_of(function) in _API_FUNCTION_BYTES else b""
        if _RECORD_SIZE.to_bytes(4, "little") not in code and self._loading(_RECORD_SIZE) not in code:
            return ""
        calls = (event for event in self._events(function) if isinstance(event, Call))
        numbers = Counter(move(call.arguments[0], 0, 4) for call in calls if not isinstance(call.target, int))
        reported = [number for number, count in numbers.items() if isinstance(number, int) and count == _REPORTS]
        return RUNTIME_FUNCTIONS.get(reported[0], "cudaOther") if len(reported) == 1 else ""

    @cached_property
    def _compiler_entries(self) -> dict[int, str]:
        """Only the one that pops a launch's configuration writes through four pointers."""
        functions = list(self._code.space.functions_between(self._entry, self._entry + _COMPILER_ENTRIES_BYTES))
        outputs = {Relative(Origin("argument", number)) for number in range(4)}
        for before, function, after in zip(functions, functions[1:], functions[2:], strict=False):
            if outputs <= {event.place for event in self._events(function) if isinstance(event, Store)}:
                return {before: PUSH, function: POP, after: GET_KERNEL}
        return {}
