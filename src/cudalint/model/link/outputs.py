"""The programs and libraries that link commands will make."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from cudalint.binary import Module
from cudalint.model.runtime.program import Program
from cudalint.model.scene import Scene

if TYPE_CHECKING:
    from cudalint.model.link.linker import Link


def libraries_of_outputs(scene: Scene) -> Iterator[tuple[Link, Program, Module]]:
    """Each shared library that an output will need, in the process that those libraries form."""
    for link in scene.links:
        if link.command and link.command.host_link and not link.command.partial:
            for library in link.kept_libraries:
                yield from ((link, program, library) for program in scene.programs_with(library)[:1])
