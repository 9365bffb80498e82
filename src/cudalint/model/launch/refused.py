"""Sets each launch's sizes beside its kernel's needs, and says which launches fail and how sure that is."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from cudalint.binary import Fatbin
from cudalint.binary.fatbin import Copy
from cudalint.binary.host_file import HostFile
from cudalint.cuda import Gpu
from cudalint.hostcode.launch_sizes import SizedLaunch, sized_launches
from cudalint.model.launch import effort
from cudalint.model.launch.certainty import CONDITIONAL, certainty_of
from cudalint.model.launch.kernel_needs import Needs, built_for, code_holder, image_for, needs_in
from cudalint.model.launch.permissions import KernelPermissions
from cudalint.model.launch.refusals import Refusal, refusal, refusal_of_any_kernel
from cudalint.model.launch.screening import worth_tracing
from cudalint.model.launch.subjects import own_files
from cudalint.model.launch.symbol_copies import symbol_copies
from cudalint.model.scene import Scene
from cudalint.support.context import current_run
from cudalint.support.parallel import in_parallel, side_by_side

_ANY_GPU = Gpu(0, "any GPU")
_OF_ONE_GPU = ("registers", "past-gpu", "opt-in-past-gpu", "cluster-size", "not-resident", "reserve")
"""The cases whose numbers depend on the GPU."""
_GPU_QUERIES = ("cudaDeviceGetAttribute", "cudaGetDeviceProperties", "cudaGetDeviceProperties_v2")
_KERNEL_COST = 100_000  # Judging its launches, against unpacking one byte.
_CALLERS_MAY_TEST = "its callers do not test the GPU first"


class RefusedLaunch(NamedTuple):
    site: int
    kernel: str
    """Empty if it is not known."""
    refusal: Refusal
    gpus: list[Gpu]
    """Empty if that makes no difference."""


class Verdict(NamedTuple):
    refused: list[RefusedLaunch]
    unread: int
    """How many functions had to be left out."""


def verdicts(scene: Scene, rule: str) -> dict[HostFile, Verdict]:
    """For the files that a rule looks at."""
    return current_run().once(_verdicts, scene, tuple(own_files(scene, rule)))


def _verdicts(scene: Scene, files: tuple[HostFile, ...]) -> dict[HostFile, Verdict]:
    sizes = {file: _KERNEL_COST * sum(len(fatbin.kernels) for fatbin in file.fatbins) for file in files}
    return side_by_side(partial(_verdict_on, scene), sizes, "Tracing")


def _verdict_on(scene: Scene, file: HostFile) -> Verdict:
    launches = _Launches(scene, file)
    rules = scene.settings.rules
    of_copies = symbol_copies(scene, file).unread if rules is None or "device-symbol-copy" in rules else set()
    return Verdict(list(launches.refused()), len(launches.unread | of_copies))


class _Launches:
    def __init__(self, scene: Scene, file: HostFile) -> None:
        self._scene = scene
        self._file = file
        self._named = [gpu for gpu in scene.settings.gpus if not gpu.after]
        functions, is_vast = worth_tracing(scene, file, self._named)
        budget = effort.budget_of(scene, file, effort.LAUNCH_STEPS, is_vast)
        self._launches = sized_launches(file.code, functions, file.stubs, budget)
        self.unread = budget.left_out
        self._needs = self._read_needs()

    def _kernel(self, launch: SizedLaunch) -> Copy | None:
        """With the fatbin that holds its code."""
        copy = self._file.kernel_at(launch.stub)
        return copy and Copy(code_holder(self._file, copy.fatbin), copy.name)

    def _read_needs(self) -> dict[tuple[Copy, Gpu], Needs]:
        wanted: dict[Fatbin, set[str]] = {}
        for kernel in filter(None, map(self._kernel, self._launches)):
            wanted.setdefault(kernel.fatbin, set()).add(kernel.name)
        taken = {
            (fatbin, gpu): image
            for fatbin in wanted
            for gpu in (*self._named, *built_for(fatbin))
            if not fatbin.damage and (image := image_for(fatbin, gpu))
        }
        jobs = list({(fatbin, image): None for (fatbin, _), image in taken.items()})
        read = in_parallel(lambda job: needs_in(*job, wanted[job[0]]), jobs, sum(image.size for _, image in jobs))
        by_image = dict(zip(jobs, read, strict=True))
        return {
            (Copy(fatbin, name), gpu): needs
            for (fatbin, gpu), image in taken.items()
            for name, needs in by_image[fatbin, image].items()
        }

    def _refusals(self, launch: SizedLaunch, gpus: list[Gpu]) -> dict[Gpu, Refusal | None]:
        """For each of these GPUs that has code for the kernel."""
        kernel, allowed = self._kernel(launch), KernelPermissions(self._scene, self._file, launch.stub)
        if kernel is None:
            return {_ANY_GPU: refusal_of_any_kernel(launch.sizes)}
        known = {gpu: self._needs[kernel, gpu] for gpu in gpus if (kernel, gpu) in self._needs}
        refusals = {gpu: refusal(launch.sizes, *needs, gpu, allowed) for gpu, needs in known.items()}
        self.unread |= allowed.unread
        return refusals

    def refused(self) -> Iterator[RefusedLaunch]:
        passing: set[tuple[int, int]] = set()
        failing = []
        for launch in self._launches:
            kernel = self._kernel(launch)
            built = self._refusals(launch, built_for(kernel.fatbin) if kernel else [])
            judged = self._refusals(launch, self._named) if self._named else built
            if any(judged.values()):
                failing.append((launch, kernel, judged, all(built.values())))
            else:
                passing.add((launch.reach.function, launch.stub))
        for launch, kernel, judged, on_every_gpu in failing:
            has_sound_twin = (launch.reach.function, launch.stub) in passing
            doubt = self._doubt(launch, on_every_gpu, has_sound_twin, self._is_for_another_gpu(judged))
            for found in filter(None, judged.values()) if doubt is not None else ():
                if doubt and found.doubt:
                    continue
                gpus = [gpu for gpu, theirs in judged.items() if theirs == found]
                is_general = on_every_gpu and len(gpus) == len(judged) and found.case not in _OF_ONE_GPU
                found = found._replace(doubt=doubt or found.doubt)
                yield RefusedLaunch(launch.reach.site, kernel.name if kernel else "", found, [] if is_general else gpus)

    def _doubt(
        self, launch: SizedLaunch, on_every_gpu: bool, has_sound_twin: bool, is_for_another_gpu: bool
    ) -> str | None:
        """Empty if there is none; None where a guard is plain. Libraries pick launches by architecture on purpose."""
        fails_on_some = not (on_every_gpu or (self._named and self._file.kind == "executable"))
        may_choose = has_sound_twin or is_for_another_gpu or fails_on_some
        if may_choose and not launch.reach.is_unconditional:
            return None
        match certainty_of(self._scene, self._file, launch.reach):
            case "sure":
                return ""
            case "if-called":
                return None if is_for_another_gpu else "" if on_every_gpu else _CALLERS_MAY_TEST
            case "conditional" if not may_choose:
                return CONDITIONAL
        return None

    def _is_for_another_gpu(self, judged: dict[Gpu, Refusal | None]) -> bool:
        """A library that asks what the GPU has picks its launches by that, in ways that no trace follows."""
        lacks_room = all(found.case == "past-gpu" for found in judged.values() if found)
        return lacks_room and self._file.kind != "executable" and bool(self._file.code.callers_of(*_GPU_QUERIES))
