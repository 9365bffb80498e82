"""What all build systems have in common: steps that make files from files."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from cudalint.formats.source import Source
from cudalint.support.errors import InputError

# Meson lets a link depend on a list of each library's symbols, instead of the library.
_LINK_INPUT = re.compile(r"\.(?:o|a|so(?:\.\d+)*|symbols)$")


class Step(NamedTuple):
    """Its paths are absolute."""

    output: str
    inputs: tuple[str, ...]
    folder: str
    """Where its command runs."""
    command: Callable[[], str]
    """A line for the shell."""
    is_link: bool
    """Whether the build system calls it one. A custom command may link too."""
    target_folder: str = ""
    """Where CMake keeps the objects of its target: CMakeFiles/NAME.dir."""

    @property
    def linked_inputs(self) -> list[str]:
        return [path for path in self.inputs if _LINK_INPUT.search(path)]

    @property
    def static_inputs(self) -> list[str]:
        return [path for path in self.inputs if path.endswith((".o", ".a"))]

    @property
    def may_link(self) -> bool:
        return not self.output.endswith(".a") and bool(self.static_inputs)


class BuildGraph:
    notices_new_flags = True
    """Whether it compiles a file again when only the command has changed."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.steps: dict[str, Step] = {}
        """By each of their outputs."""
        self._times: dict[str, int | None] = {}
        self._has_run: dict[str, bool] = {}

    def path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.root, name))

    def modified(self, path: str) -> int | None:
        """None if it does not exist."""
        if path not in self._times:
            try:
                self._times[path] = os.stat(path).st_mtime_ns
            except OSError, ValueError:
                self._times[path] = None
        return self._times[path]

    def last_run(self, step: Step) -> int | None:
        """When its present command last succeeded, if ever."""
        return self.modified(step.output)

    def headers(self, step: Step) -> Iterable[str]:
        """What the compiler read besides the step's inputs."""
        raise NotImplementedError

    def has_run(self, step: Step) -> bool:
        """Whether its output is as new as all that it is made from. A source that is absent counts for nothing."""
        if step.output not in self._has_run:
            time = self.last_run(step)
            self._has_run[step.output] = time is not None and not any(
                (self.modified(path) or 0) > time for path in (*step.inputs, *self.headers(step))
            )
        return self._has_run[step.output]

    def awaited(self, link: Step) -> str | None:
        """An object or a library that has to be built, or built again, before the link can run."""
        for path in self.inputs_below(link):
            step = self.steps.get(path)
            if self.modified(path) is None or (step and not self.has_run(step)):
                return path
        return None

    def inputs_below(self, link: Step) -> Iterator[str]:
        """The objects and libraries that it depends on, nearest first, and those that they are made from."""
        paths = link.linked_inputs
        seen = set(paths)
        for path in paths:
            yield path
            if step := self.steps.get(path):
                paths += (new := [below for below in step.linked_inputs if below not in seen])
                seen.update(new)

    def unfinished_links(self) -> list[Step]:
        steps = {step.output: step for step in self.steps.values()}
        return [step for step in steps.values() if step.may_link and not self.has_run(step)]


def read_text(path: str) -> str:
    return os.fsdecode(Source.open(path, path).whole())


def read_if_there(path: str) -> bytes:
    """For what a build writes only once it runs."""
    try:
        return Source.open(path, path).whole()
    except InputError:
        return b""
