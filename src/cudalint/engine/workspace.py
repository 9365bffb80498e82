"""The files of one run: each is opened once, and one that cannot be read is set aside."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress

from cudalint.binary import DEVICE_FILES, Archive, Binary, Module, open_binary
from cudalint.formats.detect import HEAD_BYTES
from cudalint.formats.source import File, Source, ZipMember, close_files
from cudalint.inputs.records import InputFile
from cudalint.inputs.walk import unlike_its_name
from cudalint.results.findings import Skipped
from cudalint.support.errors import ForeignFileError, InputError, NotABinaryError

_MANY_CUBINS = 256


class Workspace:
    def __init__(self, names: Mapping[str, str]) -> None:
        self._names = names
        self._real_paths: dict[str, str] = {}
        self._opened: dict[str, Binary | InputError] = {}
        self.skipped: dict[str, Skipped] = {}
        """By the name of the file."""

    @property
    def binaries(self) -> list[Binary]:
        return [binary for binary in self._opened.values() if isinstance(binary, Binary)]

    def _real_path(self, path: str) -> str:
        """A folder is resolved once, however many files it has."""
        if path not in self._real_paths:
            folder, name = os.path.split(path)
            if folder not in self._real_paths:
                self._real_paths[folder] = os.path.realpath(folder)
            joined = os.path.join(self._real_paths[folder], name)
            is_plain = name not in ("", os.curdir, os.pardir) and not os.path.islink(joined)
            self._real_paths[path] = joined if is_plain else os.path.realpath(path)
        return self._real_paths[path]

    def _key(self, path: str, member: ZipMember | None) -> str:
        return path if member else self._real_path(path)

    def _open(self, path: str, name: str, member: ZipMember | None = None) -> Binary | InputError:
        real = self._key(path, member)
        if real not in self._opened:
            try:
                self._opened[real] = open_binary(path, name or self._names.get(real) or _plain(path, real), member)
            except InputError as error:
                self._opened[real] = error
        return self._opened[real]

    def expect(self, files: Iterable[InputFile]) -> None:
        """Open the cubins among some inputs now, if they are many."""
        cubins = [file for file in files if file.member or file.path.endswith(".cubin")]
        if len(cubins) < _MANY_CUBINS:
            return
        from cudalint.binary.many_cubins import open_cubins

        keys = {file: self._key(file.path, file.member) for file in cubins}
        first_of_each = {key: file for file, key in reversed(keys.items()) if key not in self._opened}
        sources = {}
        for path, name, member in first_of_each.values():
            with suppress(InputError):  # It is reported in its turn.
                sources[path] = Source(member or File(path, name), name)
        opened = open_cubins(sources)
        self._opened |= {key: opened[file.path] for key, file in first_of_each.items() if file.path in opened}

    def input(self, file: InputFile, foreign_is_error: bool) -> Binary | None:
        """A file that is to be checked, read far enough to show whether it can be."""
        binary = self._open(*file)
        try:
            if isinstance(binary, InputError):
                raise binary
            if binary.name in self.skipped:
                return None
            _validate(binary)
        except InputError as error:
            if foreign_is_error or not isinstance(error, ForeignFileError):
                self.set_aside(error)
            return None
        for failure in binary.unreadable_members if isinstance(binary, Archive) else ():
            self.set_aside(failure)
        return binary

    def dependency(self, path: str) -> Module | None:
        """A file that the loader would try. It passes over those that are not for it, and so does this."""
        if not os.path.isfile(path):
            return None
        binary = self._open(path, "")
        if isinstance(binary, NotABinaryError):  # The loader stops at such a file.
            skipped = unlike_its_name(binary.path, Source.open(path, path).peek(0, HEAD_BYTES))
            self.skipped.update({skipped.path: skipped} if skipped else {})
        elif isinstance(binary, InputError) and not isinstance(binary, ForeignFileError):
            self.set_aside(binary)
        return binary if isinstance(binary, Module) and binary.name not in self.skipped else None

    def close(self) -> None:
        close_files()

    def set_aside(self, error: InputError) -> None:
        self.skipped.setdefault(error.path, Skipped(error.path, error.cause))

    def drop(self, error: InputError) -> None:
        """Set aside a file that failed in mid-analysis. A member takes its archive with it."""
        owners = [b for b in self.binaries if error.path == b.name or error.path.startswith(f"{b.name}(")]
        if all(owner.name in self.skipped for owner in owners):
            raise error
        for owner in owners:
            try:
                owner.source.require_unchanged()
                self.set_aside(InputError(owner.name, error.cause if owner.name == error.path else str(error)))
            except InputError as changed:  # That explains whatever else seemed wrong with it.
                self.set_aside(changed)

    def require_unchanged(self) -> None:
        for binary in self.binaries:
            if binary.name not in self.skipped:
                binary.source.require_unchanged()


def _plain(path: str, real: str) -> str:
    """A dependency's path without its detours, unless one of them passes through a link."""
    short = os.path.normpath(path)
    return short if os.path.realpath(short) == real else real


def _validate(binary: Binary) -> None:
    fatbins = binary.fatbins
    if isinstance(binary, Module):
        _ = binary.dynamic.needed, binary.dynamic.imports
    if binary.kind in DEVICE_FILES and (damaged := [fatbin for fatbin in fatbins if fatbin.damage]):
        raise binary.source.error(damaged[0].damage)
