"""Tells what a file is from its first bytes."""

import re
from typing import Literal

Kind = Literal["elf", "archive", "fatbin", "ptx", "pe"]

HEAD_BYTES = 4096
"""How much of a file `detect` wants to see."""

NOT_A_BINARY = "not an executable, library, object, archive, fatbin, cubin, PTX file or package"

_MAGICS: tuple[tuple[bytes, Kind], ...] = (
    (b"\x7fELF", "elf"),
    (b"!<arch>\n", "archive"),
    (b"!<thin>\n", "archive"),
    (b"\x50\xed\x55\xba", "fatbin"),
)
# Possessive, so that a head full of comments costs one pass.
_PTX = re.compile(rb"(?:\s++|//[^\n]*+|/\*.*?\*/)*+\.version\s+\d+\.\d+\s", re.DOTALL)


def detect(head: bytes) -> Kind | None:
    for magic, kind in _MAGICS:
        if head.startswith(magic):
            return kind
    if head.startswith(b"MZ") and head.startswith(b"PE\0\0", int.from_bytes(head[60:64], "little")):
        return "pe"
    return "ptx" if _PTX.match(head) else None


def is_linker_script(head: bytes) -> bool:
    """Such text can stand where a library or an object would, as it does in libc.so."""
    return re.search(rb"\b(GROUP|INPUT|SECTIONS|VERSION)\s*[({]", head) is not None
