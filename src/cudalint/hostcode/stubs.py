"""A kernel's host stub: the function that stands for it, and that hands a launch to the runtime.

    void k(int* p) { __device_stub__Z1kPi(p); }                 // for a template, through one more wrapper
    void __device_stub__Z1kPi(int* p) {
      __cudaPopCallConfiguration(&grid, &block, &shared, &stream);
      cudaLaunchKernel(k, grid, block, arguments, shared, stream);
    }

Optimisation may fold these into each other, or into their caller.
"""

from collections.abc import Container, Iterator
from itertools import chain

from cudalint.formats import elf
from cudalint.formats.scanning import occurrences
from cudalint.hostcode.call_sites import sites_in
from cudalint.hostcode.code import HostCode
from cudalint.hostcode.instructions import CALL, GOT_CALL, Reference
from cudalint.hostcode.static_runtime import POP, PUSH
from cudalint.support.context import current_run

LAUNCH_KERNEL = "cudaLaunchKernel"
_WRAPPERS = 3
_SANITIZERS = ("__asan_", "__tsan_", "__msan_", "__ubsan_", "__hwasan_", "__sanitizer_")
_NULL_KERNEL = (b"\x31\xff", b"\xbf\0\0\0\0")  # xor edi, edi; mov edi, 0
_NULL_ARGUMENTS = (b"\x45\x31\xc9", b"\x41\xb9\0\0\0\0")  # xor r9d, r9d; mov r9d, 0
_ARGUMENT_SET_UP_BYTES = 96
"""The null launch is `cudaLaunchKernel(0, 0, 0, 0, 0, 0)`, whose arguments take 47 bytes without optimisation."""


def _addresses_in_chain(code: HostCode, function: int) -> Iterator[int]:
    """The addresses that a function takes: itself or, if it is a mere wrapper, through the functions that it calls."""
    level = {function}
    for _ in range(_WRAPPERS):
        callees: set[int] = set()
        for caller in level:
            inside = range(caller + 1, caller + code.space.size_of(caller))
            references = code.references_from(caller)
            calls = [(kind, target) for _, kind, target in references if kind in (CALL, GOT_CALL)]
            taken = [code.address_named(kind, at) for _, kind, at in references if kind not in (CALL, GOT_CALL)]
            yield from taken
            # A wrapper decides nothing. A stack protector gives it one branch, and a sanitizer any number.
            if sum(target in inside for _, target in calls) <= 1 or current_run().once(_is_sanitized, code):
                callees.update(code.address_named(*call) for call in calls if call[1] not in inside)
                callees.update(taken if any(map(code.is_retpoline, callees)) else ())
        level = set(filter(code.space.is_function, callees))


def _is_sanitized(code: HostCode) -> bool:
    return any(name.startswith(_SANITIZERS) for name in code.space.imports)


def may_be_stub(code: HostCode, function: int) -> bool:
    """Spares reading the registrations of a large dependency: a stub hands its own address to the runtime."""
    return not current_run().shortcuts or function in _addresses_in_chain(code, function)


def stub_behind(code: HostCode, function: int, stubs: Container[int]) -> int:
    """The stub that a function is, or is the inner part of. Else 0."""
    if function in stubs:
        return function
    known = code.known_stubs_behind
    if function not in known:
        known[function] = _stub_leading_to(code, function, stubs)
    return known[function]


def _stub_leading_to(code: HostCode, function: int, stubs: Container[int]) -> int:
    references = code.references_from(function)
    taken = (code.address_named(kind, at) for _, kind, at in references if kind not in (CALL, GOT_CALL))
    stub = next(filter(stubs.__contains__, chain(taken, _addresses_in_chain(code, function))), 0)
    # Any function may take a stub's address. The inner part is the one that the stub itself leads to.
    return stub if stub and (_pops_configuration(code, references) or _is_part_of(code, function, stub)) else 0


def _is_part_of(code: HostCode, function: int, stub: int) -> bool:
    callees = code.functions_named_by(stub)
    return function in callees.union(*map(code.functions_named_by, callees))


def _pops_configuration(code: HostCode, references: list[Reference]) -> bool:
    """For an inner part that the compiler also inlined into its stub."""
    names = {code.callee(target)[1] for _, kind, target in references if kind in (CALL, GOT_CALL)}
    return POP in names and PUSH not in names


def null_launchers(code: HostCode, piece: range) -> set[int]:
    """The functions in a piece of code that launch a null kernel.

    nvcc makes that the stub of a template kernel that its device passes did not instantiate.
    """
    entries = code.entries_of(LAUNCH_KERNEL)
    if not entries:
        return set()
    if code.space.elf.header.machine == elf.EM_X86_64 and current_run().shortcuts and not code.is_large_model:
        functions = set[int]()
        for start in _null_set_ups(code, piece):
            following = code.space.read(start, _ARGUMENT_SET_UP_BYTES + 4)
            sites = code.processor.candidates(following, start, entries, code.space.fixed)
            functions.update(map(code.space.function_at, sites))
    else:
        near = code.functions_near(piece, entries)
        functions = {one for one in near if any(target in entries for _, _, target in code.references_from(one))}
    return {function for function in functions if _launches_null(code, function)}


def _null_set_ups(code: HostCode, piece: range) -> Iterator[int]:
    """Where the last argument in a register is made 0, with the first nearby. That is rarer than a call of the PLT."""
    data, reach = code.read_piece(piece), _ARGUMENT_SET_UP_BYTES
    short, long = _NULL_KERNEL
    for spelling in _NULL_ARGUMENTS:
        for at in occurrences(data, spelling):
            around = data[at - reach : at + reach]
            if len(around) < 2 * reach or short in around or long in around:
                yield piece.start + at


def _launches_null(code: HostCode, function: int) -> bool:
    calls = (site.call for site in sites_in(code.trace(function)) if site.can_run)
    return any(call.name == LAUNCH_KERNEL and call.arguments[0] == 0 for call in calls)
