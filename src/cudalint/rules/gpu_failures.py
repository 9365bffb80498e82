"""What the rules on GPU coverage share."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from cudalint.binary import Binary, Unit
from cudalint.model.coverage import Coverage
from cudalint.model.driver import Cause
from cudalint.model.scene import Scene
from cudalint.platform import Gpu
from cudalint.rules.match import listed, load_errors


class Failure(NamedTuple):
    """A binary's units that do not load on some of the named GPUs, for one cause."""

    binary: Binary
    gpus: list[Gpu]
    units: list[Unit]
    driver_errors: set[int]

    @property
    def errors(self) -> set[int]:
        return load_errors(self.binary, self.driver_errors)

    @property
    def kernels(self) -> set[str]:
        return {name for unit in self.units for name in unit.kernels}


def failures(
    scene: Scene,
    cause: Cause,
    where: Callable[[Coverage], bool],
    binaries: Sequence[Binary] | None = None,
    gpus: Sequence[Gpu] = (),
) -> Iterator[Failure]:
    """By default, among all that is checked and for the GPUs that were named."""
    gpus = gpus or scene.settings.gpus
    binaries = (*scene.with_device_code, *scene.direct_needs) if binaries is None else binaries
    for binary in binaries if gpus else ():
        coverages = {gpu: scene.coverage(binary, gpu.capability) for gpu in gpus}
        failed = {
            gpu: units for gpu, found in coverages.items() if (units := found.failing(cause)) and where(found)
        }
        if failed:
            units = list(dict.fromkeys(unit for units in failed.values() for unit in units))
            errors = {error for gpu in failed for error in coverages[gpu].errors(failed[gpu])}
            yield Failure(binary, list(failed), units, errors)


def has_stand_in(scene: Scene, failure: Failure) -> bool:
    """Whether, for each of the GPUs, its collection has another build of the same code that runs."""
    others = scene.alternatives(failure.binary)
    return all(any(scene.coverage(other, gpu.capability).running for other in others) for gpu in failure.gpus)


def targets_of(units: Iterable[Unit]) -> str:
    images = sorted(
        {(image.kind != "cubin", image.arch, image.target) for unit in units for image in unit.images}
    )
    return listed((target for _, _, target in images), most=12) or "no target"


def gencode_for(gpu: Gpu) -> str:
    return f"-gencode arch=compute_{gpu.capability},code=sm_{gpu.capability}"


def names_a_gpu(kernel: str) -> bool:
    return re.search(r"(?i)sm_?\d\d|volta|turing|ampere|hopper|blackwell", kernel) is not None
