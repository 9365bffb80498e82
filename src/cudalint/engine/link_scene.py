"""What the rules are shown of link commands."""

import os
from collections.abc import Sequence

from cudalint.config.settings import Settings
from cudalint.engine.link_inputs import read_link
from cudalint.engine.workspace import Workspace
from cudalint.formats.link_command import LinkCommand
from cudalint.model.link.linker import Link
from cudalint.model.load import providers
from cudalint.model.load.loader import Process
from cudalint.model.load.search import LibrarySearch
from cudalint.model.processes import by_library_name, named_processes
from cudalint.model.scene import Scene
from cudalint.results.findings import Skipped


def link_scene(
    commands: Sequence[LinkCommand], workspace: Workspace, settings: Settings
) -> tuple[Scene, list[Skipped]]:
    """The scene, and what could not be taken into account."""
    links: list[Link] = []
    processes: list[Process] = []
    limits: list[Skipped] = []
    outputs: set[str] = set()
    for command in commands:
        own_settings = settings._replace(library_paths=(*settings.library_paths, *command.library_paths))
        search = LibrarySearch(own_settings, workspace.dependency)
        link, unseen = read_link(command, workspace, settings, outputs)
        outputs.add(os.path.normpath(command.output))
        links.append(link)
        limits += unseen
        search.named = by_library_name(library for library in link.libraries if not library.is_stub_driver)
        libraries = [library for library in link.kept_libraries if not library.is_stub_driver]
        if command.host_link:
            processes += named_processes(libraries, [], search, own_settings)
    # NVIDIA's own libraries take part in the link, but are not the user's to fix.
    inputs = [given.binary for link in links for given in link.inputs]
    own = [binary for binary in inputs if not providers.is_nvidia_library(binary.path)]
    return Scene(settings, own, [], processes, links), limits
