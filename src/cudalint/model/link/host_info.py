"""What nvlink keeps. Each -dc object lists the kernels and variables that its host code names, and the rest may go."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from cudalint.binary import ObjectFile
from cudalint.formats.source import text

if TYPE_CHECKING:
    from cudalint.formats.link_command import LinkCommand

_KERNEL_LIST = ".nvHRKE"
_VARIABLE_LISTS = (".nvHRCE", ".nvHRCI", ".nvHRDE", ".nvHRDI")


class HostInfo:
    def __init__(self, objects: Iterable[ObjectFile], command: LinkCommand | None) -> None:
        """`objects` are all that nvlink is given, those without device code too."""
        files = list(objects)
        options = command.nvlink_options if command else {}
        self.keeps_functions = "g" in options
        """Whether even those stay that nothing calls, as they do for a debugger."""
        # An object without the lists, such as one from g++, might name anything.
        is_usable = not command or all(file.elf.sections_named(_KERNEL_LIST) for file in files)
        is_usable &= not options.keys() & {"g", "ignore-host-info"}
        own = [file for file in files if is_usable and not any(fatbin.is_device_runtime for fatbin in file.fatbins)]
        kernels = [name for file in own for name in file.launched_kernels]
        variables = [name for file in own for name in _listed(file)]
        if chosen := options.get("kernels-used"):
            kernels = [f"*{name}*" for name in chosen]
        if chosen := options.get("variables-used"):
            variables = [f"*{name}*" for name in chosen]
        self._kernels = _Names(kernels) if kernels else None
        self._variables = _Names(variables) if kernels or variables else None

    def keeps_kernel(self, name: str) -> bool:
        return self._kernels is None or name in self._kernels

    def keeps_variable(self, name: str) -> bool:
        return self._variables is None or name in self._variables


def _listed(file: ObjectFile) -> list[str]:
    tables = [table for name in _VARIABLE_LISTS for table in file.elf.sections_named(name)]
    return [text(name) for table in tables for name in file.elf.data(table).split(b"\0") if name]


class _Names:
    """Names in which `*` stands for any text."""

    def __init__(self, names: list[str]) -> None:
        self._exact = set(names)
        self._lengths = {len(name) - 1 for name in names if name.endswith("*")}
        self._parts = [name.split("*") for name in self._exact if "*" in name]

    def __contains__(self, name: str) -> bool:
        if name in self._exact or any(f"{name[:length]}*" in self._exact for length in self._lengths):
            return True
        return any(all(part in name for part in parts) for parts in self._parts)
