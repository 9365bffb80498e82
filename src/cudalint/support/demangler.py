"""LLVM's demangler, kept from the names that would bring it down.

A mangled name can refer back to its own parts, so 250 bytes can stand for gigabytes, and the demangler aborts
the process when memory runs out. Only parsing tells such a name from a real one with as many references. So
names that might grow that far go to a second process, which a timer ends.
"""

import atexit
import os
import re
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from subprocess import Popen

LONGEST_MANGLED = 8192
"""The demangler recurses natively, and could overflow its stack. Real names reach 2,500 bytes."""
LONGEST_DEMANGLED = 1 << 18
_SAFE_GROWTH = 1 << 22
_MOST_EXPLOSIONS = 8

_SERVER = f"""
import signal, sys
sys.path.append(sys.argv[1])
import pycxxfilt
for line in sys.stdin.buffer:
    if hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_PROF, 0.2)
    else:
        import faulthandler
        faulthandler.dump_traceback_later(2, exit=True)
    try:
        text = pycxxfilt.demangle(line[:-1].decode()) or ""
    except ValueError:
        text = ""
    if not hasattr(signal, "setitimer"):
        faulthandler.cancel_dump_traceback_later()
    sys.stdout.buffer.write(text[:{LONGEST_DEMANGLED + 1}].encode() + b"\\n")
    sys.stdout.buffer.flush()
"""


def _growth(name: str) -> int:
    """The most by which references could multiply its length. Each stands for no more than all before it."""
    parts = re.findall(r"S[0-9A-Z]*_", name)
    growth: int = 2 ** len(re.findall(r"T[0-9L_]", name))
    for part in set(parts):
        growth *= 1 + parts.count(part)
    expansions = len(re.findall(r"Dp|sp|sZ|sP|f[lrLR]", name)) if "J" in name else 0
    return growth << expansions * len(name).bit_length()


class Demangler:
    def __init__(self) -> None:
        self._explosions = 0
        self._lock = threading.Lock()
        self._servers: dict[int, Popen[bytes]] = {}
        """By the process that started it: a forked copy must not talk to its parent's."""
        atexit.register(self._stop)

    def demangle(self, name: str) -> str:
        """Empty if the name is not valid, or cannot be spelled out safely."""
        if len(name) > LONGEST_MANGLED or not (name.isascii() and name.isprintable()):
            return ""
        longest = len(name) * _growth(name)
        if longest > LONGEST_DEMANGLED and self._explosions >= _MOST_EXPLOSIONS:
            return ""
        text = self._here(name) if longest <= _SAFE_GROWTH else self._apart(name)
        if text is None or len(text) > LONGEST_DEMANGLED:
            self._explosions += 1
            return ""
        return text

    def _here(self, name: str) -> str:
        import pycxxfilt

        try:
            return pycxxfilt.demangle(name) or ""
        except ValueError:
            return ""

    def _apart(self, name: str) -> str | None:
        with self._lock:
            with suppress(OSError):
                server = self._servers.get(os.getpid()) or self._servers.setdefault(os.getpid(), _start())
                assert server.stdin and server.stdout
                server.stdin.write(f"{name}\n".encode())
                server.stdin.flush()
                if (reply := server.stdout.readline()).endswith(b"\n"):
                    return reply[:-1].decode()
            self._stop()
            return None

    def _stop(self) -> None:
        if server := self._servers.pop(os.getpid(), None):
            with suppress(OSError), server:
                server.kill()


def _start() -> Popen[bytes]:
    from subprocess import DEVNULL, PIPE, Popen

    import pycxxfilt

    folder = os.path.dirname(pycxxfilt.__path__[0])
    return Popen([sys.executable, "-I", "-S", "-c", _SERVER, folder], stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
