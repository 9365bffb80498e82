"""The files that unpacking writes, and how much it may write."""

import itertools
import os
import shutil
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from cudalint.formats.packages import LimitError
from cudalint.support import limits
from cudalint.support.errors import FormatError

UNPACKED_BYTES = 64 * 1024 * limits.MIB
EXPANSION = 100
"""How many times its own size a package may unpack to, once past FREE_BYTES."""
FREE_BYTES = 512 * limits.MIB
PATH_BYTES = 1024
PATH_DEPTH = 100
TOO_LONG = f"its path is over the limit of {PATH_BYTES} characters or {PATH_DEPTH} folders"


class NoRoomError(FormatError):
    """The fault is this machine's, so it counts whatever the archive is."""


class _CancelledError(Exception):
    pass


class Budget:
    """What one package may still unpack, the packages inside it included."""

    def __init__(self, size: int, cancelled: threading.Event) -> None:
        self._limit = min(UNPACKED_BYTES, max(FREE_BYTES, EXPANSION * size))
        self._cancelled = cancelled
        self.spent = 0

    def spend(self, size: int) -> None:
        if self._cancelled.is_set():
            raise _CancelledError
        self.spent += size
        if self.spent > self._limit:
            raise LimitError(f"unpacks to more than {self._limit // limits.MIB} MiB, the limit for its size")


class Store:
    """A temporary folder that several threads fill."""

    def __init__(self, folder: str, threads: ThreadPoolExecutor) -> None:
        self._folder = folder
        self._numbers = itertools.count()
        self._done = self._expected = 0
        self.threads = threads
        self.cancelled = threading.Event()

    def budget_for(self, size: int) -> Budget:
        return Budget(size, self.cancelled)

    def expect(self, size: int) -> None:
        self._expected += size

    def advance(self, size: int) -> None:
        self._done += size

    def progress(self) -> tuple[int, int]:
        return self._done // limits.MIB, max(self._done, self._expected) // limits.MIB + 1

    def new_path(self) -> str:
        return os.path.join(self._folder, f"member{next(self._numbers)}")

    def write(self, chunks: Iterable[bytes], path: str, budget: Budget) -> str:
        """The file is there whole or not at all."""
        with writing(), open(path, "xb") as file:
            try:
                for chunk in chunks:
                    budget.spend(0)
                    self.advance(file.write(chunk))
                file.flush()
            except FormatError, OSError:
                with suppress(OSError):
                    file.close()
                os.remove(path)
                raise
        return path


@contextmanager
def writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NoRoomError(f"cannot unpack it into the temporary folder: {error.strerror}") from error


def link_or_copy(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except FileExistsError:
        raise
    except OSError:  # Some file systems have no hard links.
        shutil.copyfile(source, destination)


def is_too_long(path: str) -> bool:
    return len(path) > PATH_BYTES or path.count("/") + path.count("\\") > PATH_DEPTH
