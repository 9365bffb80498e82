"""How a file records its device links.

One section holds the *module id* of each -dc object, and "def ID" for each input of each device link.
"""

from __future__ import annotations

from collections.abc import Callable

from cudalint.binary.unit import Unit
from cudalint.formats.source import text

_LINK_MARK = "def "
_PLACEHOLDER = b"__NV_MODULE_ID"


class DeviceLinkIds:
    def __init__(self, section: bytes, address: int = 0) -> None:
        self.objects: list[str] = []
        """The ids of the file's -dc objects, in link order."""
        self.linked: dict[int, str] = {}
        """The ids that its device links cover, by the address of the string that says so."""
        for raw in section.split(b"\0"):
            if (string := text(raw)).startswith(_LINK_MARK):
                self.linked[address] = string.removeprefix(_LINK_MARK)
            elif raw and raw != _PLACEHOLDER:
                self.objects.append(string)
            address += len(raw) + 1

    def connect(self, wrapped: list[Unit], tell_links_apart: Callable[[list[Unit]], None] | None = None) -> None:
        """Give each unit its id or its inputs. `wrapped` is in the order of the wrappers."""
        relocatable = [unit for unit in wrapped if unit.role == "relocatable"] or self._cut_out(wrapped)
        # The linker joins wrappers and ids alike in the order of its inputs.
        for unit, module_id in zip(relocatable, self.objects, strict=False):
            unit.module_id = module_id
        links = [unit for unit in wrapped if unit.role == "linked"] if self.linked else []
        if len(links) > 1 and tell_links_apart:
            tell_links_apart(links)
        elif links:
            max(links, key=lambda unit: unit.container.size).input_ids = list(self.linked.values())
        by_id = {unit.module_id: unit for unit in relocatable}
        for link in links:
            link.inputs = [by_id[module_id] for module_id in link.input_ids if module_id in by_id]

    def _cut_out(self, wrapped: list[Unit]) -> list[Unit]:
        """The -dc units, if their section was removed to save space. That does no harm while a linked cubin fits."""
        gone = [unit for unit in wrapped if unit.role == "whole" and unit.container.damage]
        if len(gone) != len(self.objects):
            return []
        for unit in gone:
            unit.role, unit.container = "relocatable", unit.container._replace(damage="")
        return gone
