from collections.abc import Iterator

from cudalint.binary import Module
from cudalint.model.scene import Scene
from cudalint.rules.match import Match
from cudalint.support.phrases import counted


def check(scene: Scene) -> Iterator[Match]:
    colliding = {
        side
        for program, module in scene.modules()
        for collision in program.collisions.of(module)
        for side in (module, collision.winner)
    }
    for library in filter(scene.checked.__contains__, scene.with_device_code):
        if isinstance(library, Module) and library not in colliding and (kernels := library.interposable_kernels):
            yield Match(
                "in-package" if scene.in_package(library) else "exported",
                [(library, f"exports {counted(len(kernels), 'kernel')}")],
                kernels,
            )
