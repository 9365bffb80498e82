"""Two shapes of kernel launch in x86-64 code that no symbol or relocation gives away."""

import re
from collections.abc import Iterator

from cudalint.formats.references import CALL, SLOT_CALL, Reference
from cudalint.formats.scanning import find, occurrences

# Patterns are compiled where they are used: few checks get that far, and all would pay at start-up.
_RESULT_TESTED = rb"(?s)\x85\xc0.{0,24}?(?:([\x74\x75])(.)|\x0f([\x84\x85])(.{4}))"
_NEXT_CALL = (
    rb"(?s)(?<![\x48\x49\x4c\x4d][\x89\x83])\xe8...[\0-\x0f\xf0-\xff]"
    rb"|(\xff[\xd0-\xd7\xe0-\xe7]|\xff\x54\x24|\xff\x14[\xc0-\xff])"
)
_JUMPS_IF_ZERO = (b"\x74", b"\x84")
_ARGUMENT_BYTES = 256

# A block size of dim3(0), as optimised code and as unoptimised code passes it.
_EMPTY_DIMENSIONS = (b"\x41\xb8\x01\0\0\0", b"\x41\x89\xf0\x48\x89\xd6\x89\xc2\xbf\0\0\0\0")
_NULL_FIRST_AND_SIXTH = (rb"\x31\xff|\xbf\0\0\0\0", rb"\x45\x31\xc9|\x41\xb9\0\0\0\0")
_CALL = rb"(?<![\x48\x49\x4c\x4d]\x89)\xe8|\xff\x15"
_PUSH_ZERO = b"\x6a\0"
_REACH = 96
# The numbers under which cudaLaunchKernel, and its twin for per-thread streams, report to profilers.
_LAUNCH_IDS = (b"\xbf\xd3\0\0\0", b"\xbf\xd6\0\0\0")
_LONGEST_ENTRY = 2048


def launches_through_register(function: bytes, after_push: int) -> bool:
    """Whether `pointer<<<...>>>()` follows the call that stores a launch's configuration.

    That call's result is tested, and where it is zero the next call is the launch.
    """
    test = re.compile(_RESULT_TESTED).search(function, after_push, after_push + 64)
    if test is None:
        return False
    start = test.end()
    if (test[1] or test[3]) in _JUMPS_IF_ZERO:
        start += int.from_bytes(test[2] or test[4], "little", signed=True)
    call = re.compile(_NEXT_CALL).search(function, start, start + _ARGUMENT_BYTES) if start >= 0 else None
    return bool(call and call[1])


def null_launches(code: bytes, address: int) -> Iterator[Reference]:
    """Each call that looks like `cudaLaunchKernel(0, 0, 0, 0, 0, 0)`.

    nvcc makes that the stub of a template kernel that its device passes did not instantiate.
    """
    for needle in _EMPTY_DIMENSIONS:
        for at in occurrences(code, needle):
            if find(code, _PUSH_ZERO, max(0, at - _REACH), at + _REACH) < 0:
                continue
            call = re.compile(_CALL).search(code, at, at + _REACH)
            setup = code[max(0, call.start() - _REACH) : call.start()] if call else b""
            if call and setup.count(_PUSH_ZERO) > 1 and all(re.search(zero, setup) for zero in _NULL_FIRST_AND_SIXTH):
                site = address + call.end()
                distance = int.from_bytes(code[call.end() : call.end() + 4], "little", signed=True)
                yield site, CALL if len(call[0]) == 1 else SLOT_CALL, site + 4 + distance


def is_launch_entry(function: bytes) -> bool:
    """Whether a function is the static runtime's cudaLaunchKernel, which `strip` leaves no name."""
    return len(function) < _LONGEST_ENTRY and any(mark in function for mark in _LAUNCH_IDS)
