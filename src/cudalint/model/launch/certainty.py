"""How sure it is that a program gets to a faulty call."""

from collections.abc import Iterable
from typing import Literal

from cudalint.binary import Module
from cudalint.binary.host_file import HostFile
from cudalint.formats import elf
from cudalint.hostcode.call_sites import Reach, sites_in
from cudalint.hostcode.launches import own_address
from cudalint.hostcode.values import FROM_GPU
from cudalint.model.runtime.guards import guard_of
from cudalint.model.scene import Scene
from cudalint.support.graphs import reachable

Certainty = Literal["sure", "if-called", "conditional", "never"]
"""`if-called` is sure once another file calls an exported function. `never` is also what a test of the GPU guards."""
_SUREST_FIRST: tuple[Certainty, ...] = ("sure", "if-called", "conditional", "never")
CONDITIONAL = "the program gets there; a condition comes first"


def certainty_of(scene: Scene, file: HostFile, reach: Reach) -> Certainty:
    if reach.taint & FROM_GPU:
        return "never"
    found = _of_module(scene, file, reach.function) if isinstance(file, Module) else _of_object(file, reach.function)
    return found if reach.is_unconditional or found == "never" else "conditional"


def dead_copies(scene: Scene, file: HostFile, functions: Iterable[int]) -> set[int]:
    """Those of these functions that every process takes from another module, and that nothing here calls."""
    if not isinstance(file, Module) or not (programs := scene.programs_with(file)):
        return set()
    dead = set(functions)
    for program in programs:
        dead.intersection_update(map(file.space.own_address, program.process.interposed(file)))
    for program in programs:
        dead = {function for function, life in program.liveness.of(file, dead).items() if life == "dead"}
    return dead


def _of_module(scene: Scene, module: Module, function: int) -> Certainty:
    found: set[Certainty] = {"never"}
    for program in scene.programs_with(module):
        if program.liveness.of(module, [function])[function] != "dead":
            guard = guard_of(program.liveness, module, function)
            if guard.is_absent:
                found.add("if-called" if guard.from_outside else "sure")
            elif not guard.taint & FROM_GPU:
                found.add("conditional")
    return min(found, key=_SUREST_FIRST.index)


def _of_object(file: HostFile, function: int) -> Certainty:
    code, space = file.code, file.space

    def sure_callers(callee: int) -> list[int]:
        sites = (site for caller in code.callers_of_functions([callee]) for site in sites_in(code.trace(caller)))
        return [
            site.function for site in sites if own_address(code, site.call.target) == callee and site.is_unconditional
        ]

    symbols = [
        space.symbols[number] for root in reachable([function], sure_callers) for number in space.symbols_at(root)
    ]
    entries = {symbol.name for symbol in symbols if symbol.binding == elf.STB_GLOBAL and symbol.kind == elf.STT_FUNC}
    return "sure" if "main" in entries else "if-called" if entries else "conditional"
