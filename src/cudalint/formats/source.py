"""Bounds-checked reads from a file or from memory.

Files are read piece by piece and never mapped: a mapping counts towards the memory in use, and kills the
process when a running build truncates the file under it.
"""

import os
import stat
import struct
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from cudalint.formats import scanning
from cudalint.support import limits
from cudalint.support.errors import FormatError, InputError, cause_of

if TYPE_CHECKING:
    from mmap import mmap

_OPEN_FILES_PER_THREAD = 24
_CHANGED = "changed while it was being read"
# Opening a FIFO without O_NONBLOCK waits for a writer.
OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)


def text(raw: bytes) -> str:
    return raw.decode("utf-8", "backslashreplace")


class _Descriptors(dict["File", int]):
    """One thread's open files. A process can load more libraries than cudalint may keep open."""

    def __missing__(self, file: File) -> int:
        if len(self) >= _OPEN_FILES_PER_THREAD:
            os.close(self.pop(next(iter(self))))
        self[file] = descriptor = os.open(file.path, OPEN_FLAGS)
        return descriptor

    def close(self) -> None:
        while self:
            os.close(self.popitem()[1])

    __del__ = close


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.descriptors = _Descriptors()
        self.unpacked: tuple[ZipMember | None, bytes] = None, b""


_thread = _PerThread()


def close_files() -> None:
    """Close what this thread holds open. A later read opens its file again."""
    _thread.descriptors.close()
    _thread.unpacked = None, b""


if hasattr(os, "register_at_fork"):
    # An inherited descriptor shares its position with the parent's.
    os.register_at_fork(after_in_child=close_files)


class OnDisk:
    """Bytes that are read as they are needed, and that may change meanwhile."""

    size: int

    def changed(self) -> bool:
        raise NotImplementedError

    def read(self, offset: int, size: int) -> bytes:
        raise NotImplementedError


class File(OnDisk):
    """A regular file, and how it looked when it was first seen."""

    def __init__(self, path: str, name: str) -> None:
        try:
            status = os.stat(path)
        except OSError as error:
            raise InputError(name, cause_of(error)) from error
        except ValueError as error:
            raise InputError(name, "not a valid file name") from error
        if not stat.S_ISREG(status.st_mode):
            raise InputError(name, "not a regular file")
        self.path = path
        self.size = status.st_size
        self.identity = (status.st_dev, status.st_ino) if status.st_ino else path
        """The same for every link to the file."""
        self._stamp = (status.st_ino, status.st_size, status.st_mtime_ns)

    def changed(self) -> bool:
        try:
            status = os.stat(self.path)
        except OSError:
            return True
        return (status.st_ino, status.st_size, status.st_mtime_ns) != self._stamp

    def read(self, offset: int, size: int) -> bytes:
        descriptor = _thread.descriptors[self]
        if sys.platform != "win32":
            return os.pread(descriptor, size, offset)
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, size)


class ZipMember(OnDisk):
    """A small file that stays in its archive. Reading it unpacks it whole, and only the last one read is kept."""

    def __init__(self, archive: File, size: int, chunks: Callable[[], Iterator[bytes]]) -> None:
        self.size = size
        self._archive = archive
        self._chunks = chunks

    def changed(self) -> bool:
        return self._archive.changed()

    def read(self, offset: int, size: int) -> bytes:
        member, contents = _thread.unpacked
        if member is not self:
            _thread.unpacked = self, (contents := b"".join(self._chunks()))
        return contents[offset : offset + size]


class Source:
    """A run of bytes, with the name under which its faults are reported."""

    __slots__ = ("_start", "name", "size", "store")

    def __init__(self, store: OnDisk | bytes | mmap, name: str, start: int = 0, size: int | None = None) -> None:
        self.store = store
        self.name = name
        self._start = start
        self.size: int = (store.size if isinstance(store, OnDisk) else len(store)) if size is None else size

    @classmethod
    def open(cls, path: str, name: str) -> Source:
        return cls(File(path, name), name)

    def error(self, cause: str) -> InputError:
        return InputError(self.name, cause)

    def require(self, offset: int, size: int, what: str) -> None:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise self.error(f"truncated or corrupt: {what} ends at byte {offset + size} of {self.size}")

    def require_unchanged(self) -> None:
        """What was read of a file that has since been rewritten may mix two builds."""
        if isinstance(self.store, OnDisk) and self.store.changed():
            raise self.error(_CHANGED)

    def slice(self, offset: int, size: int, what: str, name: str | None = None) -> Source:
        self.require(offset, size, what)
        return Source(self.store, name or self.name, self._start + offset, size)

    def read(self, offset: int, size: int, what: str = "data") -> bytes:
        self.require(offset, size, what)
        offset += self._start
        if not isinstance(self.store, OnDisk):
            return self.store[offset : offset + size]
        if size > limits.TABLE_BYTES:
            raise self.error(f"{what} has {size} bytes, over the limit of {limits.TABLE_BYTES}")
        try:
            data = self.store.read(offset, size)
        except OSError as error:
            raise self.error(cause_of(error)) from error
        except FormatError as error:
            raise self.error(str(error)) from error
        if len(data) != size:
            raise self.error(_CHANGED)
        return data

    def whole(self, what: str = "data") -> bytes:
        return self.read(0, self.size, what)

    def every(self, step: int) -> bytes:
        """Its first byte, and each at a multiple of `step`."""
        if isinstance(self.store, OnDisk):
            return self.whole()[::step]
        return self.store[self._start : self._start + self.size : step]

    def peek(self, offset: int, size: int) -> bytes:
        """Up to `size` bytes; fewer at the end."""
        return self.read(offset, min(size, self.size - offset)) if offset < self.size else b""

    def unpack(self, layout: struct.Struct, offset: int, what: str) -> tuple[Any, ...]:
        return layout.unpack(self.read(offset, layout.size, what))

    def occurrences(self, needle: bytes) -> Iterator[int]:
        for start in range(0, self.size, limits.MIB):
            piece = self.peek(start, limits.MIB + len(needle) - 1)
            yield from (start + at for at in scanning.occurrences(piece, needle))

    def find(self, needle: bytes, start: int = 0) -> int:
        """Like `bytes.find`, holding little of the file at a time."""
        step = 4096
        while start < self.size:
            piece = self.peek(start, step + len(needle) - 1)
            if (found := scanning.find(piece, needle, 0, len(piece))) >= 0:
                return start + found
            start += step
            step = min(step * 4, limits.MIB)
        return -1
