"""Picks the functions of a large file whose launches are worth a trace. Tracing them all would take minutes."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from cudalint.binary import Fatbin
from cudalint.binary.host_file import HostFile
from cudalint.cuda import Gpu
from cudalint.formats import elf
from cudalint.formats.attributes import Digest
from cudalint.formats.fatbin import Image
from cudalint.hostcode.launch_sizes import Sizes, launch_sites
from cudalint.hostcode.launches import LAUNCH_FUNCTIONS
from cudalint.model.launch import effort
from cudalint.model.launch.certainty import dead_copies
from cudalint.model.launch.kernel_needs import Needs, built_for, code_holder, image_for, needs_in, shows_habits
from cudalint.model.launch.refusals import UNLIMITED, refusal, refusal_of_any_kernel
from cudalint.model.scene import Scene
from cudalint.support.context import current_run
from cudalint.support.parallel import in_parallel

if TYPE_CHECKING:
    from cudalint.hostcode.launch_templates import Outline

_FEW_BYTES = 64 * 1024


class _Launch(NamedTuple):
    kernel: str
    sizes: Sizes
    has_alternative: bool


class _Assumed(NamedTuple):
    """Every permission, or none."""

    granted: bool

    def dynamic_shared(self) -> int | None:
        return UNLIMITED if self.granted else None

    def large_clusters(self) -> bool:
        return self.granted

    def deep_stack(self) -> bool:
        return self.granted


class Screened(NamedTuple):
    functions: list[int]
    """First those whose outlines show a fault, then those of which only a trace can tell; the smallest first."""
    is_vast: bool = False


def worth_tracing(scene: Scene, file: HostFile, named: Sequence[Gpu]) -> Screened:
    code = file.code
    if not current_run().shortcuts or code.is_large_model:
        return Screened([function for function in code.callers_of(*LAUNCH_FUNCTIONS) if function not in file.stubs])
    code.expect_many_searches()
    sites = launch_sites(code, file.stubs)
    for function in dead_copies(scene, file, sites):
        del sites[function]
    size = sum(map(file.space.size_of, sites))
    if file.machine != elf.EM_X86_64 or size <= _FEW_BYTES:
        return Screened(sorted(sites, key=file.space.size_of))
    from cudalint.hostcode.launch_outlines import outlines

    is_vast = size > effort.VAST
    groups = _judged(file, outlines(code, sites, file.stubs, effort.path_bytes_of(scene, file, is_vast)), named)
    return Screened(
        [function for group in groups for function in sorted(sorted(group), key=file.space.size_of)], is_vast
    )


def _judged(file: HostFile, found: dict[int, list[Outline] | None], named: Sequence[Gpu]) -> tuple[set[int], set[int]]:
    """The faulty functions, and the doubtful."""
    faulty, doubtful = set[int](), {function for function, outlined in found.items() if outlined is None}
    launches: dict[Fatbin, dict[_Launch, list[int]]] = {}
    for function, outlined in found.items():
        for stub, sizes, has_alternative in outlined or ():
            if stub:
                fatbin, kernel = file.stubs[stub][0]
                # An executable is judged for a named GPU even where it may choose its launch.
                launch = _Launch(kernel, sizes, has_alternative and not (named and file.kind == "executable"))
                launches.setdefault(code_holder(file, fatbin), {}).setdefault(launch, []).append(function)
            elif refusal_of_any_kernel(sizes):
                faulty.add(function)
    fatbins = [fatbin for fatbin in launches if fatbin.readable_images and not fatbin.damage]
    size = sum(image.size for fatbin in fatbins for image in fatbin.readable_images)

    def screen(fatbin: Fatbin) -> tuple[dict[_Launch, bool], dict[Image, Digest]]:
        return _suspects(fatbin, list(launches[fatbin]), named), fatbin.digests

    for fatbin, (suspects, digests) in zip(fatbins, in_parallel(screen, fatbins, size), strict=True):
        fatbin.digests = digests
        for launch, is_plain in suspects.items():
            (faulty if is_plain else doubtful).update(launches[fatbin][launch])
    return faulty, doubtful - faulty


def _suspects(fatbin: Fatbin, launches: list[_Launch], named: Sequence[Gpu]) -> dict[_Launch, bool]:
    """Each with whether it fails on all the GPUs, whatever the program allows its kernel.

    One image stands for all. Another is read only for the launches that its digest leaves in doubt.
    """
    images = {gpu: image for gpu in named or built_for(fatbin) if (image := image_for(fatbin, gpu))}
    if not images:
        return {}
    sample = min(images.values(), key=lambda image: (not shows_habits(image), fatbin.readable_images.index(image)))
    kernels = {launch.kernel for launch in launches}
    given_shared = kernels - {launch.kernel for launch in launches if launch.sizes.shared == 0}
    needs = {sample: needs_in(fatbin, sample, kernels, given_shared)}

    @cache
    def in_doubt(sizes: Sizes, sampled: Needs, has_alternative: bool) -> list[Gpu]:
        worst = {gpu: _at_worst(fatbin, image, sample, sampled) for gpu, image in images.items()}
        gpus = [gpu for gpu, its in worst.items() if its is None or _refused(sizes, its, gpu, granted=False)]
        return [] if has_alternative and len(gpus) < len(images) else gpus

    doubts = {one: in_doubt(one.sizes, needs[sample].get(one.kernel, Needs()), one.has_alternative) for one in launches}
    doubts = {launch: gpus for launch, gpus in doubts.items() if gpus}
    for image in {images[gpu] for gpus in doubts.values() for gpu in gpus} - {sample}:
        in_question = {launch.kernel for launch, gpus in doubts.items() if image in map(images.get, gpus)}
        needs[image] = needs_in(fatbin, image, in_question, given_shared)

    def refusing(launch: _Launch, granted: bool) -> int:
        own = {gpu: needs[images[gpu]].get(launch.kernel) for gpu in doubts[launch]}
        return sum(_refused(launch.sizes, its, gpu, granted) for gpu, its in own.items() if its)

    return {
        launch: refusing(launch, granted=True) == len(images)
        for launch in doubts
        if refusing(launch, granted=False) >= (len(images) if launch.has_alternative else 1)
    }


def _at_worst(fatbin: Fatbin, image: Image, sample: Image, sampled: Needs) -> Needs | None:
    """The most that a kernel may need in an image. None if that cannot be told."""
    if image == sample:
        return sampled
    digest, samples = fatbin.digests.get(image), fatbin.digests.get(sample)
    if digest is None or samples is None or digest.declarations != samples.declarations:
        return None
    own = sampled.resources
    # The compiler makes the registers fit the launch bounds.
    registers = None if own.max_threads else digest.registers
    return sampled._replace(resources=own._replace(registers=registers, stack=digest.stack))


@lru_cache(maxsize=4096)
def _refused(sizes: Sizes, needs: Needs, gpu: Gpu, granted: bool) -> bool:
    return refusal(sizes, *needs, gpu, _Assumed(granted)) is not None
