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
    for binary in scene.depended_on:
        fatbins = [u for u in binary.fatbins if u.registration.kernels and not u.is_device_runtime and not u.damage]
        nowhere = {fatbin: fatbin.unmatched_kernels for fatbin in fatbins if fatbin.unmatched_kernels}
        if nowhere:
            launched = _launched(scene, binary, nowhere)
            names = launched or {name for names in nowhere.values() for name in names}
            place = (binary, "registers it, but has no code for it")
            yield Match("nowhere" if launched else "unused", [place], names, errors=(*MISSING_KERNEL_ERRORS, NOT_FOUND))
        yield from _never_instantiated(scene, binary)
        lacking = {gpu: names for gpu in scene.settings.gpus if (names := _lacking(scene, fatbins, gpu))}
        if lacking:
            place = (binary, "has code for it only for other GPUs")
            names = {name for names in lacking.values() for name in names}
            yield Match("this-gpu", [place], names, map(str, lacking), errors=(*MISSING_KERNEL_ERRORS, NOT_FOUND))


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


def _lacking(scene: Scene, fatbins: list[Fatbin], gpu: Gpu) -> set[str]:
    def absent(chosen: tuple[Fatbin, Image]) -> frozenset[str]:
        fatbin, image = chosen
        return fatbin.absent_from(image, fatbin.registration.kernels.keys()) - fatbin.unmatched_kernels

    outcomes = {fatbin: scene.outcome(fatbin, gpu) for fatbin in fatbins}
    chosen = [(fatbin, o.image) for fatbin, o in outcomes.items() if o.runs and o.image in fatbin.readable_images]
    return {
        name for names in in_parallel(absent, chosen, sum(image.size for _, image in chosen) // 8) for name in names
    }
