"""Reads what a file's constructors will register with the CUDA runtime.

The runtime knows a kernel by the address of its host *stub*, and a device variable by that of its host *shadow*.
For each source file nvcc writes a constructor like this, often inlined into one function:

    handle = __cudaRegisterFatBinary(&wrapper);
    __cudaRegisterFunction(handle, stub, "kernel_name", "kernel_name", ...);
    __cudaRegisterVar(handle, &shadow, "variable_name", "variable_name", ...);

So a call with an address and two names is a registration. That holds after `strip`, and with the static runtime, whose
functions have no names left.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile

from cudalint.formats import elf
from cudalint.hostcode.code import HostCode
from cudalint.hostcode.flow import FlowGraph
from cudalint.hostcode.instructions import ADDRESS, CALL, GOT_CALL, LOAD
from cudalint.hostcode.registered import NOTHING_REGISTERED, Registration
from cudalint.hostcode.traces import Call
from cudalint.hostcode.tracker import Tracker
from cudalint.hostcode.values import Relative, Value
from cudalint.support.context import current_run
from cudalint.support.graphs import reachable

_HOST_ADDRESS, _DEVICE_NAME = 1, 3
"""Among a registration's arguments."""
_PROLOGUE_BYTES = 64
_MERGED_CONSTRUCTOR_BYTES = 16 * 1024
_NAME_SPAN, _USUAL_NAME = 64 * 1024, 4096


