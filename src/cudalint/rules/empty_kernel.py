"""Shows the kernels that compute nothing on a named GPU."""

import re
from collections.abc import Iterator

from cudalint.binary import Binary
from cudalint.cuda import Gpu
from cudalint.cuda.kernel_names import gpus_named_in
from cudalint.model.driver.empty_kernels import StandIn, compiled_fatbins, stand_ins
from cudalint.model.scene import Scene
from cudalint.rules.gpu_failures import FIRST_WITH_SUFFIX, builds_for_single_gpus
from cudalint.rules.match import Match

_LENGTH = re.compile(r"[0-9]{1,4}")
_ERRORS = {"traps": 719, "asserts": 710}
_DOES = {"nothing": "returns", "prints": "prints a message", "traps": "traps", "asserts": "fails an assertion"}


def check(scene: Scene) -> Iterator[Match]:
    gpus = [gpu for gpu in scene.settings.gpus if not gpu.after]
    taken = {
        (binary, gpu): [
            (fatbin, image) for fatbin in compiled_fatbins(binary) if (image := scene.outcome(fatbin, gpu).image)
        ]
        for binary in (scene.with_device_code if gpus else ())
        for gpu in gpus
    }
    found = stand_ins(pair for pairs in taken.values() for pair in pairs)
    cases: dict[tuple[Binary, str], dict[Gpu, list[StandIn]]] = {}
    for (binary, gpu), pairs in taken.items():
        if empty := [one for pair in pairs for one in found.get(pair, ())]:
            unexplained = _unexplained(scene, binary, gpu, empty)
            for one in unexplained or empty:
                case = _case(one, gpu) if unexplained else "dispatched"
                cases.setdefault((binary, case), {}).setdefault(gpu, []).append(one)
    for (binary, case), by_gpu in cases.items():
        kernels = [one for ones in by_gpu.values() for one in ones]
        errors = {_ERRORS[one.body.does] for one in kernels if one.body.does in _ERRORS}
        flags = (f"-gencode arch=compute_{gpu.capability}a,code=sm_{gpu.capability}a" for gpu in by_gpu)
        values = {"does": _DOES[kernels[0].body.does], "gencode": " ".join(flags)}
        place = (binary, "has a body for it only for other targets" if kernels[0].real else "has no real body for it")
        names = [one.kernel for one in kernels]
        yield Match(case, [place], names, map(str, by_gpu), values, errors, symptom="cuda-error" if errors else None)


def _case(one: StandIn, gpu: Gpu) -> str:
    could_have_suffix = gpu.capability >= FIRST_WITH_SUFFIX and not one.image.suffix
    if one.real is None:
        return "suffix" if could_have_suffix else "stand-in"
    return (
        "suffix" if could_have_suffix and one.real.suffix and one.real.arch // 10 == gpu.capability // 10 else "empty"
    )


def _unexplained(scene: Scene, binary: Binary, gpu: Gpu, empty: list[StandIn]) -> list[StandIn]:
    """A kernel that names another GPU, or an instance of a template whose others do work, is one of several choices."""
    if binary not in scene.named and builds_for_single_gpus(binary):
        return []
    working = set(map(_template_of, binary.kernels.difference(one.kernel for one in empty)))
    found = []
    for one in empty:
        majors = gpus_named_in(one.kernel) or _gpus_with_format(one.kernel)
        is_meant_for_it = gpu.capability // 10 in majors and one.real is None
        if is_meant_for_it or (not majors and _template_of(one.kernel) not in working):
            found.append(one)
    return found


def _gpus_with_format(kernel: str) -> set[int]:
    """Only Blackwell computes in block-scaled FP4, so no flag gives such a kernel a body elsewhere."""
    return {10, 11, 12} if re.search(r"(?i)(nv|mx)fp?4", kernel) else set()


def _template_of(kernel: str) -> str:
    """The mangled name up to its template arguments: a run of identifiers, each after its length."""
    end = 3 if kernel.startswith("_ZN") else 2
    while length := _LENGTH.match(kernel, end):
        end = length.end() + int(length[0])
    return kernel[:end] if kernel.startswith("_Z") and kernel.startswith("I", end) else kernel
