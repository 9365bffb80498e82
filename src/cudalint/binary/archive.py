"""A static library."""

import os
from collections.abc import Callable, Iterator
from functools import cached_property

from cudalint.binary.base import Binary
from cudalint.binary.fatbin import Fatbin
from cudalint.binary.object_file import ObjectFile
from cudalint.formats import ar
from cudalint.formats.source import Source
from cudalint.support.errors import ForeignFileError, InputError, NotABinaryError

_DEEPEST_NESTING = 8
_NAMED_LIKE_CODE = (".o", ".obj", ".a", ".so", ".cubin", ".fatbin")
# Archives of Go and Rust code keep their compilers' own records beside it.
_KNOWN_OTHERS = ("__.PKGDEF", "_go_.o", "lib.rmeta", "__.LIBDEP")


class Archive(Binary):
    kind = "archive"

    def __init__(self, source: Source, path: str, open_member: Callable[[Source, str, str], Binary]) -> None:
        super().__init__(source, path)
        self._open_member = open_member
        self._unknown: list[str] = []

    @cached_property
    def _contents(self) -> list[Binary | InputError]:
        return list(self._read(self.source, _DEEPEST_NESTING))

    def _read(self, archive: Source, depth: int) -> Iterator[Binary | InputError]:
        inner_archives: dict[str, dict[int, Source | None]] = {}
        # A thin archive could name one large file many times over.
        for name, contents, offset in dict.fromkeys(ar.members(archive)):
            try:
                path = self.path if contents else os.path.join(os.path.dirname(self.path), name)
                source = contents or Source.open(path, ar.member_name(archive, name))
                if offset and not contents:
                    if name not in inner_archives:
                        inner_archives[name] = {inner.offset: inner.contents for inner in ar.members(source)}
                    if (inner := inner_archives[name].get(offset)) is None:
                        raise source.error("has changed since the thin archive was made")
                    source = inner
                member = self._open_member(source, path, name)
                if not isinstance(member, Archive):
                    yield member
                elif depth and contents:
                    yield from self._read(source, depth - 1)
                else:
                    raise source.error("archives are nested too deeply")
            except NotABinaryError as error:
                if name.endswith(_NAMED_LIKE_CODE) and name not in _KNOWN_OTHERS:
                    yield error
                elif name not in _KNOWN_OTHERS:
                    self._unknown.append(name)
            except ForeignFileError:  # For a processor that CUDA does not run on.
                continue
            except InputError as error:
                yield error

    @cached_property
    def parts(self) -> list[Binary]:
        return [member for member in self._contents if isinstance(member, Binary)]

    @cached_property
    def members(self) -> list[ObjectFile]:
        """Those that a linker can take."""
        return [member for member in self.parts if isinstance(member, ObjectFile)]

    @property
    def unreadable_members(self) -> list[InputError]:
        return [member for member in self._contents if isinstance(member, InputError)]

    @property
    def limits(self) -> str:
        limits = [part.limits for part in self.parts]
        limits += [f"its member {name} is of no kind that cudalint knows" for name in self._unknown]
        return next(filter(None, limits), "")

    def _find_fatbins(self) -> list[Fatbin]:
        return [fatbin for member in self.parts for fatbin in member.fatbins]

    @cached_property
    def embedded(self) -> list[Fatbin]:
        return [fatbin for member in self.parts for fatbin in member.embedded]
