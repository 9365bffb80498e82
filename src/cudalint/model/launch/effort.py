"""How much of a file's host code is traced before the rest is listed as not checked."""

import math

from cudalint.hostcode.call_sites import Budget
from cudalint.model.scene import Scene
from cudalint.support import limits

LAUNCH_STEPS = 600_000
"""Of the tracker, as 1 MiB of optimised code takes. Unoptimised code, whose calls are followed, takes more."""
COPY_STEPS = 100_000
"""A file has few copies, but in TensorFlow their symbol is an argument of callers without end."""
CALLERS_PATHS = 2000
"""Each takes about a millisecond."""
VAST = 4 * limits.MIB
"""Of functions that launch. Their outlines alone take a second or more, so little more is done."""
_SHARE_IF_VAST = 10


def is_thorough(scene: Scene) -> bool:
    return any(rule.startswith("launch-") for rule in scene.settings.selected)


def budget_of(scene: Scene, steps: int, is_vast: bool = False) -> Budget:
    """There is a limit only where the launch rules run, since it is they that report what was left out."""
    rules = scene.settings.rules
    is_reported = rules is None or any(rule.startswith("launch-") for rule in rules)
    if not is_reported or is_thorough(scene):
        return Budget()
    return Budget(steps // _SHARE_IF_VAST if is_vast else steps)


def paths_of(scene: Scene, is_vast: bool) -> float:
    return math.inf if is_thorough(scene) else 0 if is_vast else CALLERS_PATHS
