"""The `cudalint` command."""

import gc
import signal
import sys
from contextlib import suppress
from io import TextIOWrapper
from typing import NoReturn


def main(argv: list[str]) -> int:
    """Run one command line in this process and return its exit code."""
    from cudalint.cli.app import dispatch

    return dispatch(argv)


def run() -> NoReturn:
    """The entry point of the script, which has the process to itself."""
    # A check makes many small objects and few cycles.
    gc.set_threshold(200_000, 20, 20)
    # Exiting by an exception lets temporary folders be removed on the way out.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code = main(sys.argv[1:])
    except KeyboardInterrupt:
        code = 128 + signal.SIGINT
    except Exception:
        # Python's own exit code would be 1, which means findings and is often tolerated.
        with suppress(OSError):
            sys.excepthook(*sys.exc_info())
            print("cudalint: error: this is a bug in cudalint; the check did not finish", file=sys.stderr)
        code = 2
    gc.freeze()  # Spares the collections that Python runs as it shuts down.
    sys.exit(code)
