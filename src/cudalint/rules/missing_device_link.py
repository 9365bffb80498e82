import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from cudalint.binary import Binary
from cudalint.binary.fatbin import source_file_of
from cudalint.binary.host_file import OFFLOADING_SECTION, REGISTER_LINKED
from cudalint.model.load import providers
from cudalint.model.load.unresolved import unresolved
from cudalint.model.scene import Scene
from cudalint.rules.match import MISSING_KERNEL_ERRORS, Match

if TYPE_CHECKING:
    from cudalint.model.link.linker import Link


def check(scene: Scene) -> Iterator[Match]:
    for program, module in scene.modules():
        process = program.process
        if names := unresolved(process, module, _registers_object, scene.links):
            unseen = providers.could_define_anything(process.not_found_for(module))
            match = _match("perhaps" if unseen else "library", [module], names)
            yield match._replace(symptom="link-error" if scene.links_a_program else None)
        if module.lost_offloaded_code:
            yield Match("offloading", [(module, "lists kernels, but has no device code")], errors=MISSING_KERNEL_ERRORS)
    for link in scene.links:
        yield from _in_link(link)
        yield from _offloading_dropped(link)


def _offloading_dropped(link: Link) -> Iterator[Match]:
    """clang itself may add its own link step unasked, so only other programs are sure to leave it out."""
    command = link.command
    if command and command.host_link and not command.partial and "clang" not in os.path.basename(command.program):
        for file in link.objects:
            if "cudaLaunchKernel" in file.references and file.elf.sections_named(OFFLOADING_SECTION):
                yield Match(
                    "offloading", [(file, "keeps its device code for clang's link")], errors=MISSING_KERNEL_ERRORS
                )


def _registers_object(symbol: str) -> bool:
    return symbol.startswith(REGISTER_LINKED)


def _in_link(link: Link) -> Iterator[Match]:
    command = link.command
    if command is None:
        # With no device-link object among them, or with one only inside an archive, that link is yet to come.
        expected = any(
            given.binary.kind == "object" and given.binary in link.device_link_objects for given in link.inputs
        )
    else:
        expected = command.host_link and not command.partial and not providers.could_define_anything(link.not_found)
    to_come = {fatbin.module_id for fatbin in link.device_objects} if link.runs_nvlink else set()
    names = {
        name: file
        for name, file in (link.undefined.items() if expected else ())
        if _registers_object(name) and name.removeprefix(REGISTER_LINKED) not in to_come
    }
    if names:
        case = "left-out" if link.device_link_objects else "link"
        yield _match(
            f"shared-{case}" if command and not link.must_resolve else case, dict.fromkeys(names.values()), names
        )


def _match(case: str, files: Iterable[Binary], names: Iterable[str]) -> Match:
    sources = [source_file_of(name.removeprefix(REGISTER_LINKED)) for name in names]
    return Match(case, [(file, "holds code that was compiled with -dc") for file in files], names, sources)
