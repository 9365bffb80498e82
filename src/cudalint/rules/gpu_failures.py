"""What the rules on GPU coverage share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from cudalint import cuda
from cudalint.binary import Binary, Fatbin, Module
from cudalint.cuda import Gpu
from cudalint.model.alternatives import alternatives, has_neighbour_for
from cudalint.model.driver.coverage import Share
from cudalint.model.driver.images import Cause
from cudalint.model.scene import Scene
from cudalint.rules.match import load_errors
from cudalint.support.phrases import listed, version_text

FIRST_WITH_SUFFIX = 90
_MANY_TARGET_LISTS = 4


class Failure(NamedTuple):
    """A binary's fatbins that do not load on some of the named GPUs, for one cause."""

    binary: Binary
    gpus: list[Gpu]
    shares: list[Share]

    @property
    def fatbins(self) -> list[Fatbin]:
        return list(dict.fromkeys(fatbin for share in self.shares for fatbin in share.fatbins if fatbin.counts))

    @property
    def driver_errors(self) -> set[int]:
        return {share.outcome.error for share in self.shares}

    @property
    def errors(self) -> set[int]:
        return load_errors(self.binary, self.driver_errors)

    @property
    def kernels(self) -> set[str]:
        return {name for fatbin in self.fatbins for name in fatbin.kernels}


def failures(
    scene: Scene, binary: Binary, cause: Cause, case_for: Callable[[Failure], str | None], gpus: Sequence[Gpu] = ()
) -> Iterator[tuple[str, Failure]]:
    """Each GPU is judged by itself. Those that come to the same case share a failure; None leaves one out."""
    found: dict[str, list[Failure]] = {}
    for gpu in gpus or scene.settings.gpus:
        coverage = scene.coverage(binary, gpu)
        if shares := coverage.failures(cause):
            failure = Failure(binary, [gpu], shares)
            if case := case_for(failure):
                found.setdefault(case, []).append(failure)
    for case, alike in found.items():
        yield case, Failure(binary, [one.gpus[0] for one in alike], [share for one in alike for share in one.shares])


def has_stand_in(scene: Scene, binary: Binary, gpu: Gpu) -> bool:
    """Whether its collection has another build of the same code that runs."""
    others = alternatives(scene, binary) if has_neighbour_for(scene, binary, gpu) else []
    return any(scene.coverage(other, gpu).runs for other in others)


def is_bypassed(scene: Scene, failure: Failure) -> bool:
    """Whether every launch of the failing kernels runs another module's, in each process that loads the binary."""
    module = failure.binary
    programs = scene.programs_with(module)
    return isinstance(module, Module) and bool(programs) and all(p.bypasses(module, failure.fatbins) for p in programs)


def targets_of(fatbins: Iterable[Fatbin]) -> str:
    images = sorted(
        {(image.kind != "cubin", image.arch, image.target) for fatbin in fatbins for image in fatbin.images}
    )
    return listed((target for _, _, target in images), most=12) or "no target"


def gencode_for(binary: Binary, gpus: Iterable[Gpu], fatbins: Iterable[Fatbin] = ()) -> str:
    """The flags that add these GPUs, and a word if the toolkit that built the binary would refuse them.

    Code that was built only for targets with a suffix is taken to need one.
    """
    images = [image for fatbin in fatbins for image in fatbin.images]
    has_suffix = bool(images) and all(image.suffix for image in images)
    toolkit, flags = binary.toolkit, []
    for gpu in gpus:
        number = cuda.number_in(toolkit, gpu.after or gpu.capability)
        target = f"{number}a" if has_suffix and number >= FIRST_WITH_SUFFIX and not gpu.after else number
        flags.append(f"-gencode arch=compute_{target},code={'compute' if gpu.after else 'sm'}_{target}")
        if toolkit and not cuda.toolkit_targets(toolkit, number):
            flags[-1] += f" (and another toolkit: CUDA {version_text(toolkit)} cannot compile for that)"
    return " ".join(dict.fromkeys(flags))


def builds_for_single_gpus(binary: Binary) -> bool:
    """A missed flag makes two lists of targets in a file. It takes intent to make this many."""
    return len(binary.target_lists) >= _MANY_TARGET_LISTS
