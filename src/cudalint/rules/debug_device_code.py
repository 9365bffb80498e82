from collections.abc import Iterator

from cudalint.model.scene import Scene
from cudalint.rules.match import Match


def check(scene: Scene) -> Iterator[Match]:
    for binary in scene.with_device_code:
        # On a linked unit the flag tells only how the link was called; its inputs tell how they were compiled.
        compiled = [unit for unit in binary.units if unit.role != "linked" and not unit.damage]
        debug = [unit for unit in compiled if any(image.debug for image in unit.images)]
        if kernels := [name for unit in debug for name in unit.kernels]:
            yield Match("debug", [(binary, "")], kernels)
