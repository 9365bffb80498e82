from collections.abc import Iterator
from typing import TYPE_CHECKING

from cudalint.binary import Module
from cudalint.binary.fatbin import Copy
from cudalint.model.runtime.collisions import Collision
from cudalint.model.runtime.kernel_code import compare
from cudalint.model.runtime.program import Program
from cudalint.model.scene import Scene
from cudalint.rules.match import Match, runtime_of

if TYPE_CHECKING:
    from cudalint.model.link.linker import Link

_FAILURES = ("not-a-kernel", "two-runtimes")
_WORST_FIRST = (*_FAILURES, "different-code", "no-call", "same-code")


def check(scene: Scene) -> Iterator[Match]:
    for link in scene.links:
        yield from _to_come(scene, link)
    for program in scene.programs:
        program.collisions.prepare(program.modules)
    for program, module in scene.modules():
        collisions = program.collisions.of(module)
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
                yield Match(case, places, [name for name in cases if cases[name] == case], process=program.process)


def _to_come(scene: Scene, link: Link) -> Iterator[Match]:
    """The objects of a link come before its shared libraries in every process."""
    command = link.command
    if command and (not command.host_link or command.partial):
        return
    for program, library in scene.modules():
        kernels = program.collisions.to_come(library, link.offers_to_libraries) if library in link.libraries else {}
        two_runtimes = program.runtimes.of(library) is library or (command is not None and command.cudart == "static")
        # Where both hold the same -dc object, the fault is that of shared-device-link.
        own = [name for name in kernels if name in link.definitions]
        names = [name for name in own if set(link.definitions[name].object_ids).isdisjoint(library.object_ids)]
        if two_runtimes and names:
            # A version script could yet hide the objects' stubs, if they go into a library.
            in_program = link.must_resolve and not command.shared if command else "main" in link.definitions
            failing = [name for name in names if kernels[name] and in_program]
            places = [
                (library, f"defines it, and {runtime_of(program, library)}"),
                (link.definitions[(failing or names)[0]], "defines it too, and will come first in lookup order"),
            ]
            yield Match("two-runtimes" if failing else "no-call", places, failing or names)


def _cases(program: Program, module: Module, collisions: list[Collision]) -> dict[str, str]:
    pairs = {
        collision: (Copy(collision.fatbin, collision.kernel), collision.winning)
        for collision in collisions
        if collision.winning and program.runtimes.shared_by(module, collision.winner)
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
