"""The commands that a build system has written down, and whether each has run. Nothing is run to find out."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from cudalint.support.context import current_run

if TYPE_CHECKING:
    from cudalint.formats.build_files.graph import BuildGraph

_NINJA = "build.ninja"
_CMAKE_MAKEFILES = os.path.join("CMakeFiles", "Makefile2")
# Enough for out/build/PRESET, and for cpp/build/temp.linux-x86_64/NAME.
_DEEPEST_BUILD_FOLDER = 4


def _is_build_root(folder: str) -> bool:
    return any(os.path.isfile(os.path.join(folder, marker)) for marker in (_NINJA, _CMAKE_MAKEFILES))


def build_root_of(folder: str) -> str | None:
    """The nearest folder, from this one upward, that holds a build's commands."""
    while not current_run().once(_is_build_root, folder):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    return folder


def build_roots_below(top: str) -> Iterator[str]:
    for folder, inner, _ in os.walk(top):
        is_root = _is_build_root(folder)
        if is_root:
            yield folder
        is_last = is_root or folder[len(top) :].count(os.sep) >= _DEEPEST_BUILD_FOLDER
        inner[:] = [] if is_last else sorted(name for name in inner if not name.startswith("."))


def read_build(root: str) -> BuildGraph:
    """`root` is a real path. Raises `InputError` if the build's files cannot be read."""
    if os.path.isfile(os.path.join(root, _NINJA)):
        from cudalint.formats.build_files.ninja import NinjaBuild

        return NinjaBuild(root)
    from cudalint.formats.build_files.makefiles import CMakeMakefiles

    return CMakeMakefiles(root)
