"""What every kind of input has."""

from __future__ import annotations

from collections.abc import Iterable

from cudalint import limits
from cudalint.binary.unit import Unit
from cudalint.formats.device_code import Toolkit
from cudalint.formats.source import Source
from cudalint.lazy import cached_property

DEVICE_FILES = ("fatbin", "cubin", "ptx")
"""The kinds of file that hold device code alone."""


class Binary:
    kind = ""

    def __init__(self, source: Source, path: str) -> None:
        self.source = source
        self.path = path
        """Where it lies on disk; for a member of an archive, where the archive does."""
        self.name = source.name
        """What the report calls it."""
        self.is_read = False
        """Whether its units' registrations have been gathered, so that asking for them costs nothing more."""

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"

    def _find_units(self) -> Iterable[Unit]:
        raise NotImplementedError

    @cached_property
    def units(self) -> list[Unit]:
        """Every container, in file order."""
        units = list(self._find_units())
        # An image that shares a stream is reached by unpacking that stream.
        sizes = [image.stream.size for unit in units for image in unit.images if image.stream.codec != "none"]
        if (largest := max(sizes, default=0)) > limits.IMAGE_BYTES:
            raise self.source.error(f"an image unpacks to {largest} bytes, over the limit of {limits.IMAGE_BYTES}")
        unpacked = sum(sizes)
        limit = max(limits.ALL_IMAGE_BYTES, limits.EXPANSION * sum({u.source: u.source.size for u in units}.values()))
        if unpacked > limit:
            raise self.source.error(f"its device code unpacks to {unpacked} bytes, over the limit of {limit}")
        return units

    @cached_property
    def loaded_units(self) -> list[Unit]:
        """What the driver will be asked to load: a linked unit stands for its inputs."""
        inputs = {unit for linked in self.units for unit in linked.inputs}
        return [unit for unit in self.units if unit not in inputs]

    @cached_property
    def kernels(self) -> set[str]:
        return {name for unit in self.units for name in unit.kernels}

    @cached_property
    def target_lists(self) -> dict[frozenset[tuple[str, int, str]], Unit]:
        """The different sets of targets for which its units that count were compiled, each with one such unit."""
        lists = {unit.targets: unit for unit in self.units if unit.role != "linked" and unit.counts}
        return {frozenset(target[:3] for target in targets): unit for targets, unit in lists.items()}

    @cached_property
    def toolkit(self) -> Toolkit | None:
        """The release that compiled its first unit. Working libraries do mix releases."""
        compiled = sorted(self.units, key=lambda unit: unit.role == "linked")
        return next((unit.toolkit for unit in compiled if unit.toolkit), None)

    @property
    def parts(self) -> list[Binary]:
        """Itself, or the members of an archive."""
        return [self]

    @property
    def limits(self) -> str:
        """What cudalint cannot see in it, if anything."""
        images = {image for unit in self.units for image in unit.images}
        if any(
            image.kind == "unknown" or (image.stream.codec == "unknown" and image.kind != "lto") for image in images
        ):
            return "holds device images of a kind that cudalint cannot read"
        return ""
