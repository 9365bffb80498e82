from collections.abc import Iterable, Iterator, Mapping

from cudalint.binary import Binary, Module
from cudalint.model.scene import Scene
from cudalint.rules.match import Match


def check(scene: Scene) -> Iterator[Match]:
    for link in scene.links:
        if link.undefined and (link.command is None or link.command.host_link):
            holders = _holders([*link.objects, *link.libraries])
            yield from _matches(
                "link", {name: file for name, file in link.undefined.items() if name in holders}, holders
            )
    for program in scene.programs:
        process = program.process
        modules = [module for module in process.chains if module in scene.checked]
        holders = _holders(modules) if len(modules) > 1 else {}
        for module in modules if holders else ():
            names = scene.unresolved(process, module, holders.__contains__)
            yield from _matches("load", dict.fromkeys(names, module), holders)


def _holders(binaries: Iterable[Binary]) -> dict[str, Binary]:
    """The file that has each kernel and device variable."""
    return {
        name: binary
        for binary in binaries
        if not isinstance(binary, Module) or binary.has_device_code
        for unit in binary.units
        for name in (*unit.registration.kernels, *unit.registration.variables)
    }


def _matches(case: str, users: Mapping[str, Binary], holders: Mapping[str, Binary]) -> Iterator[Match]:
    groups: dict[tuple[Binary, Binary], list[str]] = {}
    for name, user in users.items():
        groups.setdefault((holders[name], user), []).append(name)
    for (holder, user), names in groups.items():
        yield Match(case, [(holder, "has it, but keeps its host symbol to itself"), (user, "needs it")], names)
