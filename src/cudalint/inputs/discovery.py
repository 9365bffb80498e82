"""Sorts the paths of a command line into files, folders and packages, and gathers what they hold."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from cudalint.formats.detect import detect
from cudalint.formats.source import close_files
from cudalint.formats.wrapping import PACKAGE_SUFFIXES, wrapping_of
from cudalint.inputs import globs
from cudalint.inputs.copies import distinct, distinct_named
from cudalint.inputs.exclusion import Exclusion
from cudalint.inputs.records import DANGLING, NO_MATCH, NOT_FOUND, Collection, InputFile, Inputs, System
from cudalint.inputs.walk import Tree, Walker, read_head, unlike_its_name
from cudalint.results.findings import Skipped
from cudalint.support.context import current_run
from cudalint.support.errors import cause_of

if TYPE_CHECKING:
    from cudalint.inputs.owners import Owner


@contextmanager
def discover(paths: Sequence[str], exclude: Sequence[str] = ()) -> Iterator[Inputs]:
    """What the paths hold. Members of packages lie in a temporary folder for as long as the context lasts."""
    with ExitStack() as cleanup:
        discovery = _Discovery(Exclusion(exclude, paths))
        for path in paths:
            discovery.add(path)
        yield discovery.finish(cleanup)


class _Discovery:
    def __init__(self, exclusion: Exclusion) -> None:
        self._inputs = Inputs()
        self._exclusion = exclusion
        self._walker = Walker(exclusion, self._inputs.skipped)
        self._archives: dict[InputFile, bool] = {}
        """Each with whether it was meant to be checked."""

    def add(self, path: str) -> None:
        if globs.is_pattern(path):
            self._add_matches(path)
        elif path not in self._exclusion:
            self._add_named(path)

    def _add_named(self, path: str, spelled_out: bool = True) -> None:
        file = InputFile(path, path)
        try:
            mode = os.stat(path).st_mode
            head = read_head(path) if stat.S_ISREG(mode) else b""
        except (OSError, ValueError) as error:
            cause = cause_of(error)
            if isinstance(error, FileNotFoundError):
                cause = DANGLING if os.path.islink(path) else NOT_FOUND
            self._inputs.skipped.append(Skipped(path, cause))
            return
        if stat.S_ISDIR(mode):
            self._collect(self._walker.walk(path))
        elif detect(head, path) or not stat.S_ISREG(mode):
            self._inputs.named.append(file)
        elif wrapping_of(head):
            self._archives[file] = spelled_out or path.endswith(PACKAGE_SUFFIXES)
        elif skipped := unlike_its_name(path, head):
            self._inputs.skipped.append(skipped)
        else:
            self._inputs.named.append(file)

    def _add_matches(self, pattern: str) -> None:
        """As if the shell had expanded the pattern, but without sources and other such files."""
        matches = [path for path in globs.matches(pattern) if _may_hold_binaries(path)]
        if "**" in pattern and (folders := {os.path.normpath(path) for path in matches if os.path.isdir(path)}):
            matches = [path for path in matches if os.path.dirname(os.path.normpath(path)) not in folders]
        if not matches:
            self._inputs.skipped.append(Skipped(pattern, NO_MATCH))
        for path in matches:
            if path not in self._exclusion:
                self._add_named(path, spelled_out=False)

    def _collect(self, tree: Tree, packed: bool = False, system: System | None = None) -> None:
        from cudalint.inputs.owners import owners_of

        whole, claims = owners_of(tree, self._inputs.skipped)
        owned: dict[Owner, list[InputFile]] = {}
        for file in tree.binaries:
            if file.name not in self._exclusion:
                owned.setdefault(claims.get(file.path, whole), []).append(file)
        for owner, files in _without_copies(owned, whole).items():
            self._inputs.collections.append(
                Collection(owner.name, owner.root, tuple(files), owner.package, tree.name, packed, system)
            )
        self._archives |= dict.fromkeys(tree.images, True)
        for file in tree.archives:
            # An archive that a package has installed is its data, which no loader opens.
            if file.path not in claims and file.name not in self._exclusion:
                self._archives.setdefault(file, file.name.endswith(PACKAGE_SUFFIXES))

    def finish(self, cleanup: ExitStack) -> Inputs:
        self._inputs.named = distinct_named(self._inputs.named)
        if self._archives:
            self._open_archives(cleanup)
        return self._inputs

    def _open_archives(self, cleanup: ExitStack) -> None:
        from cudalint.inputs.layout import lay_out
        from cudalint.inputs.scratch import scratch_folder
        from cudalint.inputs.unpacking import PackedFile, unpack

        try:
            folder = cleanup.enter_context(scratch_folder())
        except OSError as error:
            cause = f"there is no temporary folder to unpack it into ({cause_of(error)}); set TMPDIR"
            self._inputs.skipped += [Skipped(file.name, cause) for file in self._archives]
            return
        cleanup.callback(current_run().report, "Cleaning up", 0, 1)
        cleanup.callback(close_files)  # Windows removes no open file.
        archives = [PackedFile(file, self._archives[file]) for file in distinct(list(self._archives))]
        packages = unpack(archives, folder, self._exclusion)
        self._inputs.skipped += [skipped for package in packages for skipped in package.skipped]
        for tree in lay_out(packages, folder, self._inputs):
            self._collect(tree, packed=True)
        for image in (image for package in packages for image in package.images):
            self._inputs.names |= image.names
            tree = self._walker.walk_image(image.name, image.system.root)
            # Only those that are named like a binary were unpacked.
            self._inputs.skipped += [Skipped(file.name, "an archive, not a binary") for file in tree.archives]
            self._collect(tree, system=image.system)


def _may_hold_binaries(path: str) -> bool:
    try:
        if not os.path.isfile(path):
            return os.path.isdir(path)
        head = read_head(path)
    except OSError:
        return True
    return bool(detect(head, path) or wrapping_of(head) or unlike_its_name(path, head))


def _without_copies(owned: dict[Owner, list[InputFile]], whole: Owner) -> dict[Owner, list[InputFile]]:
    """Each package keeps its own copy of a library, since the loader may take either."""
    kept = {owner: distinct(files) for owner, files in owned.items() if owner != whole}
    if whole in owned:
        claimed = {os.path.realpath(file.path) for files in kept.values() for file in files}
        unclaimed = [file for file in owned[whole] if not claimed or os.path.realpath(file.path) not in claimed]
        kept |= {whole: distinct(unclaimed)} if unclaimed else {}
    return dict(sorted(kept.items(), key=lambda item: item[1][0].name))
