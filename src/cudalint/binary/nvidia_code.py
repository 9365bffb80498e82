"""Knows NVIDIA's own host code by its content: the runtime, static or shared, and the driver's stub."""

from collections import Counter

from cudalint import cuda
from cudalint.formats.device_code import Toolkit
from cudalint.formats.dynamic import Dynamic
from cudalint.formats.elf import ET_EXEC, Elf
from cudalint.formats.scanning import occurrences
from cudalint.hostcode.address_space import AddressSpace
from cudalint.support import limits

_RUNTIME_MARK = b"/cudart.shm."
_STORE = b"\xc7\x07"  # movl $N, (%rdi)
_PIECE = 4 * limits.MIB
_ERROR_34 = (b"\x22\0\0\0", b"\x40\x04\x80\x52")  # As x86-64 and AArch64 load it.


def has_static_runtime(file: Elf, dynamic: Dynamic, has_device_code: bool) -> bool:
    imports = dynamic.imports.keys()
    if not imports and file.header.type == ET_EXEC:  # Linked with -static.
        return has_device_code
    # The runtime opens the driver by name, so a file that cannot do so does not hold it.
    if "dlopen" not in imports or imports & {"__cudaRegisterFatBinary", "__cudaUnregisterFatBinary"}:
        return False
    strings = file.by_name.get(".rodata") if "shm_open" in imports else None
    return has_device_code or (strings is not None and file.contents(strings).find(_RUNTIME_MARK) >= 0)


def runtime_version(file: Elf) -> Toolkit | None:
    """No string holds it. It is a constant that cudaRuntimeGetVersion stores, in two places."""
    stored: list[int] = []
    for code in map(file.contents, file.sections_named(".text")):
        for start in range(0, code.size, _PIECE):
            piece = code.peek(start, _PIECE + 5)
            stored += [
                int.from_bytes(piece[at + 2 : at + 6], "little") for at in occurrences(piece, _STORE, 0, _PIECE + 1)
            ]
    twice = [number for number, count in Counter(stored).items() if count == 2 and number % 10 == 0]
    versions = [(number // 1000, number % 1000 // 10) for number in twice]
    known = [(major, minor) for major, minor in versions if cuda.branch_for_runtime(major) and minor < 10]
    return known[0] if len(known) == 1 else None


def is_stub_driver(dynamic: Dynamic, space: AddressSpace) -> bool:
    """The toolkit's stub has the driver's symbols, no means to reach a GPU, and answers with error 34."""
    entry = dynamic.exported("cuInit")
    if entry is None or dynamic.imports.keys() & {"ioctl", "dlopen", "syscall"}:
        return False
    return any(constant in space.read(entry.value, min(entry.size, 256)) for constant in _ERROR_34)
