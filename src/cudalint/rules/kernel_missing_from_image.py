from collections.abc import Iterator

from cudalint.binary import Binary, Module, ObjectFile, Unit, launches
from cudalint.formats.fatbin import Image
from cudalint.model.driver import NOT_FOUND, choose
from cudalint.model.scene import Scene
from cudalint.parallel import in_parallel
from cudalint.platform import Gpu
from cudalint.rules.match import MISSING_KERNEL_ERRORS, Match


def check(scene: Scene) -> Iterator[Match]:
    for binary in scene.depended_on:
        units = [u for u in binary.units if u.registration.kernels and not u.is_device_runtime and not u.damage]
        nowhere = {unit: unit.unmatched_kernels for unit in units if unit.unmatched_kernels}
        if nowhere:
            launched = _launched(scene, binary, nowhere)
            names = launched or {name for names in nowhere.values() for name in names}
            place = (binary, "registers it, but has no code for it")
            yield Match("nowhere" if launched else "unused", [place], names, errors=(*MISSING_KERNEL_ERRORS, NOT_FOUND))
        yield from _never_instantiated(scene, binary)
        lacking = {gpu: names for gpu in scene.settings.gpus if (names := _lacking(scene, units, gpu))}
        if lacking:
            place = (binary, "has code for it only for other GPUs")
            names = {name for names in lacking.values() for name in names}
            yield Match("this-gpu", [place], names, map(str, lacking), errors=(*MISSING_KERNEL_ERRORS, NOT_FOUND))


def _never_instantiated(scene: Scene, binary: Binary) -> Iterator[Match]:
    """A template kernel that the last device pass did not see is not even registered: its stub launches nothing."""
    role = "launches a template kernel that it does not register"
    if isinstance(binary, Module) and (functions := launches.null_launchers(binary)):
        programs = scene.programs_with(binary)
        live = {function for program in programs for function in program.live(binary, functions)}
        names = [symbol.name for function in live or functions for symbol in binary.elf.symbols.at(function)]
        case = "unregistered" if live else "unregistered-unused"
        yield Match(case, [(binary, role)], filter(None, names), errors=MISSING_KERNEL_ERRORS)
    for part in binary.parts:
        if isinstance(part, ObjectFile) and part.units and launches.has_null_launch(part):
            yield Match("unregistered", [(part, role)], errors=MISSING_KERNEL_ERRORS)


def _launched(scene: Scene, binary: Binary, kernels: dict[Unit, frozenset[str]]) -> set[str]:
    if not isinstance(binary, Module):
        return {name for names in kernels.values() for name in names}
    programs = scene.programs_with(binary)
    return {name for program in programs for unit in kernels for name in program.launched(binary, unit, kernels[unit])}


def _lacking(scene: Scene, units: list[Unit], gpu: Gpu) -> set[str]:
    def absent(chosen: tuple[Unit, Image]) -> frozenset[str]:
        unit, image = chosen
        return unit.absent_from(image, unit.registration.kernels.keys()) - unit.unmatched_kernels

    outcomes = {unit: choose(unit.images, gpu.capability, scene.settings.driver) for unit in units}
    chosen = [(unit, o.image) for unit, o in outcomes.items() if o.runs and o.image in unit.readable_images]
    return {
        name for names in in_parallel(absent, chosen, sum(image.size for _, image in chosen) // 8) for name in names
    }
