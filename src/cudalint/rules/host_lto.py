from collections.abc import Iterator

from cudalint.binary import ObjectFile
from cudalint.model.scene import Scene
from cudalint.rules.match import Match

_ROLE = "was compiled by nvcc with the host compiler's -flto"


def check(scene: Scene) -> Iterator[Match]:
    clashing = set()
    for link in scene.links:
        files = [file for file in link.objects if file.uses_host_lto]
        if len(files) > 1 and link.has_loose_objects:
            clashing.update(files)
            yield Match("clash", [(file, _ROLE) for file in files])
    for binary in scene.binaries:
        parts = [part for part in binary.parts if isinstance(part, ObjectFile) and part not in clashing]
        if files := [part for part in parts if part.uses_host_lto]:
            yield Match("alone", [(file, _ROLE) for file in files])
