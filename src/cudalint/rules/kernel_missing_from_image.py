from collections.abc import Iterator

from cudalint.binary import Binary, Fatbin, Module, ObjectFile
from cudalint.cuda import Gpu
from cudalint.cuda.kernel_names import gpus_named_in
from cudalint.formats.fatbin import Image
from cudalint.model.driver.images import NOT_FOUND
from cudalint.model.scene import Scene
from cudalint.rules.match import MISSING_KERNEL_ERRORS, Match
from cudalint.support.parallel import in_parallel


def check(scene: Scene) -> Iterator[Match]:
    gpus = scene.settings.gpus
    registering = {binary: list(filter(_registers_kernels, binary.fatbins)) for binary in scene.depended_on}
    absent = _absent_by_gpu(scene, [fatbin for fatbins in registering.values() for fatbin in fatbins])
    for binary, fatbins in registering.items():
        nowhere = {fatbin: fatbin.unmatched_kernels for fatbin in fatbins if fatbin.unmatched_kernels}
        if nowhere:
            launched = _launched(scene, binary, nowhere)
            names = launched or {name for names in nowhere.values() for name in names}
            place = (binary, "registers it, but has no code for it")
            yield Match("nowhere" if launched else "unused", [place], names, errors=(*MISSING_KERNEL_ERRORS, NOT_FOUND))
        yield from _never_instantiated(scene, binary)
        by_gpu = {gpu: [name for fatbin in fatbins for name in absent.get((fatbin, gpu), ())] for gpu in gpus}
        lacking = {gpu: names for gpu, names in by_gpu.items() if names}
        if lacking:
            place = (binary, "has code for it only for other GPUs")
            names = {name for names in lacking.values() for name in names}
            yield Match("this-gpu", [place], names, map(str, lacking), errors=(*MISSING_KERNEL_ERRORS, NOT_FOUND))


def _registers_kernels(fatbin: Fatbin) -> bool:
    return bool(fatbin.registration.kernels) and not fatbin.is_device_runtime and not fatbin.damage


def _never_instantiated(scene: Scene, binary: Binary) -> Iterator[Match]:
    """A template kernel that the last device pass did not see is not even registered: its stub launches nothing."""
    role = "launches a template kernel that it does not register"
    if isinstance(binary, Module) and (functions := binary.null_launchers):
        programs = scene.programs_with(binary)
        live = {function for program in programs for function in program.liveness.live(binary, functions)}
        names = [symbol.name for function in live or functions for symbol in binary.elf.symbols.at(function)]
        case = "unregistered" if live else "unregistered-unused"
        yield Match(case, [(binary, role)], filter(None, names), errors=MISSING_KERNEL_ERRORS)
    for part in binary.parts:
        if isinstance(part, ObjectFile) and part.fatbins and part.null_launchers:
            yield Match("unregistered", [(part, role)], errors=MISSING_KERNEL_ERRORS)


def _launched(scene: Scene, binary: Binary, kernels: dict[Fatbin, frozenset[str]]) -> set[str]:
    if not isinstance(binary, Module):
        return {name for names in kernels.values() for name in names}
    launched = set()
    for program in scene.programs_with(binary):
        for fatbin, names in kernels.items():
            for name in program.launched(binary, fatbin, names):
                stub = binary.host_address(fatbin.registration.kernels[name])
                # A library's table of kernels for all GPUs may well list some that it was built without.
                is_picked = program.process.executable or not program.liveness.is_only_in_tables(binary, stub)
                if is_picked and (binary.kind == "executable" or not _is_pruned(name)):
                    launched.add(name)
    return launched


def _is_pruned(kernel: str) -> bool:
    """A C name is no template's, so its code was taken out, as nvprune does for the GPU that the name mentions."""
    return not kernel.startswith("_Z") and bool(gpus_named_in(kernel))


def _absent_by_gpu(scene: Scene, fatbins: list[Fatbin]) -> dict[tuple[Fatbin, Gpu], frozenset[str]]:
    """The kernels that the image which each GPU takes lacks, though another image has them."""

    def absent(chosen: tuple[Fatbin, Image]) -> frozenset[str]:
        fatbin, image = chosen
        return fatbin.absent_from(image, fatbin.registration.kernels.keys()) - fatbin.unmatched_kernels

    taken = {}
    for fatbin in fatbins:
        for gpu in scene.settings.gpus:
            outcome = scene.outcome(fatbin, gpu)
            if outcome.runs and outcome.image and outcome.image in fatbin.readable_images:
                taken[fatbin, gpu] = fatbin, outcome.image
    chosen = list(dict.fromkeys(taken.values()))
    found = dict(zip(chosen, in_parallel(absent, chosen, sum(image.size for _, image in chosen) // 8), strict=True))
    return {key: found[pair] for key, pair in taken.items()}
