"""What belongs to one run and is wanted in every layer: its share of the machine, its progress and its caches."""

import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

type Progress = Callable[[str, int, int], None]
"""Called with what is being done, how much of it is done, and how much there is."""

_RECENT = 3


class Run:
    def __init__(self, jobs: int | None = None, progress: Progress | None = None, shortcuts: bool = True) -> None:
        self.jobs = jobs
        """The most cores to use; None for all."""
        self.progress = progress
        self.shortcuts = shortcuts
        """False makes every answer take the long way. The tests require the same findings either way."""
        self._computed: dict[Hashable, Any] = {}
        self._recent: dict[Hashable, Any] = {}

    def report(self, activity: str, done: int, total: int) -> None:
        if self.progress:
            self.progress(activity, done, total)

    def once[Value](self, compute: Callable[..., Value], *arguments: Hashable) -> Value:
        """For what holds of some files together, however many processes they meet in."""
        key = (compute, *arguments)
        if key not in self._computed:
            self._computed[key] = compute(*arguments)
        value: Value = self._computed[key]
        return value

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is computed `once` inside is dropped at the end, so that files can be read and freed in turn."""
        outer, self._computed = self._computed, {}
        try:
            yield
        finally:
            self._computed = outer

    def recent[Value](self, key: Hashable, make: Callable[[], Value]) -> Value:
        """For values too large to keep more than the last few of, such as unpacked images."""
        value: Value = self._recent.pop(key) if key in self._recent else make()
        self._recent[key] = value
        if len(self._recent) > _RECENT:
            del self._recent[next(iter(self._recent))]
        return value


_current: ContextVar[Run] = ContextVar("run")


def current_run() -> Run:
    return _current.get(None) or Run()


@contextmanager
def new_run(jobs: int | None = None, progress: Progress | None = None, shortcuts: bool = True) -> Iterator[None]:
    """Inside another run, it keeps that one's refusal of shortcuts."""
    token = _current.set(Run(jobs, progress, shortcuts and current_run().shortcuts))
    try:
        yield
    finally:
        _current.reset(token)


def debug(message: str, *values: object) -> None:
    """Logs to `cudalint`. Nobody can be listening before `logging` is imported, which takes a tenth of a check."""
    if logging := sys.modules.get("logging"):
        logging.getLogger("cudalint").debug(message, *values)
