"""A forked copy of the process that runs an iterator, and sends back what it yields. For Linux only."""

import fcntl
import os
import pickle
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import NoReturn

from cudalint.support.context import current_run

assert sys.platform == "linux"

_PIPE_BYTES = 1 << 20
_LENGTH_BYTES = 8


class Worker[Value]:
    def __init__(self, values: Iterator[Value]) -> None:
        self._unread = bytearray()
        self._pipe, reply = os.pipe()
        try:
            with suppress(OSError):
                fcntl.fcntl(reply, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
            self._process = os.fork() or _send(values, reply, self._pipe)
        except OSError:
            os.close(self._pipe)
            raise
        finally:
            os.close(reply)

    def received(self, to_end: bool) -> Iterator[Value]:
        """What has arrived since the last call, or all that is left. A worker that fails just ends early."""
        os.set_blocking(self._pipe, to_end)
        unread = self._unread
        with suppress(BlockingIOError):
            while chunk := os.read(self._pipe, _PIPE_BYTES):
                unread += chunk
                while len(unread) >= (end := _LENGTH_BYTES + int.from_bytes(unread[:_LENGTH_BYTES])):
                    yield pickle.loads(unread[_LENGTH_BYTES:end])
                    del unread[:end]

    def close(self) -> None:
        os.close(self._pipe)
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(self._process, signal.SIGKILL)
            os.waitpid(self._process, 0)


def _send[Value](values: Iterator[Value], pipe: int, parents_end: int) -> NoReturn:
    """A full pipe must not hold up the work, as the parent may be busy for long."""
    try:
        os.close(parents_end)  # Or the pipe would outlive a parent that is killed, and this process with it.
        run = current_run()
        run.jobs, run.progress = 1, None  # The cores are taken, and the terminal is the parent's.
        unsent = bytearray()
        os.set_blocking(pipe, False)
        for value in values:
            data = pickle.dumps(value)
            unsent += len(data).to_bytes(_LENGTH_BYTES) + data
            with suppress(BlockingIOError):
                del unsent[: os.write(pipe, unsent)]
        os.set_blocking(pipe, True)
        with open(pipe, "wb") as file:
            file.write(unsent)
    finally:
        os._exit(0)
