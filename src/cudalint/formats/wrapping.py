"""Tells an archive of files from its first bytes, without importing what it takes to read one."""

from typing import Literal

Wrapping = Literal["zip", "tar", "gzip", "bzip2", "xz", "zstd"]

PACKAGE_SUFFIXES = (
    *(".whl", ".conda", ".zip", ".tar", ".tgz", ".tbz2", ".txz", ".tzst"),
    *(".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst"),
)
"""Names that promise a package. They decide only whether a file that is none deserves an error."""

_MAGICS: dict[bytes, Wrapping] = {
    b"PK\3\4": "zip",
    b"PK\5\6": "zip",
    b"\x1f\x8b\x08": "gzip",
    b"BZh": "bzip2",
    b"\xfd7zX": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
}


def wrapping_of(head: bytes) -> Wrapping | None:
    if head[257:263] in (b"ustar\0", b"ustar "):
        return "tar"
    return _MAGICS.get(head[:4]) or _MAGICS.get(head[:3])
