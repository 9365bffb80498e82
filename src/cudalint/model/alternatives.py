"""Files of a collection that stand in for each other, of which a program picks one."""

from collections.abc import Set

from cudalint.binary import Binary, Module
from cudalint.cuda import Gpu
from cudalint.model.groups import Group
from cudalint.model.scene import Scene
from cudalint.support.context import current_run


def alternatives(scene: Scene, binary: Binary) -> list[Binary]:
    """Other builds of the same code. Nothing picks among executables: each is run by its own name."""
    return current_run().once(_alternatives, scene, binary)


def _alternatives(scene: Scene, binary: Binary) -> list[Binary]:
    group = scene.group_of.get(binary)
    if group is None or binary.kind == "executable":
        return []
    loaded_with_it = {binary, *scene.loaded_with(binary)}
    others = (other for other in group.binaries if other.kind == binary.kind and other not in loaded_with_it)
    return [other for other in others if other.fatbins and _alike(binary, other)]


def has_neighbour_for(scene: Scene, binary: Binary, gpu: Gpu) -> bool:
    """Whether anything in its collection runs on the GPU."""
    group = scene.group_of.get(binary)
    return group is not None and current_run().once(_serves, scene, group, gpu)


def _serves(scene: Scene, group: Group, gpu: Gpu) -> bool:
    return any(scene.coverage(other, gpu).runs for other in group.binaries)


def _alike(one: Binary, other: Binary) -> bool:
    if _mostly_shared(one.kernels, other.kernels):
        return True
    # Kernel names change with the toolkit, and builds for different GPUs hold different kernels.
    if isinstance(one, Module) and isinstance(other, Module):
        return _mostly_shared(one.dynamic.hash_set, other.dynamic.hash_set)
    return False


def _mostly_shared(one: Set[object], other: Set[object]) -> bool:
    return 2 * len(one & other) > max(len(one), len(other))
