import re
from collections.abc import Iterator
from functools import partial

from cudalint.binary import Unit
from cudalint.model.driver import choose
from cudalint.model.scene import Scene
from cudalint.parallel import in_parallel
from cudalint.platform import Driver, Gpu
from cudalint.rules.gpu_failures import builds_for_single_gpus, names_a_gpu
from cudalint.rules.match import Match

_OLDEST_READ_ARCH = 50  # Kepler's machine code is not read, and so shows no body.
_LENGTH = re.compile(r"[0-9]{1,4}")


def check(scene: Scene) -> Iterator[Match]:
    for binary in scene.with_device_code if scene.settings.gpus else ():
        # A linked cubin holds the same code as its inputs, which are much smaller to unpack.
        compiled = [unit for unit in binary.units if not any(part.images for part in unit.inputs)]
        units = [unit for unit in compiled if len(unit.readable_images) > 1 and unit.has_kernels]
        size = sum(unit.readable_images[0].size for unit in units)
        found = {
            gpu: set().union(*in_parallel(partial(_compiled_out, gpu, scene.settings.driver), units, size))
            for gpu in scene.settings.gpus
        }
        if empty := set().union(*found.values()):
            by_design = binary not in scene.named and builds_for_single_gpus(binary)
            unexplained = set() if by_design else _without_substitute(empty, binary.kernels)
            gpus = [str(gpu) for gpu, names in found.items() if names & (unexplained or empty)]
            place = (binary, "has a body for it only for other GPUs")
            yield Match("empty" if unexplained else "dispatched", [place], unexplained or empty, gpus)


def _without_substitute(empty: set[str], kernels: set[str]) -> set[str]:
    """A kernel that names its GPU, or an instance of a template whose others do work, is one of several choices."""
    working = set(map(_template_of, kernels - empty))
    return {name for name in empty if not names_a_gpu(name) and _template_of(name) not in working}


def _template_of(kernel: str) -> str:
    """The mangled name up to its template arguments: a run of identifiers, each after its length."""
    end = 3 if kernel.startswith("_ZN") else 2
    while length := _LENGTH.match(kernel, end):
        end = length.end() + int(length[0])
    return kernel[:end] if kernel.startswith("_Z") and kernel.startswith("I", end) else kernel


def _compiled_out(gpu: Gpu, driver: Driver | None, unit: Unit) -> set[str]:
    outcome = choose(unit.images, gpu.capability, driver)
    if not outcome.runs or outcome.image not in unit.readable_images:
        return set()
    empty = set(unit.code(outcome.image).empty_kernels)
    suspects = set(empty)
    # An architecture guard has a lower or an upper bound, so the oldest or the newest image shows it.
    others = [image for image in unit.readable_images if image.arch != outcome.image.arch or image.suffix]
    others = [image for image in others if image.kind == "ptx" or image.arch >= _OLDEST_READ_ARCH]
    by_age = sorted(others, key=lambda image: (image.arch, image.kind == "cubin"))
    for image in dict.fromkeys([*by_age[-1:], *by_age[:1], *by_age]):
        if suspects:
            code = unit.code(image)
            suspects -= set(code.kernels).difference(code.empty_kernels)
    return empty - suspects
