"""A progress bar for long scans. Short ones never import Rich."""

import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from threading import Lock, current_thread, main_thread
from types import FrameType
from typing import TYPE_CHECKING

from cudalint.cli.terminal import is_terminal
from cudalint.report.escape import inert
from cudalint.support.context import Progress

if TYPE_CHECKING:
    import rich.progress

PATIENCE_SECONDS = 0.7
REDRAW_SECONDS = 0.1
TICK_SECONDS = 0.25


@contextmanager
def progress_bar() -> Iterator[Progress | None]:
    """A callback that draws on standard error, or None if that is not a terminal."""
    if not is_terminal(sys.stderr):
        yield None
        return
    with closing(_Bar()) as bar, _ticking(bar.draw):
        yield bar.update


@contextmanager
def _ticking(draw: Callable[[], None]) -> Iterator[None]:
    """Keeps the bar alive through steps that report nothing. A thread would keep the analysis from forking."""
    if sys.platform == "win32" or current_thread() is not main_thread():
        yield
        return

    def tick(_: int, frame: FrameType | None) -> None:
        if not _is_importing_or_logging(frame):
            draw()

    before = signal.signal(signal.SIGALRM, tick)
    signal.setitimer(signal.ITIMER_REAL, TICK_SECONDS, TICK_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def _is_importing_or_logging(frame: FrameType | None) -> bool:
    """Drawing may import what is half imported, or write to a stream in the middle of a write."""
    while frame and not frame.f_globals.get("__name__", "").startswith(("importlib", "_frozen_importlib", "logging")):
        frame = frame.f_back
    return frame is not None


class _Bar:
    def __init__(self) -> None:
        self._next_draw = time.monotonic() + PATIENCE_SECONDS
        self._state = ("Working", 0, 1)
        self._display: rich.progress.Progress | None = None
        self._lock = Lock()

    def update(self, activity: str, done: int, total: int) -> None:
        self._state = (activity, done, total)
        self.draw()

    def draw(self) -> None:
        # A tick can come in the middle of a drawing, and must not wait for it.
        if time.monotonic() < self._next_draw or not self._lock.acquire(blocking=False):
            return
        try:
            self._next_draw = time.monotonic() + REDRAW_SECONDS
            activity, done, total = self._state
            display = self._display = self._display or _start_display()
            # Rich stops the spinner for good once a task has reached its total.
            display.reset(display.task_ids[0], description=inert(activity), completed=done, total=total)
        finally:
            self._lock.release()

    def close(self) -> None:
        if self._display:
            self._display.stop()


def _start_display() -> rich.progress.Progress:
    from rich import progress
    from rich.console import Console

    display = progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        console=Console(stderr=True),
        auto_refresh=False,  # A drawing thread would not survive the analysis forking its workers.
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    display.add_task("")
    display.start()
    return display
