"""Shows the fatbins that lack a GPU which the rest of their file, or of their package, has."""

from collections.abc import Iterator
from functools import partial

from cudalint import cuda
from cudalint.binary import DEVICE_FILES, Binary, Fatbin
from cudalint.cuda.kernel_names import gpus_named_in
from cudalint.model.alternatives import alternatives
from cudalint.model.driver.images import NO_KERNEL_IMAGE
from cudalint.model.groups import Group
from cudalint.model.scene import Scene
from cudalint.rules.gpu_failures import (
    Failure,
    builds_for_single_gpus,
    failures,
    gencode_for,
    targets_of,
)
from cudalint.rules.match import Match
from cudalint.support.phrases import counted


def check(scene: Scene) -> Iterator[Match]:
    named = scene.settings.gpus
    for binary in scene.depended_on:
        if binary.kind in DEVICE_FILES and len(binary.fatbins) == 1:  # It loads, or fails, as a whole.
            continue
        for case, failure in failures(scene, binary, "no-image", partial(_case, scene), named or cuda.known_gpus()):
            yield _match(case, failure, _by_accident(scene, failure) if case == "some-fatbins" else failure.fatbins)
    for group in scene.groups if not named else ():
        yield from _behind_its_package(scene, group)


def _case(scene: Scene, failure: Failure) -> str | None:
    coverage = scene.coverage(failure.binary, failure.gpus[0])
    if coverage.nothing_runs or not (scene.settings.gpus or coverage.runs):
        return None
    return "some-fatbins" if _by_accident(scene, failure) else "specialised"


def _by_accident(scene: Scene, failure: Failure) -> list[Fatbin]:
    """The failing fatbins that do not seem meant for other GPUs. In a file that was named with a GPU, all count."""
    binary = failure.binary
    is_asked_about = scene.settings.gpus and binary in scene.named
    # A program that loads code by itself picks what fits, if there is any.
    running = (share for gpu in failure.gpus for share in scene.coverage(binary, gpu).where(lambda one: one.runs))
    picks = not is_asked_about or any(share.is_embedded for share in running)
    suspects = [fatbin for fatbin in failure.fatbins if fatbin.role != "embedded" or not picks]
    if is_asked_about:
        return suspects
    if builds_for_single_gpus(binary):
        return []
    return [fatbin for fatbin in suspects if not _looks_specialised(binary, fatbin, scene.in_package(binary))]


def _looks_specialised(binary: Binary, fatbin: Fatbin, in_package: bool) -> bool:
    """Whether the author seems to have chosen this fatbin's GPUs, rather than missed a flag."""
    return (
        any(image.suffix for image in fatbin.images)
        or any(map(gpus_named_in, fatbin.kernels))
        or (in_package and _only_lacks_old_gpus(binary, fatbin))
    )


def _only_lacks_old_gpus(binary: Binary, fatbin: Fatbin) -> bool:
    """Kernels that use newer instructions are built for the usual list, less its oldest entries."""
    own = {target[:3] for target in fatbin.targets}
    oldest = min((arch for _, arch, _ in own), default=0)
    shortened = (
        {target for target in targets if target[1] >= oldest} for targets in binary.target_lists if targets != own
    )
    return own in shortened


def _behind_its_package(scene: Scene, group: Group) -> Iterator[Match]:
    libraries = [binary for binary in group.binaries if binary.kind in ("shared-library", "pe") and binary.fatbins]
    if group.collection.package is None or not _differ_in_gpus(scene, libraries):
        return
    libraries = [library for library in libraries if library.kernels]
    if len(libraries) < 2:
        return
    main = max(libraries, key=lambda library: len(library.kernels))
    served = [gpu for gpu in cuda.known_gpus() if scene.coverage(main, gpu).runs]
    for library in (library for library in libraries if library is not main):
        lacking = [gpu for gpu in served if scene.coverage(library, gpu).nothing_runs]
        if lacking and not alternatives(scene, library):
            fatbins = scene.coverage(library, lacking[0]).failing()
            on_purpose = all(any(image.suffix for image in fatbin.images) for fatbin in fatbins)
            places = [
                (library, f"has code for {targets_of(fatbins)}"),
                (main, f"has code for {targets_of(main.fatbins)}"),
            ]
            values = {"gencode": gencode_for(library, lacking, fatbins)}
            case = "specialised-library" if on_purpose else "package"
            yield Match(case, places, (), map(str, lacking), values, [NO_KERNEL_IMAGE])


def _differ_in_gpus(scene: Scene, libraries: list[Binary]) -> bool:
    """Telling this reads a few fatbins, and counting their kernels reads them all."""
    by_gpu = ([scene.coverage(library, gpu) for library in libraries] for gpu in cuda.known_gpus())
    return len(libraries) > 1 and any(
        any(one.nothing_runs for one in coverages) and any(one.runs for one in coverages) for coverages in by_gpu
    )


def _match(case: str, failure: Failure, fatbins: list[Fatbin]) -> Match:
    role = f"has {counted(len(fatbins), 'fatbin')} with fewer targets, such as {targets_of(fatbins[:1])}"
    values = {"gencode": gencode_for(failure.binary, failure.gpus, fatbins)}
    errors = failure.driver_errors if case == "specialised" else failure.errors
    kernels = {name for fatbin in fatbins for name in fatbin.kernels}
    return Match(case, [(failure.binary, role)], kernels, map(str, failure.gpus), values, errors)
