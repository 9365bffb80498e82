"""Device code on its own: a bare fatbin, cubin or PTX file."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from cudalint.binary.base import Binary
from cudalint.binary.fatbin import Fatbin, FirstLook
from cudalint.formats import ptx
from cudalint.formats.cubin import Cubin
from cudalint.formats.device_code import Toolkit
from cudalint.formats.fatbin import Container, Image, ImageKind, Stream, containers, read_container
from cudalint.hostcode.registered import NOTHING_REGISTERED


class FatbinFile(Binary):
    kind = "fatbin"

    def _find_fatbins(self) -> Iterator[Fatbin]:
        found = list(containers(self.source, 0, self.source.size))
        for container in found or [read_container(self.source, 0, self.source.size)]:
            if container.damage:
                raise self.source.error(f"truncated or corrupt fatbin: {container.damage}")
            yield Fatbin(self.source, container)


class CubinFacts(NamedTuple):
    """All that most checks need of a cubin. A package may have many thousands, so workers gather these."""

    container: Container
    kernels: frozenset[str]
    toolkit: Toolkit | None


class CubinFile(Binary):
    kind = "cubin"

    @cached_property
    def facts(self) -> CubinFacts:
        cubin = Cubin(self.source)
        cubin.elf.require_complete()
        container = lone_container(0, self.source.size, "cubin", cubin.arch, cubin.suffix, (0, 0), cubin.debug)
        return CubinFacts(container, cubin.kernel_names(), cubin.toolkit)

    def _find_fatbins(self) -> list[Fatbin]:
        fatbin = Fatbin(self.source, self.facts.container)
        fatbin.adopt((NOTHING_REGISTERED, FirstLook(unregistered=self.facts.kernels)))
        fatbin.toolkit = self.facts.toolkit
        return [fatbin]


class PtxFile(Binary):
    kind = "ptx"

    def _find_fatbins(self) -> list[Fatbin]:
        header = ptx.read_header(self.source)
        module = ptx.Ptx(self.source, None)
        module.require_complete()
        return [
            Fatbin(
                self.source,
                lone_container(0, self.source.size, "ptx", header.arch, header.suffix, header.version, module.debug),
            )
        ]


def lone_container(
    offset: int, size: int, kind: ImageKind, arch: int, suffix: str, version: tuple[int, int], debug: bool
) -> Container:
    """An image that no container holds, as if one did."""
    image = Image(kind, arch, suffix, version, debug, "", Stream(offset, size, "none", size), 0, size)
    return Container(offset, size, (image,))
