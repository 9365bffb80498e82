from collections.abc import Iterator
from functools import partial

from cudalint.binary import Unit
from cudalint.lazy import in_parallel
from cudalint.model.driver import choose
from cudalint.model.scene import Scene
from cudalint.platform import Driver, Gpu
from cudalint.rules.match import Match


def check(scene: Scene) -> Iterator[Match]:
    for binary in scene.with_device_code if scene.settings.gpus else ():
        # A linked cubin holds the same code as its inputs, which are much smaller to unpack.
        compiled = [unit for unit in binary.units if not any(part.images for part in unit.inputs)]
        units = [
            unit
            for unit in compiled
            if len(unit.readable_images) > 1 and not unit.damage and unit.has_kernels
        ]
        empty = {
            gpu: names
            for gpu in scene.settings.gpus
            if (names := set().union(*in_parallel(partial(_compiled_out, gpu, scene.settings.driver), units)))
        }
        if empty:
            yield Match(
                "empty",
                [(binary, "has a body for it only for other GPUs")],
                set().union(*empty.values()),
                map(str, empty),
            )


def _compiled_out(gpu: Gpu, driver: Driver | None, unit: Unit) -> set[str]:
    outcome = choose(unit.images, gpu.capability, driver)
    if not outcome.runs or outcome.image not in unit.readable_images:
        return set()
    empty = set(unit.code(outcome.image).empty_kernels)
    suspects = set(empty)
    # An architecture guard has a lower or an upper bound, so the oldest or the newest image shows it.
    others = [image for image in unit.readable_images if image.arch != outcome.image.arch or image.suffix]
    by_age = sorted(others, key=lambda image: (image.arch, image.kind == "cubin"))
    for image in dict.fromkeys([*by_age[-1:], *by_age[:1], *by_age]):
        if suspects:
            code = unit.code(image)
            suspects -= set(code.kernels).difference(code.empty_kernels)
    return empty - suspects
