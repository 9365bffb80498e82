"""Several conversations with the driver at once. It loads one kernel at a time in each, and there are very many."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from threading import Semaphore

from cudalint.probing.session import DriverSession, Loaded
from cudalint.support.errors import CudalintError

_MOST_SESSIONS = 8
"""Each has a context, which takes some hundred megabytes of the GPU's memory."""


class SessionPool:
    def __init__(self, ordinal: int, size: int | None) -> None:
        size = size or min(os.cpu_count() or 1, _MOST_SESSIONS)
        first = DriverSession(ordinal)
        self.gpu, self.cuda_version = first.gpu, first.cuda_version
        self._ordinal = ordinal
        self._sessions = [first]
        self._idle = SimpleQueue[DriverSession]()
        self._idle.put(first)
        self._unstarted = Semaphore(size - 1)
        self._threads = ThreadPoolExecutor(size)

    def map[Item, Result](self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """For work that calls `load`."""
        return self._threads.map(work, items)

    def load(self, containers: Sequence[bytes], kernels: Sequence[str]) -> Loaded:
        session = self._take_session()
        try:
            return session.load(containers, kernels)
        finally:
            self._idle.put(session)

    def _take_session(self) -> DriverSession:
        if self._idle.empty() and self._unstarted.acquire(blocking=False):
            try:
                session = DriverSession(self._ordinal)
            except CudalintError:  # The GPU is full, or serves one process at a time.
                return self._idle.get()
            self._sessions.append(session)
            return session
        return self._idle.get()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for session in self._sessions:
            session.interrupt()
        self._threads.shutdown()
        for session in self._sessions:
            session.close()
