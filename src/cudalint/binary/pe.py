"""A Windows executable or DLL: its device code and its imports. Its host code is not read."""

import re
import struct
from functools import cached_property

from cudalint.binary.base import Binary
from cudalint.binary.device_link_ids import DeviceLinkIds
from cudalint.binary.fatbin import Fatbin
from cudalint.formats import pe
from cudalint.formats.fatbin import Container, containers

# The sections of host_file.py, under their short names.
_CONTAINERS, _RELOCATABLE, _WRAPPERS, _MODULE_IDS = ".nv_fatb", "__nv_rel", ".nvFatBi", "__nv_mod"
_WRAPPER = re.compile(rb"\xb1\x43\x62\x46(.{12})", re.DOTALL)
_LINKED_VERSION = 2
WINDOWS_LIMIT = (
    "a Windows binary: the GPU and driver rules apply, but not those on launches, "
    "device links, runtime linkage or search paths"
)


class PeFile(Binary):
    kind = "pe"

    @cached_property
    def headers(self) -> pe.Pe:
        return pe.read(self.source, self.path)

    @cached_property
    def has_device_code(self) -> bool:
        return any(pe.may_have_section(self.source, name) for name in (_CONTAINERS, _RELOCATABLE))

    @property
    def limits(self) -> str:
        return super().limits or WINDOWS_LIMIT

    def _data_regions(self) -> list[tuple[int, int]]:
        """Without its headers, a file with no fatbin section is one region, which spares importing LIEF."""
        if not self.has_device_code:
            return [(0, self.source.size)]
        return [(section.offset, section.size) for section in self._sections(".rdata", ".data")]

    def _sections(self, *names: str) -> list[pe.Section]:
        return [section for section in self.headers.sections if section.name in names]

    def _data(self, name: str) -> bytes:
        return b"".join(self.source.read(section.offset, section.size, "a section") for section in self._sections(name))

    def _find_fatbins(self) -> list[Fatbin]:
        if not self.has_device_code:
            return []
        fatbins: dict[int, Fatbin] = {}
        for section in self._sections(_CONTAINERS, _RELOCATABLE):
            for container in containers(self.source, section.offset, section.size):
                fatbin = Fatbin(self.source, container, "relocatable" if section.name == _RELOCATABLE else "whole")
                fatbins[section.address + container.offset - section.offset] = fatbin
        wrapped = []
        for wrapper in _WRAPPER.finditer(self._data(_WRAPPERS)):
            version, address = struct.unpack("<IQ", wrapper[1])
            if address not in fatbins:
                fatbins[address] = Fatbin(self.source, Container(0, 0, (), "a wrapper points at no container"))
            fatbins[address].wrapper = wrapper.start()
            if version == _LINKED_VERSION:
                fatbins[address].role = "linked"
            wrapped.append(fatbins[address])
        DeviceLinkIds(self._data(_MODULE_IDS)).connect(wrapped)
        return sorted(fatbins.values(), key=lambda fatbin: fatbin.container.offset)
