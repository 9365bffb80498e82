"""The links that a check judges."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cudalint.binary import Archive, Binary, Module, ObjectFile
from cudalint.config.settings import Settings
from cudalint.engine.workspace import Workspace
from cudalint.formats.build_files import build_root_of
from cudalint.model.groups import Group
from cudalint.model.scene import Scene
from cudalint.results.findings import Diagnosis, Skipped

if TYPE_CHECKING:
    from cudalint.model.link.linker import Link


def links_of(named: Sequence[Binary], settings: Settings) -> list[Link]:
    linkable = [binary for binary in named if isinstance(binary, ObjectFile | Archive)]
    if not linkable:
        return []
    from cudalint.model.link.linker import Input, Link

    if settings.separate:
        return [Link([Input(binary)]) for binary in linkable]
    libraries = [binary for binary in named if isinstance(binary, Module) and not binary.is_executable]
    return [Link([Input(binary) for binary in (*linkable, *libraries)])]


def judge_unfinished_links(
    scene: Scene, workspace: Workspace, known: Sequence[Diagnosis]
) -> tuple[list[Diagnosis], list[Skipped]]:
    """Why the links that a build folder has yet to make will fail, and which of them could not be judged."""
    diagnoses: list[Diagnosis] = []
    limits: list[Skipped] = []
    for group in scene.groups:
        for root in _build_roots(group):
            from cudalint.engine.builds.folders import BuildFolder

            folder = BuildFolder(root, group, workspace, scene.settings)
            diagnoses += folder.judge(known)
            limits += folder.limits
    return diagnoses, limits


def _build_roots(group: Group) -> list[str]:
    """No link can run before it has an object, so the objects lead to every build that matters."""
    if group.collection.packed or group.collection.package:
        return []
    folders = {os.path.dirname(binary.path) for binary in group.binaries if isinstance(binary, ObjectFile)}
    return sorted(filter(None, set(map(build_root_of, folders))))
