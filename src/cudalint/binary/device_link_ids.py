"""How a file records its device links.

One section holds the *module id* of each -dc object, and "def ID" for each input of each device link.
"""

from collections.abc import Callable

from cudalint.binary.fatbin import Fatbin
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

    def connect(self, wrapped: list[Fatbin], tell_links_apart: Callable[[list[Fatbin]], None] | None = None) -> None:
        """Give each fatbin its id or its inputs. `wrapped` is in the order of the wrappers."""
        self._mark_cut_out(wrapped)
        relocatable = [fatbin for fatbin in wrapped if fatbin.role == "relocatable"]
        # The linker joins wrappers and ids alike in the order of its inputs.
        for fatbin, module_id in zip(relocatable, self.objects, strict=False):
            fatbin.module_id = module_id
        links = [fatbin for fatbin in wrapped if fatbin.role == "linked"] if self.linked else []
        if len(links) > 1 and tell_links_apart:
            tell_links_apart(links)
        elif links:
            max(links, key=lambda fatbin: fatbin.container.size).input_ids = list(self.linked.values())
        by_id = {fatbin.module_id: fatbin for fatbin in relocatable}
        for link in links:
            link.inputs = [by_id[module_id] for module_id in link.input_ids if module_id in by_id]

    def _mark_cut_out(self, wrapped: list[Fatbin]) -> None:
        """A build may remove -dc fatbins, of all objects or of some, to save space. The linked cubins still serve."""
        gone = [fatbin for fatbin in wrapped if fatbin.role == "whole" and fatbin.container.damage]
        if len(gone) + sum(fatbin.role == "relocatable" for fatbin in wrapped) == len(self.objects):
            for fatbin in gone:
                fatbin.role, fatbin.container = "relocatable", fatbin.container._replace(damage="")
