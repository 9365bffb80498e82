from collections.abc import Iterator
from typing import TYPE_CHECKING

from cudalint.binary import Module, ObjectFile
from cudalint.model.link.outputs import libraries_of_outputs
from cudalint.model.runtime.borrowing import ForeignUse
from cudalint.model.runtime.program import Program
from cudalint.model.scene import Scene
from cudalint.rules.match import MISSING_KERNEL_ERRORS, Match, runtime_of

if TYPE_CHECKING:
    from cudalint.model.link.linker import Link

_INVALID_SYMBOL = 13


def check(scene: Scene) -> Iterator[Match]:
    for program, module in scene.modules():
        if module.has_device_code and (launcher := program.borrowing.launching_elsewhere(module)):
            places = [(module, runtime_of(program, module)), (launcher, "supplies __cudaLaunchKernel")]
            if lost := _unknown_to(launcher, program, module):
                yield Match("two-releases", places, lost, process=program.process)
        groups: dict[tuple[Module, str], list[str]] = {}
        for use in program.borrowing.foreign_uses(module):
            groups.setdefault((use.owner, _case(use)), []).append(use.name)
        for (owner, case), names in groups.items():
            places = [
                (module, f"uses it, and {runtime_of(program, module)}"),
                (owner, f"defines and registers it, and {runtime_of(program, owner)}"),
            ]
            yield Match(case, places, names, errors=_errors(case), process=program.process)
    for link, program, library in libraries_of_outputs(scene):
        yield from _to_come(link, program, library)


def _to_come(link: Link, program: Program, library: Module) -> Iterator[Match]:
    from cudalint.model.link.borrowing import foreign_uses

    groups: dict[tuple[ObjectFile, str], list[str]] = {}
    for file, use in foreign_uses(link, program, library):
        groups.setdefault((file, _case(use)), []).append(use.name)
    for (file, case), names in groups.items():
        places = [
            (file, f"uses it, with the runtime of {link.output_name}"),
            (library, f"defines and registers it, and {runtime_of(program, library)}"),
        ]
        yield Match(case, places, names, errors=_errors(case))


def _errors(case: str) -> tuple[int, ...]:
    return () if case == "launch" else (_INVALID_SYMBOL,) if "variable" in case else MISSING_KERNEL_ERRORS


def _unknown_to(runtime: Module, program: Program, module: Module) -> set[str]:
    """A launch still works where the stub's address is that of another module, which registers it in that runtime."""
    lost = set()
    for fatbin in module.fatbins:
        registered = fatbin.registration.kernels
        for name in program.launched(module, fatbin, registered):
            owner, address = program.runtimes.identity(module, registered[name])
            if program.runtimes.of(owner) is not runtime or not owner.kernel_at(address):
                lost.add(name)
    return lost


def _case(use: ForeignUse) -> str:
    if not use.is_kernel:
        return "copied-variable" if use.second_address else "variable"
    return "launch" if use.called else "second-address" if use.second_address else "address"
