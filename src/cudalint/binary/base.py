"""What every kind of input has."""

from collections.abc import Iterable
from functools import cached_property

from cudalint.binary.fatbin import Fatbin
from cudalint.formats.device_code import Toolkit
from cudalint.formats.fatbin import Container
from cudalint.formats.source import Source
from cudalint.support import limits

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
        """Whether its fatbins' registrations have been gathered, so that asking for them costs nothing more."""

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"

    def _find_fatbins(self) -> Iterable[Fatbin]:
        raise NotImplementedError

    @cached_property
    def fatbins(self) -> list[Fatbin]:
        """Every container, in file order."""
        return self._within_limits(list(self._find_fatbins()))

    def _data_regions(self) -> Iterable[tuple[int, int]]:
        """The offset and size of each place in which it may keep device code that it loads by itself."""
        return ()

    @cached_property
    def containers_in_data(self) -> list[Container]:
        """Finding them means reading all its data."""
        from cudalint.binary.embedded import embedded_containers

        return embedded_containers(self.source, self._data_regions())

    @cached_property
    def embedded(self) -> list[Fatbin]:
        """The code that it loads by itself. It is costly to find, and so not among `fatbins`."""
        registered = {fatbin.container.offset for fatbin in self.fatbins}
        found = (container for container in self.containers_in_data if container.offset not in registered)
        return self._within_limits([Fatbin(self.source, container, "embedded") for container in found])

    def _within_limits(self, fatbins: list[Fatbin]) -> list[Fatbin]:
        # An image that shares a stream is reached by unpacking that stream.
        sizes = [image.stream.size for fatbin in fatbins for image in fatbin.images if image.stream.codec != "none"]
        if (largest := max(sizes, default=0)) > limits.IMAGE_BYTES:
            raise self.source.error(f"an image unpacks to {largest} bytes, over the limit of {limits.IMAGE_BYTES}")
        unpacked = sum(sizes)
        limit = max(limits.ALL_IMAGE_BYTES, limits.EXPANSION * sum({u.source: u.source.size for u in fatbins}.values()))
        if unpacked > limit:
            raise self.source.error(f"its device code unpacks to {unpacked} bytes, over the limit of {limit}")
        return fatbins

    @cached_property
    def loaded_fatbins(self) -> list[Fatbin]:
        """What the driver will be asked to load: a linked fatbin stands for its inputs."""
        inputs = {fatbin for linked in self.fatbins for fatbin in linked.inputs}
        return [fatbin for fatbin in self.fatbins if fatbin not in inputs]

    @cached_property
    def kernels(self) -> set[str]:
        return {name for fatbin in self.fatbins for name in fatbin.kernels}

    @cached_property
    def target_lists(self) -> dict[frozenset[tuple[str, int, str]], Fatbin]:
        """The different sets of targets for which its fatbins that count were compiled, each with one such fatbin."""
        lists = {fatbin.targets: fatbin for fatbin in self.fatbins if fatbin.role != "linked" and fatbin.counts}
        return {frozenset(target[:3] for target in targets): fatbin for targets, fatbin in lists.items()}

    @cached_property
    def toolkit(self) -> Toolkit | None:
        """The release that compiled its first fatbin. Working libraries do mix releases."""
        compiled = sorted(self.fatbins or self.embedded[:1], key=lambda fatbin: fatbin.role == "linked")
        return next((fatbin.toolkit for fatbin in compiled if fatbin.toolkit), None)

    @cached_property
    def parts(self) -> list[Binary]:
        """Itself, or the members of an archive."""
        return [self]

    @property
    def limits(self) -> str:
        """What cudalint cannot see in it, if anything."""
        images = {image for fatbin in self.fatbins for image in fatbin.images}
        if any(
            image.kind == "unknown" or (image.stream.codec == "unknown" and image.kind != "lto") for image in images
        ):
            return "holds device images of a kind that cudalint cannot read"
        return ""
