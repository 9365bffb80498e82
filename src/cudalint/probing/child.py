"""The process that talks to the driver, which a bad image can crash.

It first writes one line about the GPU, or about why there is none. Each request is then a line with the
sizes of some containers and the names of kernels, followed by those containers. Each answer is a line with the
driver's error number, and what it says of each kernel.
"""

import ctypes
import json
import struct
import sys
from typing import Any

_WRAPPER_MAGIC, _LINKED_VERSION = 0x466243B1, 2
_FIRST_WITH_PARTIAL_LOADING = 12040


class _UnavailableError(Exception):
    pass


def _start(ordinal: int) -> tuple[Any, dict[str, object]]:
    try:
        from cuda.bindings import driver
    except ImportError:
        raise _UnavailableError(
            "probe needs a GPU and the cuda-bindings package: install the extra cudalint[gpu]"
        ) from None

    def value(answer: tuple[Any, ...]) -> Any:
        if answer[0]:
            raise _UnavailableError(f"no usable GPU: the driver answers with error {int(answer[0])} ({answer[0].name})")
        return answer[-1]

    try:
        value(driver.cuInit(0))
    except RuntimeError, OSError:
        raise _UnavailableError("no GPU: this machine has no NVIDIA driver") from None
    device = value(driver.cuDeviceGet(ordinal))
    value(driver.cuCtxSetCurrent(value(driver.cuDevicePrimaryCtxRetain(device))))
    major, minor = (
        value(driver.cuDeviceGetAttribute(getattr(driver.CUdevice_attribute, name), device))
        for name in ("CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR", "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR")
    )
    name = value(driver.cuDeviceGetName(256, device)).partition(b"\0")[0].decode(errors="replace")
    return driver, {"name": name, "capability": major * 10 + minor, "cuda": value(driver.cuDriverGetVersion())}


def _read(size: int) -> ctypes.Array[ctypes.c_char]:
    """With a NUL after it, which bare PTX needs."""
    return ctypes.create_string_buffer(sys.stdin.buffer.read(size), size + 1)


def _measure(driver: Any, module: Any, kernel: str) -> tuple[int, int, int]:
    """An error number, the largest block and the registers."""
    attribute = driver.CUfunction_attribute
    error, function = driver.cuModuleGetFunction(module, kernel.encode())
    # The largest block is told only of a kernel that is loaded in full. Drivers before 12.4 have no other kind.
    if not error and driver.cuDriverGetVersion()[1] >= _FIRST_WITH_PARTIAL_LOADING:
        (error,) = driver.cuFuncLoad(function)
    if not error:
        error, block = driver.cuFuncGetAttribute(attribute.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function)
    if not error:
        error, registers = driver.cuFuncGetAttribute(attribute.CU_FUNC_ATTRIBUTE_NUM_REGS, function)
    return (int(error), 0, 0) if error else (0, block, registers)


def _load(driver: Any, sizes: list[int], kernels: list[str]) -> tuple[int, list[tuple[int, int, int]]]:
    image, *inputs = map(_read, sizes)
    error, module = driver.cuModuleLoadData(ctypes.addressof(image))
    measured = []
    if not error:
        measured = [_measure(driver, module, kernel) for kernel in kernels]
        driver.cuModuleUnload(module)
    elif inputs:
        # The record that the runtime passes for a device link, from which the driver links again.
        pointers = (ctypes.c_void_p * (len(inputs) + 1))(*map(ctypes.addressof, inputs))
        fields = (_WRAPPER_MAGIC, _LINKED_VERSION, ctypes.addressof(image), ctypes.addressof(pointers))
        wrapper = ctypes.create_string_buffer(struct.pack("=IIQQ", *fields))
        error, library = driver.cuLibraryLoadData(ctypes.addressof(wrapper), [], [], 0, [], [], 0)
        if not error:
            error, _ = driver.cuLibraryGetModule(library)
            driver.cuLibraryUnload(library)
    return int(error), measured


def main() -> None:
    try:
        driver, gpu = _start(int(sys.argv[1]))
    except _UnavailableError as error:
        print(json.dumps({"error": str(error)}), flush=True)
        return
    print(json.dumps(gpu), flush=True)
    for line in sys.stdin.buffer:
        print(json.dumps(_load(driver, *json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
