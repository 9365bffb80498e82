"""glibc's /etc/ld.so.cache: where `ldconfig` found each library."""

import os
import struct

_MAGIC = b"glibc-ld.so.cache1.1"
_HEADER = struct.Struct("<20sI24x")
_ENTRY = struct.Struct("<iII4xQ")


class LdCache:
    def __init__(self, data: bytes) -> None:
        # Before glibc 2.32, a table in an older format comes first.
        self._data = data = data[data.find(_MAGIC) :] if _MAGIC in data else b""
        count = _HEADER.unpack_from(data)[1] if len(data) >= _HEADER.size else 0
        count = min(count, (len(data) - _HEADER.size) // _ENTRY.size)
        self._paths: dict[bytes, list[int]] = {}
        for _, name, path, hardware in _ENTRY.iter_unpack(data[_HEADER.size :][: count * _ENTRY.size]):
            if not hardware:
                self._paths.setdefault(self._string(name), []).append(path)

    def _string(self, offset: int) -> bytes:
        return self._data[offset : self._data.find(0, offset, offset + 4096) + 1][:-1]

    def paths(self, name: str) -> list[str]:
        return [os.fsdecode(self._string(path)) for path in self._paths.get(os.fsencode(name), ())]
