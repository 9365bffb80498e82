"""Finds the files that a link command names."""

import os
from collections.abc import Container, Iterator

from cudalint.config.settings import Settings
from cudalint.engine import link_tools
from cudalint.engine.workspace import Workspace
from cudalint.formats import elf
from cudalint.formats.detect import HEAD_BYTES, detect, is_linker_script
from cudalint.formats.link_command import LinkCommand, LinkInput
from cudalint.formats.source import Source
from cudalint.inputs.records import InputFile
from cudalint.model.link.dependencies import search_folders, unfound_cuda_libraries
from cudalint.model.link.linker import Input, Link
from cudalint.model.load import providers
from cudalint.model.load.search import LibrarySearch
from cudalint.results.findings import Skipped
from cudalint.support.errors import InputError
from cudalint.support.names import readable


def read_link(
    command: LinkCommand, workspace: Workspace, settings: Settings, to_be_made: Container[str] = ()
) -> tuple[Link, list[Skipped]]:
    """The link, and what could not be taken into account. `to_be_made` are the outputs of earlier commands."""
    nvcc = link_tools.nvcc_of(command)
    search = LibrarySearch(settings, workspace.dependency)
    folders = [*filter(None, command.environment.get("LIBRARY_PATH", "").split(os.pathsep)), *nvcc.library_folders]
    limits = [Skipped(source, "is source code; only built inputs are read", False) for source in command.sources]
    if command.device_link and nvcc.release is None:
        limits.append(Skipped(command.program, "was not found, so its version is not known", False))
    # Host sources define neither device symbols nor CUDA's own.
    inputs, not_found = [], [source for source in command.sources if source.endswith(".cu")]
    default_as_needed = link_tools.defaults_to_as_needed(command)
    implicit = list(_implicit_libraries(command))
    for given in (*command.inputs, *implicit):
        path = _find_library(given, command, folders, search) if given.is_library else given.name
        if path and os.path.normpath(path) in to_be_made and not os.path.exists(path):
            limits.append(Skipped(path, "is made by an earlier command of the line, and is not there yet", False))
            not_found.append(os.path.basename(path))
            continue
        binary = path and workspace.input(InputFile(path, path), _must_be_read(path, given))
        if binary:
            as_needed = default_as_needed if given.as_needed is None else given.as_needed
            host_only = given.host_only or _hidden_from_nvlink(given, command)
            inputs.append(Input(binary, given.whole_archive, given.group, host_only, as_needed, given.lazy))
            continue
        name = _file_names(given)[0] if given.is_library else os.path.basename(given.name)
        not_found.append(name)
        if not path and given not in implicit and not providers.is_system_library(name):
            limits.append(Skipped(f"-l{given.name}", "was not found; add its folder with -L", False))
    link = Link(inputs, command, nvcc.release, not_found)
    if link.opens_dependencies:
        paths = (*search_folders(link), *nvcc.loader_folders)
        by_ld = LibrarySearch(settings._replace(library_paths=paths), workspace.dependency)
        link.unfound_dependencies = list(
            unfound_cuda_libraries(link, by_ld, link_tools.searches_like_the_system(command))
        )
    return link, [*limits, *_unseen_by_cudalint(link, command)]


def _unseen_by_cudalint(link: Link, command: LinkCommand) -> Iterator[Skipped]:
    """What only nvlink's own compiler finds out."""
    for file in link.opaque_objects if command.link_time_optimisation else ():
        reason = "holds only LTO-IR, so nvlink may refuse what cannot be seen; -gencode with code=compute_NN adds PTX"
        yield Skipped(file.name, reason, False)
    for kernel, callee in (call for run in link.nvlink_runs for call in run.bounded_calls):
        if callee.symbol.registers is None:
            reason = f"is compiled only in the link, and may use more registers than {readable(kernel.name)} allows"
            yield Skipped(callee.unit.file.name, reason, False)


def _implicit_libraries(command: LinkCommand) -> Iterator[LinkInput]:
    if command.cudadevrt:
        yield LinkInput("cudadevrt", is_library=True)
    if command.cudart != "none" and command.host_link:
        yield LinkInput("cudart" if command.cudart == "shared" else "cudart_static", is_library=True, host_only=True)


def _file_names(library: LinkInput) -> list[str]:
    if library.name.startswith(":"):
        return [library.name[1:]]
    return [f"lib{library.name}{suffix}" for suffix in ((".a",) if library.static else (".so", ".a"))]


def _find_library(library: LinkInput, command: LinkCommand, folders: list[str], search: LibrarySearch) -> str | None:
    names = _file_names(library)
    candidates = [os.path.join(folder, name) for folder in command.library_paths for name in names]
    # The system's own libraries are not worth reading, but a user's library may have the name of one.
    if not providers.is_system_library(names[0]):
        candidates += [os.path.join(folder, name) for folder in folders for name in names]
        for machine in (elf.EM_X86_64, elf.EM_AARCH64):
            candidates += [path for name in names for path in search.system_paths(name, machine)]
    return next(filter(os.path.isfile, candidates), None)


def _hidden_from_nvlink(given: LinkInput, command: LinkCommand) -> bool:
    """nvlink does not know -l:FILE, and a shared library in any folder keeps it from finding an archive."""
    shared = (os.path.join(folder, f"lib{given.name}.so") for folder in command.library_paths)
    return command.is_nvcc and given.is_library and (given.name.startswith(":") or any(map(os.path.isfile, shared)))


def _must_be_read(path: str, given: LinkInput) -> bool:
    """The linker also takes scripts, as libc.so is, and passes over a library for another processor."""
    try:
        head = Source.open(path, path).peek(0, HEAD_BYTES)
    except InputError:
        return True
    return not is_linker_script(head) and not (given.is_library and detect(head))
