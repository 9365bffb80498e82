"""An object in a format that cudalint does not take apart: Windows' COFF, or LLVM's bitcode."""

from cudalint.binary.base import Binary
from cudalint.binary.embedded import embedded_containers
from cudalint.binary.fatbin import Fatbin
from cudalint.binary.pe import WINDOWS_LIMIT


class CoffObject(Binary):
    kind = "object"

    def _find_fatbins(self) -> list[Fatbin]:
        containers = embedded_containers(self.source, [(0, self.source.size)])
        return [Fatbin(self.source, container) for container in containers]

    @property
    def limits(self) -> str:
        return WINDOWS_LIMIT if self.fatbins else ""


class BitcodeObject(Binary):
    kind = "object"

    def _find_fatbins(self) -> list[Fatbin]:
        return []

    @property
    def limits(self) -> str:
        return "LLVM bitcode, whose device code cannot be seen until it is linked"
