from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from cudalint.binary import Binary
from cudalint.binary.fatbin import is_device_runtime, source_file_of
from cudalint.binary.host_file import WRAPPER_SYMBOL
from cudalint.model.load import providers
from cudalint.model.load.unresolved import unresolved
from cudalint.model.scene import Scene
from cudalint.rules.match import Match

if TYPE_CHECKING:
    from cudalint.model.link.linker import Link


def check(scene: Scene) -> Iterator[Match]:
    for program, module in scene.modules():
        if names := unresolved(program.process, module, _is_wrapper, scene.links):
            unseen = providers.could_define_anything(program.process.not_found_for(module))
            match = _match("perhaps" if unseen else "library", module, names)
            yield match._replace(symptom="link-error" if scene.links_a_program else None)
    for link in scene.links:
        yield from _in_link(link)


def _is_wrapper(symbol: str) -> bool:
    return symbol.startswith(WRAPPER_SYMBOL)


def _in_link(link: Link) -> Iterator[Match]:
    command = link.command
    if command and (not command.host_link or command.partial or providers.could_define_anything(link.not_found)):
        return
    names = {name: file for name, file in link.undefined.items() if _is_wrapper(name)}
    if "libcudadevrt.so" in link.not_found or "libcudadevrt.a" in link.not_found or not link.has_loose_objects:
        names = {name: file for name, file in names.items() if not is_device_runtime(name)}
    if not names or (len(link.objects) == 1 and not command):
        return
    if command:
        case = "link" if link.must_resolve else "library"
    else:
        # nvcc adds cudadevrt by itself, so files that are only named need not include it.
        case = "perhaps" if all(map(is_device_runtime, names)) else "link"
    yield _match(case, next(iter(names.values())), names)


def _match(case: str, file: Binary, names: Collection[str]) -> Match:
    sources = [source_file_of(name.removeprefix(WRAPPER_SYMBOL)) for name in names]
    return Match(case, [(file, "holds the device link that needs it")], names, sources)
