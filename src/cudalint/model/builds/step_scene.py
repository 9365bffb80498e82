"""The scene of one link or compilation of a build, in which a missing device symbol is looked for everywhere."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from cudalint.binary import Binary, Fatbin, Module
from cudalint.formats.source import Source
from cudalint.model.builds import definers
from cudalint.model.builds.definers import Definer
from cudalint.model.link import device_symbol_gaps
from cudalint.model.link.device_symbol_gaps import Gap
from cudalint.model.scene import Scene

RULE = "device-symbol-out-of-reach"


class Unbuilt(Binary):
    """A file that a failed command would have made."""

    def __init__(self, path: str, name: str) -> None:
        super().__init__(Source(b"", name), path)

    def _find_fatbins(self) -> list[Fatbin]:
        return []


class Surroundings(NamedTuple):
    """Files are asked for only once a symbol is missing."""

    output: Unbuilt
    prerequisites: Callable[[], Sequence[Binary]]
    """What the build system says that the target needs. CMake keeps shared libraries off a device link's line."""
    others: Callable[[], Sequence[Binary]]
    outdated_object: Callable[[Binary], str]
    """For an object or a member whose command has -rdc=true by now, the object's name in the tree."""
    notices_new_flags: bool = True


class Logged(NamedTuple):
    """What the build's output says, of code that has left no file."""

    in_link: Mapping[str, Binary] = {}
    """Each device symbol that nvlink missed, with its user."""
    in_compilation: Sequence[str] = ()
    """The device functions that ptxas missed."""


class Located(NamedTuple):
    definer: Definer
    user: Binary
    is_offered: bool
    """False if the link's command is known, and lacks the file."""


class StepScene(Scene):
    is_build_step = True

    def __init__(self, of_link: Scene, surroundings: Surroundings, logged: Logged) -> None:
        """`of_link` has one link, or none for a compilation and where the log has no command."""
        # A framework's libraries take part in the link, but are too large to be searched for faults of their own.
        own = [binary for binary in of_link.binaries if not isinstance(binary, Module)]
        super().__init__(of_link.settings, own, [], (program.process for program in of_link.programs), of_link.links)
        self.surroundings = surroundings
        self.logged = logged

    @cached_property
    def _gaps(self) -> list[Gap]:
        gaps = [gap for link in self.links for gap in device_symbol_gaps.in_link(link) if not gap.by_driver]
        gaps = [gap for gap in gaps if gap.fatal and (gap.library or gap.completeness == "complete")]
        known = {name for gap in gaps for name in gap.names}
        logged = {name: user for name, user in self.logged.in_link.items() if name not in known}
        return gaps + [Gap(user, None, True, False, "complete", (name,)) for name, user in logged.items()]

    @cached_property
    def located(self) -> dict[str, Located]:
        """The missing device symbols that some file of the build defines."""
        found = {name: self._locate(name, gap.user) for gap in self._gaps if not gap.library for name in gap.names}
        return {name: located for name, located in found.items() if located}

    def _locate(self, name: str, user: Binary) -> Located | None:
        architectures = [arch for link in self.links for arch in link.architectures or ()] or [
            image.arch for fatbin in user.fatbins for image in fatbin.images if image.kind == "cubin"
        ]
        on_link = [definer for link in self.links for definer in definers.on_link(link, name, architectures)]
        if definer := definers.likeliest(on_link):
            # Without an obstacle, it is a preprocessor condition that leaves the symbol out of one architecture.
            return Located(definer, user, is_offered=True) if definer.obstacle or definer.is_hidden else None
        for files in (self.surroundings.prerequisites, self.surroundings.others):
            definer = definers.likeliest(definers.definers_in(files(), name, architectures))
            if definer and definer.obstacle != "host-only":
                return Located(definer, user, is_offered=not self.links and bool(definer.obstacle))
        return None

    @cached_property
    def device_symbol_gaps(self) -> list[Gap]:
        """With the shared libraries that the command does not name, and without what has a closer cause."""
        has_closer_cause = self.settings.rules is None or RULE in self.settings.rules
        names: dict[Gap, list[str]] = {}
        for gap in self._gaps:
            for name in gap.names:
                part = self.located[name].definer.part if name in self.located else gap.library
                if isinstance(part, Module):
                    names.setdefault(gap._replace(library=part, names=()), []).append(name)
                elif part is None or not has_closer_cause:
                    names.setdefault(gap._replace(names=()), []).append(name)
        return [gap._replace(names=tuple(found)) for gap, found in names.items()]
