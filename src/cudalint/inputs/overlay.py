"""The file system that an image's layers add up to, kept in memory. Its links can lead nowhere but into itself."""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from cudalint.support.errors import FormatError

_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
_MOST_LINKS = 40
_COST_OF_A_STEP = 64  # Following one part of a path takes about as long as unpacking this many bytes.


class Change[File](NamedTuple):
    path: str
    kind: Literal["file", "link", "hard link", "folder", "device"]
    target: str = ""
    file: File | None = None


class _Folder[File](dict[str, "_Folder[File] | Change[File]"]):
    def __init__(self, path: str = "", parent: _Folder[File] | None = None) -> None:
        self.path = path
        self.parent = self if parent is None else parent

    def path_of(self, name: str) -> str:
        return f"{self.path}/{name}" if self.path else name


class Overlay[File]:
    def __init__(self, spend: Callable[[int], None]) -> None:
        self._root: _Folder[File] = _Folder()
        self._spend = spend

    def apply(self, layer: Sequence[Change[File]]) -> None:
        """A whiteout hides only what lower layers hold, wherever it stands in its own."""
        whiteouts = [change for change in layer if _split(change.path)[1].startswith(_WHITEOUT)]
        # A folder may take a link's place. Its whiteouts must not reach where the link led.
        for change in layer:
            if whiteouts and change.kind == "folder":
                self._add(change)
        for change in whiteouts:
            parent, name = _split(change.path)
            folder = self._find(parent)
            if isinstance(folder, _Folder) and name == _OPAQUE:
                folder.clear()
            elif isinstance(folder, _Folder):
                folder.pop(name.removeprefix(_WHITEOUT), None)
        for change in layer:
            self._add(change)

    def entries(self) -> Iterator[Change[File]]:
        """Files and symbolic links, each under its real path."""
        pending = [self._root]
        while pending:
            for entry in pending.pop().values():
                if isinstance(entry, _Folder):
                    pending.append(entry)
                else:
                    yield entry

    def resolve(self, path: str) -> Change[File] | None:
        """What a path leads to, if anything."""
        found = self._find(path)
        return Change(found.path, "folder") if isinstance(found, _Folder) else found

    def _add(self, change: Change[File]) -> None:
        parent, name = _split(change.path)
        if not name or name.startswith(_WHITEOUT):
            return
        folder = self._find(parent, create=True)
        if not isinstance(folder, _Folder):
            raise FormatError(f"{change.path} lies behind a loop of links")
        path = folder.path_of(name)
        if change.kind == "folder":
            if not isinstance(folder.get(name), _Folder):
                folder[name] = _Folder(path, folder)
        elif change.kind == "hard link":
            folder[name] = self._linked_by(change)._replace(path=path)
        else:
            folder[name] = change._replace(path=path)

    def _linked_by(self, link: Change[File]) -> Change[File]:
        """A hard link keeps the contents that its target has now, whatever later layers do to that."""
        parent, name = _split(link.target)
        folder = self._find(parent)
        target = folder.get(name) if isinstance(folder, _Folder) else None
        if not isinstance(target, Change):
            raise FormatError(f"{link.path} is a hard link to {link.target}, which is not there")
        return target

    def _find(self, path: str, create: bool = False) -> _Folder[File] | Change[File] | None:
        """Follows links as the kernel does in a container: `/` and `..` stop at the root."""
        folder = self._root
        left = path.split("/")[::-1]
        self._spend(_COST_OF_A_STEP * len(left))
        links = 0
        while left:
            name = left.pop()
            entry = folder if name in ("", ".") else folder.parent if name == ".." else folder.get(name)
            if isinstance(entry, _Folder):
                folder = entry
            elif entry and entry.kind == "link":
                if (links := links + 1) > _MOST_LINKS:
                    return None
                self._spend(_COST_OF_A_STEP * len(entry.target))
                folder = self._root if entry.target.startswith("/") else folder
                left += entry.target.split("/")[::-1]
            elif create:
                self._spend(len(folder.path))
                folder[name] = created = _Folder(folder.path_of(name), folder)
                folder = created
            else:
                return None if left else entry
        return folder


def _split(path: str) -> tuple[str, str]:
    folder, _, name = posixpath.normpath("/" + path.lstrip("/")).rpartition("/")
    return folder, name
