"""What well-known functions do with their arguments. Any other may change whatever it is given a pointer to."""

from functools import lru_cache
from typing import NamedTuple

from cudalint.hostcode.values import FROM_GPU, FROM_PUSH, UNKNOWN, Value


class Behaviour(NamedTuple):
    outputs: tuple[int, ...] | None = None
    """The arguments through which it writes. None if that is not known."""
    output_bytes: int = 8
    length_argument: int | None = None
    """The argument that says how much it writes, in place of `output_bytes`."""
    taint: int = 0
    """Of what it writes."""
    result: Value | None = None
    returns: bool = True


UNKNOWN_BEHAVIOUR = Behaviour()

# The runtime and dlopen are taken to succeed, so that a test of that does not hide what follows.
_SUCCESS, _SOME_HANDLE = 0, 1
_DEVICE_PROPERTIES_BYTES, _FUNCTION_ATTRIBUTES_BYTES = 1032, 144

_HARMLESS = Behaviour((), result=UNKNOWN)
_NO_RETURN = Behaviour(returns=False)

PROFILERS = frozenset({"mcount", "_mcount", "__fentry__"})
"""What `-pg` calls at the start of every function. These change no register, as the arguments are still to be read."""

# A final `*` stands for any ending. The first entry that matches holds.
_BEHAVIOURS = {
    "cudaMalloc cudaMallocManaged cudaMallocHost cudaMallocAsync cudaHostAlloc cudaEventCreate* cudaStreamCreate* "
    "cudaGetSymbolAddress cudaGetSymbolSize cudaGetKernel __cudaGetKernel": Behaviour((0,), result=_SUCCESS),
    "cudaGetDevice cudaGetDeviceCount cudaEventElapsedTime": Behaviour((0,), 4, result=_SUCCESS),
    "cudaMallocPitch": Behaviour((0, 1), result=_SUCCESS),
    "cudaStreamEndCapture": Behaviour((1,), result=_SUCCESS),
    "cudaMemcpy cudaMemcpyAsync cudaMemcpyFromSymbol*": Behaviour((0,), length_argument=2, result=_SUCCESS),
    "cudaLaunchKernel* cudaLaunchCooperativeKernel __cudaLaunchKernel __cudaPushCallConfiguration cudaFree cudaMemset "
    "cudaMemsetAsync cudaMemcpyToSymbol* cudaDeviceSynchronize cudaThreadSynchronize cudaStreamSynchronize "
    "cudaEventSynchronize cudaSetDevice cudaGetLastError cudaPeekAtLastError cudaEventRecord cudaStreamBeginCapture "
    "cudaFuncSetAttribute cudaDeviceSetLimit cudaThreadSetLimit": Behaviour((), result=_SUCCESS),
    "__cudaPopCallConfiguration": Behaviour((0, 1, 2, 3), 12, None, FROM_PUSH, _SUCCESS),
    "cudaGetDeviceProperties*": Behaviour((0,), _DEVICE_PROPERTIES_BYTES, None, FROM_GPU, _SUCCESS),
    "cudaFuncGetAttributes": Behaviour((0,), _FUNCTION_ATTRIBUTES_BYTES, None, FROM_GPU, _SUCCESS),
    "cudaDeviceGetAttribute cudaOccupancyMax*": Behaviour((0,), 4, None, FROM_GPU, _SUCCESS),
    "cudaDeviceGetLimit cudaOccupancyAvailable*": Behaviour((0,), 8, None, FROM_GPU, _SUCCESS),
    "cudaMemGetInfo": Behaviour((0, 1), 8, None, FROM_GPU, _SUCCESS),
    "cudaGetErrorString": _HARMLESS,
    "cuda*": Behaviour(result=_SUCCESS),
    "abort exit _exit _Exit __assert_fail __stack_chk_fail _Unwind_Resume __cxa_throw* __cxa_rethrow __cxa_bad_* "
    "_ZSt9terminatev _ZSt*__throw_* __asan_report_*": _NO_RETURN,
    # Without its fake stack, a sanitized function keeps its variables in its own frame.
    "__asan_stack_malloc_*": Behaviour((), result=0),
    "memset memcpy memmove __memset_chk __memcpy_chk __memmove_chk __asan_mem* __tsan_mem* __msan_mem*": Behaviour(
        (0,), length_argument=2
    ),
    "__tsan_atomic*": UNKNOWN_BEHAVIOUR,
    "printf fprintf __printf_chk __fprintf_chk puts fputs putchar fwrite fflush strlen "
    "__cyg_profile_func_* __asan_* __tsan_* __ubsan_* __msan_* __hwasan_* __sanitizer_* __cxa_guard_*": _HARMLESS,
    "malloc calloc free _Znwm _Znam _ZdlPv* _ZdaPv* dlsym": Behaviour(()),
    "dlopen": Behaviour((), result=_SOME_HANDLE),
}


def plain_name(name: str) -> str:
    """Without the ending of the runtime's variants for per-thread streams."""
    return name.removesuffix("_ptsz").removesuffix("_ptds")


@lru_cache(maxsize=1 << 14)
def behaviour_of(name: str) -> Behaviour:
    patterns = ((pattern, behaviour) for names, behaviour in _BEHAVIOURS.items() for pattern in names.split())
    return next((behaviour for pattern, behaviour in patterns if _matches(name, pattern)), UNKNOWN_BEHAVIOUR)


def _matches(name: str, pattern: str) -> bool:
    start, is_open, rest = pattern.partition("*")
    return name.startswith(start) and rest.rstrip("*") in name if is_open else name == pattern
