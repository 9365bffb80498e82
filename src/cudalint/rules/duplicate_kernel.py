from collections.abc import Iterator

from cudalint.binary import Module
from cudalint.binary.unit import Copy
from cudalint.model.kernel_code import compare
from cudalint.model.runtime import Collision, Runtimes
from cudalint.model.scene import Scene
from cudalint.rules.match import Match, runtime_of

_FAILURES = ("not-a-kernel", "two-runtimes")
_WORST_FIRST = (*_FAILURES, "different-code", "no-call", "same-code")


def check(scene: Scene) -> Iterator[Match]:
    for program, module in scene.modules():
        collisions = program.collisions(module)
        for winner in dict.fromkeys(collision.winner for collision in collisions):
            cases = _cases(program, module, [c for c in collisions if c.winner is winner])
            # One fix mends them all, so beside a failure the kernels that work by luck are left out.
            present = [case for case in _WORST_FIRST if case in cases.values()]
            for case in [case for case in present if case in _FAILURES] or present[:1]:
                theirs = "has a plain function of that name" if case == "not-a-kernel" else "defines it too"
                places = [
                    (module, f"defines it, and {runtime_of(program, module)}"),
                    (winner, f"{theirs}, comes first in lookup order, and {runtime_of(program, winner)}"),
                ]
                yield Match(
                    case, places, [name for name in cases if cases[name] == case], process=program.process
                )


def _cases(program: Runtimes, module: Module, collisions: list[Collision]) -> dict[str, str]:
    pairs = {
        collision: (Copy(collision.unit, collision.kernel), collision.winning)
        for collision in collisions
        if collision.winning and program.shared_by(module, collision.winner)
    }
    same = compare(pairs.values())
    cases = {}
    for collision in collisions:
        if collision in pairs:
            cases[collision.kernel] = "same-code" if same[pairs[collision]] else "different-code"
        elif collision.called:
            cases[collision.kernel] = "two-runtimes" if collision.winning else "not-a-kernel"
        else:
            cases[collision.kernel] = "no-call"
    return cases
