"""Drops links and identical copies, so that each binary is read and reported once."""

import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress

from cudalint.formats import elf
from cudalint.formats.dynamic import Dynamic
from cudalint.formats.source import Source
from cudalint.inputs.records import InputFile
from cudalint.inputs.walk import read_head
from cudalint.support.errors import CudalintError

Groups = Iterable[Sequence[InputFile]]


def distinct(files: Sequence[InputFile]) -> list[InputFile]:
    """One of each set of copies: a file rather than a link, under its fullest name (libfoo.so.1.2)."""
    ranked = sorted(files, key=lambda file: (_is_link(file), -len(os.path.basename(file.name)), file.name))
    # An archive's directory has already told which of its members are copies.
    packed = {file.member: file for file in reversed(ranked) if file.member}
    on_disk = _first_of_each([[file for file in ranked if not file.member]])
    return sorted([*packed.values(), *on_disk], key=lambda file: file.name)


def _is_link(file: InputFile) -> bool:
    return not file.member and os.path.islink(file.path)


def distinct_named(files: Sequence[InputFile]) -> list[InputFile]:
    """Keeps the order. Copies under unrelated names stay, since one program can load them both."""
    unlinked = [group[0] for group in _split([files], lambda file: os.path.realpath(file.path))]
    kept = set(_first_of_each(_split([unlinked], _library_name)))
    return [file for file in unlinked if file in kept]


def _library_name(file: InputFile) -> str:
    stem, is_library, _ = os.path.basename(file.path).partition(".so")
    return stem if is_library else file.path


def _split(groups: Groups, key: Callable[[InputFile], Hashable]) -> list[Sequence[InputFile]]:
    result: list[Sequence[InputFile]] = []
    for group in groups:
        if len(group) < 2:
            result += [group] if group else []
            continue
        parts: dict[Hashable, list[InputFile]] = {}
        for file in group:
            try:
                part = key(file)
            except OSError:  # It stays, to be reported when it is read.
                part = file
            parts.setdefault(part, []).append(file)
        result += parts.values()
    return result


def _first_of_each(groups: Groups) -> list[InputFile]:
    """Cheap tests first: only files that agree in everything else are read whole."""
    groups = _split(groups, _size)
    groups = _split(groups, lambda file: read_head(file.path))
    groups = _split(groups, _origin)
    groups = [[same[0] for same in _split([group], _inode)] for group in groups]
    return [group[0] for group in _split(groups, _digest)]


def _size(file: InputFile) -> Hashable:
    return os.path.getsize(file.path) if os.path.isfile(file.path) else file


def _inode(file: InputFile) -> Hashable:
    status = os.stat(file.path)
    return (status.st_dev, status.st_ino) if status.st_ino else file


def _digest(file: InputFile) -> bytes:
    import hashlib

    with open(file.path, "rb") as contents:
        return hashlib.file_digest(contents, "sha256").digest()


def _origin(file: InputFile) -> str:
    """The folder of a file that looks for others beside itself: a copy elsewhere may find other ones."""
    looks_nearby = read_head(file.path).startswith(b"!<thin>")
    with suppress(CudalintError):  # Not ELF, or too broken to look for anything.
        dynamic = Dynamic(elf.Elf(Source.open(file.path, file.name)))
        paths = (*dynamic.needed, *dynamic.search_path)
        looks_nearby = any("ORIGIN" in path for path in paths)
    return os.path.dirname(os.path.realpath(file.path)) if looks_nearby else ""
