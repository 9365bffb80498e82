"""The `cudalint` command."""

import gc
import os
import signal
import sys
from contextlib import suppress
from io import TextIOWrapper
from typing import NoReturn

COMMANDS = ("check", "doctor", "link", "inspect", "diff", "explain", "probe")
COMPLETION = "_CUDALINT_COMPLETE"


def main(argv: list[str]) -> int:
    """Run one command line in this process and return its exit code."""
    # Nothing is imported before `run` has taken over Ctrl-C.
    from cudalint.cli.terminal import print_error, print_remark
    from cudalint.support.errors import CudalintError
    from cudalint.support.spelling import did_you_mean

    try:
        os.getcwd()
    except FileNotFoundError:
        print_error("the working folder no longer exists")
        return 2
    try:
        code = _dispatch(argv)
    except CudalintError as error:
        print_error(str(error))
        return 2
    first = argv[0] if argv else ""
    is_stray_word = first.isalpha() and first not in COMMANDS and not os.path.lexists(first)
    if code == 2 and is_stray_word and (hint := did_you_mean(first, COMMANDS)):
        print_remark(f"'{first}' is not a command either{hint}")
    return code


def _dispatch(argv: list[str]) -> int:
    command, words = (argv[0], argv[1:]) if argv and argv[0] in COMMANDS else ("check", argv)
    if command == "check" and COMPLETION not in os.environ:
        from cudalint.cli.flags import read_plain

        if (params := read_plain(words)) is not None:
            from cudalint.cli.actions import check

            return check(params)
    from cudalint.cli.app import dispatch

    return dispatch(argv)


def run() -> NoReturn:
    """The entry point of the script, which has the process to itself."""
    # A check makes many small objects and few cycles.
    gc.set_threshold(1_000_000, 20, 20)
    # NumPy's threads for linear algebra are of no use here, and a process with threads cannot fork its workers.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Exiting by an exception lets temporary folders be removed on the way out.
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code = main(sys.argv[1:])
    except Exception:
        # Python's own exit code would be 1, which means findings and is often tolerated.
        with suppress(OSError):
            sys.excepthook(*sys.exc_info())
            print("cudalint: error: this is a bug in cudalint; the check did not finish", file=sys.stderr)
        code = 2
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):
            stream.flush()
    os._exit(code)  # All is written and closed, and Python's own shutdown would only free memory.
