from collections.abc import Iterator

from cudalint.model.scene import Scene
from cudalint.phrases import counted
from cudalint.rules.match import Match

# The second comes from CUDA 12 under eager loading; a broken file no longer tells its release.
_INVALID_IMAGE, _EAGER_LOAD_ERROR = 200, 400


def check(scene: Scene) -> Iterator[Match]:
    for binary in scene.depended_on:
        if damaged := [unit for unit in binary.units if unit.damage]:
            kernels = [name for unit in damaged for name in unit.registration.kernels]
            role = f"has {counted(len(damaged), 'broken container')}; the first: {damaged[0].damage}"
            yield Match("damaged", [(binary, role)], kernels, errors=[_INVALID_IMAGE, _EAGER_LOAD_ERROR])
