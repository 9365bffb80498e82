"""Which release one of NVIDIA's libraries or programs is."""

import os
import re

from cudalint.binary import Module
from cudalint.model.scene import Scene

_TOOLS_BANNER = b"Cuda compilation tools, release "
type Release = tuple[int, ...]


def release_of(scene: Scene, library: Module) -> Release:
    """By its package, or by the file that its soname links to. Empty if neither tells."""
    owner = scene.owner_of(library)
    if owner and owner.is_nvidias:
        return _numbers(owner.package.version)
    return release_in_name(library) if os.path.basename(os.path.realpath(library.path)) != library.soname else ()


def release_in_name(library: Module) -> Release:
    return _numbers(os.path.realpath(library.path).rpartition(".so.")[2])


def compiler_release(scene: Scene, compiler: Module) -> Release:
    """NVRTC keeps one soname through a major version, but every compiler holds the banner that it prints."""
    owner = scene.owner_of(compiler)
    if owner and owner.is_nvidias:
        return _numbers(owner.package.version)
    strings = compiler.elf.contents(compiler.elf.by_name.get(".rodata"))
    banners = (strings.peek(at + len(_TOOLS_BANNER), 8).decode("latin-1") for at in strings.occurrences(_TOOLS_BANNER))
    return next(filter(None, map(_numbers, banners)), ()) or release_in_name(compiler)


def release_text(release: Release) -> str:
    return ".".join(map(str, release))


def _numbers(version: str) -> Release:
    match = re.match(r"\d{1,6}(?:\.\d{1,6})+", version, re.ASCII)
    return tuple(map(int, match[0].split("."))) if match else ()
