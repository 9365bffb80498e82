from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from cudalint.binary import Binary, Module
from cudalint.binary.fatbin import Copy
from cudalint.formats import elf
from cudalint.model.runtime.kernel_code import Pair, compare
from cudalint.model.scene import Scene
from cudalint.rules.match import Match

if TYPE_CHECKING:
    from cudalint.model.link.linker import Link


def check(scene: Scene) -> Iterator[Match]:
    for module in scene.with_device_code:
        pairs = _conflicts(module.shared_stubs) if isinstance(module, Module) else []
        if names := [one.name for one, other in pairs if one.name == other.name]:
            yield Match("conflict", [(module, "has two source files that register it")], names)
        if names := [copy.name for one, other in pairs if one.name != other.name for copy in (one, other)]:
            yield Match("folded", [(module, "registers different kernels for one host function")], names)
    for link in scene.links:
        owners, stubs = _merged_stubs(link)
        if conflicts := [copy for pair in _conflicts(stubs) for copy in pair]:
            files = dict.fromkeys(owners[copy] for copy in conflicts)
            yield Match("conflict", [(file, "defines it") for file in files], [copy.name for copy in conflicts])


def _conflicts(stubs: Iterable[list[Copy]]) -> list[Pair]:
    verdicts = compare((first, other) for first, *others in stubs for other in others if other != first)
    return [pair for pair, same in verdicts.items() if same is False]


def _merged_stubs(link: Link) -> tuple[dict[Copy, Binary], list[list[Copy]]]:
    """The linker keeps one weak stub of each name."""
    owners: dict[Copy, Binary] = {}
    stubs: dict[str, list[Copy]] = {}
    for file in link.objects:
        for fatbin in file.fatbins:
            for name in fatbin.registration.kernels:
                if (symbol := file.definitions.get(name)) and symbol.binding == elf.STB_WEAK:
                    owners[Copy(fatbin, name)] = file
                    stubs.setdefault(name, []).append(Copy(fatbin, name))
    return owners, list(stubs.values())
