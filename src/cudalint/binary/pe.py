"""A Windows executable or DLL: its device code and its imports. Its host code is not read."""

import re
import struct
from functools import cached_property

from cudalint.binary.base import Binary
from cudalint.binary.unit import Unit
from cudalint.formats import fatbin, pe
from cudalint.formats.source import text

# The sections of host_file.py, under their short names.
_CONTAINERS, _RELOCATABLE, _WRAPPERS, _MODULE_IDS = ".nv_fatb", "__nv_rel", ".nvFatBi", "__nv_mod"
_WRAPPER = re.compile(rb"\xb1\x43\x62\x46(.{12})", re.DOTALL)
_LINKED_VERSION = 2
_LINK_MARK = "def "


class PeFile(Binary):
    kind = "pe"

    @cached_property
    def headers(self) -> pe.Pe:
        return pe.read(self.source, self.path)

    @cached_property
    def has_device_code(self) -> bool:
        return any(pe.may_have_section(self.source, name) for name in (_CONTAINERS, _RELOCATABLE))

    @property
    def runtime_import(self) -> str | None:
        """The DLL of its CUDA runtime, unless that is linked in."""
        return next((name for name in self.headers.imports if name.lower().startswith("cudart")), None)

    def _sections(self, *names: str) -> list[pe.Section]:
        return [section for section in self.headers.sections if section.name in names]

    def _data(self, name: str) -> bytes:
        return b"".join(
            self.source.read(section.offset, section.size, "a section") for section in self._sections(name)
        )

    def _find_units(self) -> list[Unit]:
        if not self.has_device_code:
            return []
        units: dict[int, Unit] = {}
        for section in self._sections(_CONTAINERS, _RELOCATABLE):
            for container in fatbin.containers(self.source, section.offset, section.size):
                unit = Unit(
                    self.source, container, "relocatable" if section.name == _RELOCATABLE else "whole"
                )
                units[section.address + container.offset - section.offset] = unit
        wrapped = []
        for wrapper in _WRAPPER.finditer(self._data(_WRAPPERS)):
            version, address = struct.unpack("<IQ", wrapper[1])
            if address not in units:
                units[address] = Unit(
                    self.source, fatbin.Container(0, 0, (), "a wrapper points at no container")
                )
            units[address].wrapper = wrapper.start()
            if version == _LINKED_VERSION:
                units[address].role = "linked"
            wrapped.append(units[address])
        self._connect_device_link(wrapped)
        return sorted(units.values(), key=lambda unit: unit.container.offset)

    def _connect_device_link(self, wrapped: list[Unit]) -> None:
        strings = [
            text(raw) for raw in self._data(_MODULE_IDS).split(b"\0") if raw not in (b"", b"__NV_MODULE_ID")
        ]
        relocatable = [unit for unit in wrapped if unit.role == "relocatable"]
        object_ids = [string for string in strings if not string.startswith(_LINK_MARK)]
        for unit, module_id in zip(relocatable, object_ids, strict=False):
            unit.module_id = module_id
        # Only the host code tells several links apart, so the largest stands for them all.
        link = max(
            (unit for unit in wrapped if unit.role == "linked"),
            key=lambda unit: unit.container.size,
            default=None,
        )
        if link:
            link.input_ids = [
                string.removeprefix(_LINK_MARK) for string in strings if string.startswith(_LINK_MARK)
            ]
            link.inputs = [unit for unit in relocatable if unit.module_id in link.input_ids]
