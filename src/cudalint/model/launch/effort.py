"""How much of a file's host code is traced before the rest is listed as not checked."""

import math

from cudalint.binary.host_file import HostFile
from cudalint.hostcode.call_sites import Budget
from cudalint.model.launch.subjects import own_files
from cudalint.model.scene import Scene
from cudalint.support import limits
from cudalint.support.context import current_run

LAUNCH_STEPS = 600_000
"""Of the tracker, as 1 MiB of optimised code takes. Unoptimised code, whose calls are followed, takes more."""
COPY_STEPS = 100_000
"""A file has few copies, but in TensorFlow their symbol is an argument of callers without end."""
PATH_BYTES = 2 * limits.MIB
"""Of code on the ways from callers to launches."""
VAST = 4 * limits.MIB
"""Of functions that launch. Their outlines alone take a second or more, so little more is done."""
MANY_KERNELS = 500
"""The files that have this many share one file's effort, or a package of ten would take minutes."""
_LEAST_SHARE = 0.1


def is_thorough(scene: Scene) -> bool:
    return any(rule.startswith("launch-") for rule in scene.settings.selected)


def budget_of(scene: Scene, file: HostFile, steps: int, is_vast: bool = False) -> Budget:
    """There is a limit only where the launch rules run, since it is they that report what was left out."""
    rules = scene.settings.rules
    is_reported = rules is None or any(rule.startswith("launch-") for rule in rules)
    if not is_reported or is_thorough(scene):
        return Budget()
    return Budget(steps * (_LEAST_SHARE if is_vast else _share_of(scene, file)))


def path_bytes_of(scene: Scene, file: HostFile, is_vast: bool) -> float:
    return math.inf if is_thorough(scene) else 0 if is_vast else PATH_BYTES * _share_of(scene, file)


def _share_of(scene: Scene, file: HostFile) -> float:
    large = current_run().once(_large_files, scene)
    return max(_LEAST_SHARE, 1 / len(large)) if file in large else 1


def _large_files(scene: Scene) -> set[HostFile]:
    return {file for file in own_files(scene, "launch-limit") if len(file.kernels) >= MANY_KERNELS}
