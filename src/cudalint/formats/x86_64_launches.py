"""Two shapes of kernel launch in x86-64 code that no symbol or relocation gives away."""

import re
from collections.abc import Iterator

from cudalint.formats.references import CALL, SLOT_CALL, Reference

_RESULT_TESTED = re.compile(rb"\x85\xc0.{0,24}?(?:([\x74\x75])(.)|\x0f([\x84\x85])(.{4}))", re.DOTALL)
_NEXT_CALL = re.compile(
    rb"(?<![\x48\x49\x4c\x4d][\x89\x83])\xe8...[\0-\x0f\xf0-\xff]|(\xff[\xd0-\xd7\xe0-\xe7]|\xff\x54\x24)",
    re.DOTALL,
)
_JUMPS_IF_ZERO = (b"\x74", b"\x84")
_ARGUMENT_BYTES = 256

# A block size of dim3(0), as optimised code and as unoptimised code passes it.
_EMPTY_DIMENSIONS = (b"\x41\xb8\x01\0\0\0", b"\x41\x89\xf0\x48\x89\xd6\x89\xc2\xbf\0\0\0\0")
_NULL_FIRST_ARGUMENT = re.compile(rb"\x31\xff|\xbf\0\0\0\0")
_CALL = re.compile(rb"\xe8|\xff\x15")
_PUSH_ZERO = b"\x6a\0"
_REACH = 80


def launches_through_register(function: bytes, after_push: int) -> bool:
    """Whether `pointer<<<...>>>()` follows the call that stores a launch's configuration.

    That call's result is tested, and where it is zero the next call is the launch.
    """
    test = _RESULT_TESTED.search(function, after_push, after_push + 64)
    if test is None:
        return False
    start = test.end()
    if (test[1] or test[3]) in _JUMPS_IF_ZERO:
        start += int.from_bytes(test[2] or test[4], "little", signed=True)
    call = _NEXT_CALL.search(function, start, start + _ARGUMENT_BYTES) if start >= 0 else None
    return bool(call and call[1])


def null_launches(code: bytes, address: int) -> Iterator[Reference]:
    """Each call that looks like `cudaLaunchKernel(0, 0, 0, 0, 0, 0)`.

    nvcc makes that the stub of a template kernel that its device passes did not instantiate.
    """
    for needle in _EMPTY_DIMENSIONS:
        at = -1
        while (at := code.find(needle, at + 1)) >= 0:
            start = max(0, at - _REACH)
            if code.count(_PUSH_ZERO, start, at + _REACH) >= 2:
                for call in _CALL.finditer(code, at, at + _REACH):
                    if _NULL_FIRST_ARGUMENT.search(code, start, call.start()):
                        site = address + call.end()
                        distance = int.from_bytes(code[call.end() : call.end() + 4], "little", signed=True)
                        yield site, CALL if len(call[0]) == 1 else SLOT_CALL, site + 4 + distance