class RegistrationReader:
    def __init__(self, code: HostCode, wrappers: Iterable[int]) -> None:
        self._code = code
        self._space = code.space
        self._callees: dict[int, Registration] = {}
        self._repeats = None
        if code.space.elf.header.machine == elf.EM_X86_64 and current_run().shortcuts:
            from cudalint.hostcode.repeats import RepeatedCalls

            self._repeats = RepeatedCalls(code, (_HOST_ADDRESS, _DEVICE_NAME))
        self.constructors = self._find_constructors(set(wrappers))
        """By the address of the wrapper that each hands to the runtime."""

    def read(self, wrapper: int) -> Registration:
        constructor = self.constructors.get(wrapper)
        return NOTHING_REGISTERED if constructor is None else self._from_constructor(constructor)

    def _find_constructors(self, waiting: set[int]) -> dict[int, int]:
        found: dict[int, int] = {}
        # A constructor names its wrapper before any call, unless link-time optimisation merged it with others.
        self._look_for(waiting, found, _PROLOGUE_BYTES)
        self._look_for(waiting, found, _MERGED_CONSTRUCTOR_BYTES)
        if waiting and self._code.processor.references:
            self._code.is_large_model, before = True, len(waiting)
            self._look_for(waiting, found, _MERGED_CONSTRUCTOR_BYTES // 16)
            self._code.is_large_model = len(waiting) < before
        return found

    def _look_for(self, waiting: set[int], found: dict[int, int], limit: int) -> None:
        for constructor in set(self._space.constructors).difference(found.values()):
            for site, kind, target in self._code.references_from(constructor, limit) if waiting else ():
                if kind in (CALL, GOT_CALL) and limit == _PROLOGUE_BYTES:
                    break
                # A -dc object's wrapper has a symbol, and so may be reached through the GOT.
                wrapper = self._code.address_named(kind, target) if kind == LOAD else target
                if wrapper in waiting and (limit == _PROLOGUE_BYTES or self._reaches(constructor, site, limit)):
                    waiting.remove(wrapper)
                    found[wrapper] = constructor
                    break

    def _reaches(self, constructor: int, site: int, limit: int) -> bool:
        """The compiler's start-up code has no unwind entry, and so seems part of the function before it.

        It names the end of `.data`, which is where the first wrapper often lies.
        """
        blocks = FlowGraph(self._code.processor.decode(self._code.bytes_of(constructor, limit), constructor)).blocks
        reached = reachable([constructor], lambda start: blocks[start].successors if start in blocks else ())
        return any(site in dict(blocks[start].instructions) for start in reached if start in blocks)

    def receiver_of(self, wrapper: int) -> int:
        """The function to which a wrapper's constructor hands it, or 0."""
        constructor = self.constructors.get(wrapper)
        references = self._code.references_from(constructor, _MERGED_CONSTRUCTOR_BYTES) if constructor else []
        after = dropwhile(lambda reference: reference[2] != wrapper, references)
        receiver = next((target for _, kind, target in after if kind == CALL), 0)
        return 0 if self._code.is_retpoline(receiver) else receiver

    def _from_constructor(self, constructor: int) -> Registration:
        own = self._scan(constructor)
        if own.kernels or own.variables:
            return own
        # Addresses first: nvcc passes its registering function as a callback, and clang calls its own.
        named = sorted(self._code.references_from(constructor), key=lambda reference: reference[1] != ADDRESS)
        for _, kind, function in named:
            if kind != LOAD and self._space.is_function(function):
                if function not in self._callees:
                    self._callees[function] = self._scan(function)
                callee = self._callees[function]
                if callee.kernels or callee.variables:
                    return callee._replace(functions=(constructor, function))
        return own

    def _scan(self, function: int) -> Registration:
        calls = self._repeats.read(function) if self._repeats and not self._code.is_large_model else None
        if calls and self._code.is_retpoline(calls[0][0]):
            calls = None
        kernels: dict[int, int] = {}
        variables: dict[int, int] = {}
        space, got_entries = self._space, self._space.got_entries
        callee = 0
        through_got = False
        # A constructor's stubs nearly all lie in one section, as do its shadows and its names.
        stubs = shadows = names = range(0)
        for target, host, name in self._tracked_calls(function) if calls is None else calls:
            if name not in names:
                if not space.is_constant(name):
                    continue
                names = self._extent(name)
            own, callee = host, target
            if host in got_entries:
                own, through_got = space.own_address(got_entries[host]), True
            elif host not in stubs and host not in shadows and space.is_got(host):
                own = host = space.pointer(host)
            if own not in stubs and own not in shadows:
                stubs, shadows = (self._extent(own), shadows) if space.is_code(own) else (stubs, self._extent(own))
            (kernels if own in stubs else variables)[name] = host
        return Registration(self._named(kernels), self._named(variables), (function,), through_got, callee)

    def _extent(self, address: int) -> range:
        section = self._space.section_at(address)
        return range(section.address, section.address + section.size) if section else range(0)

    def _tracked_calls(self, function: int) -> Iterator[Sequence[int]]:
        for _, call in Tracker(self._code, alone=True).trace(function).events():
            if isinstance(call, Call):
                host, name = self._address(call.arguments[_HOST_ADDRESS]), call.arguments[_DEVICE_NAME]
                if self._space.section_at(host) and isinstance(name, int):
                    yield self._address(call.target), host, name

    def _address(self, value: Value) -> int:
        if isinstance(value, Relative) and value.origin.kind == "symbol":
            return next(filter(self._space.is_got, self._space.got_entries_of(value.origin.key)), 0)
        return value if isinstance(value, int) else 0

    def _named(self, hosts: dict[int, int]) -> dict[str, int]:
        """Turn the addresses of names into names. Those of one fatbin lie together, so one read gets most."""
        named = {}
        addresses = sorted(hosts)
        first, block = 0, ""
        for index, address in enumerate(addresses):
            end = block.find("\0", address - first)
            if end < 0:
                last = addresses[bisect_right(addresses, address + _NAME_SPAN, index) - 1]
                first, block = (address, self._space.read(address, last - address + _USUAL_NAME).decode("latin-1"))
                end = block.find("\0")
            name = block[address - first : end] if end >= 0 else self._space.string(address) or ""
            if name.startswith("_Z") or name.replace("$", "_").isidentifier():
                named[name if len(name) < _USUAL_NAME else self._space.elf.counted(name)] = hosts[address]
        return named
