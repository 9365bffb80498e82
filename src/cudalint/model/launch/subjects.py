"""Which files the rules on launches look at."""

from collections.abc import Iterator

from cudalint.binary import Module
from cudalint.binary.host_file import HostFile
from cudalint.model.scene import Scene


def own_files(scene: Scene, rule: str) -> Iterator[HostFile]:
    """What the user builds. Installed packages count only where the rule was asked for by name."""
    for binary in scene.with_device_code:
        if rule in scene.settings.selected or not scene.is_installed(binary):
            for part in binary.parts:
                if (
                    isinstance(part, HostFile)
                    and part.has_readable_code
                    and any(f.has_kernels or f.counts for f in part.fatbins)
                ):
                    yield part


def neighbours_of(scene: Scene, file: HostFile) -> list[HostFile]:
    """The other files of its processes. An object may yet be linked with any other."""
    if isinstance(file, Module):
        return [module for module in dict.fromkeys(scene.loaded_with(file)) if module is not file]
    parts = (part for binary in scene.binaries if not isinstance(binary, Module) for part in binary.parts)
    return [part for part in parts if isinstance(part, HostFile) and part is not file]
