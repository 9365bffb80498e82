"""Times a command as a whole process, and prints tables."""

import compileall
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import cudalint

CUDALINT = Path(sys.executable).with_name("cudalint")
Command = Sequence[str | Path]


class Cost(NamedTuple):
    seconds: float
    mebibytes: float
    """The peak resident size of the process, or of its largest child."""

    def __str__(self) -> str:
        return (
            f"{self.seconds:.3f} s, {self.mebibytes:,.0f} MiB"
            if self.seconds < 1
            else f"{self.seconds:.2f} s, {self.mebibytes:,.0f} MiB"
        )


def prepare() -> None:
    """An installed package has its bytecode; a checkout may not."""
    compileall.compile_dir(Path(cudalint.__file__).parent, quiet=1)


def once(command: Command, cwd: Path | None = None) -> Cost:
    start = time.perf_counter()
    # Away from any checkout, so that no config file is found.
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=cwd or "/")
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if command[0] == CUDALINT and process.returncode not in (0, 1):
        raise SystemExit(f"exit code {process.returncode} from {' '.join(map(str, command[:6]))}")
    return Cost(seconds, usage.ru_maxrss / 1024)


def best(
    command: Command, runs: int, cwd: Path | None = None, reset: Callable[[], None] | None = None, at_least: float = 0
) -> Cost:
    """The quickest of several runs, so that all but the first find the files in the page cache.

    A short command is repeated for `at_least` seconds, so that a burst of other load does not cover all its runs.
    """
    costs: list[Cost] = []
    while len(costs) < runs or sum(cost.seconds for cost in costs) < at_least:
        costs.append(once(command, cwd))
        if reset:
            reset()
    return min(costs)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
