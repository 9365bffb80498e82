"""A fatbin: one fatbin container, which the driver loads, or fails to load, as a whole."""

from collections.abc import Callable, Collection, Iterable, Set
from functools import cached_property
from typing import Literal, NamedTuple

from cudalint import cuda
from cudalint.formats import cubin, payload
from cudalint.formats.attributes import Digest
from cudalint.formats.device_code import DeviceCode, Toolkit
from cudalint.formats.fatbin import Container, Image
from cudalint.formats.source import Source
from cudalint.hostcode.registered import NOTHING_REGISTERED, Registration
from cudalint.support.context import current_run
from cudalint.support.errors import InputError

Role = Literal["whole", "relocatable", "linked", "embedded"]
"""Compiled as a whole program; compiled with -dc, and so an input to a device link; made by a device link; or kept
in data, for the program to load by itself."""


type Targets = tuple[tuple[str, int, str, tuple[int, int]], ...]
"""Each image's kind, architecture, suffix and version: all that decides where a fatbin runs."""


class Copy(NamedTuple):
    """A kernel or a variable, as one fatbin has it."""

    fatbin: Fatbin
    name: str


def targets_in(images: Iterable[Image]) -> Targets:
    return tuple([image[:4] for image in images])


def source_file_of(module_id: str) -> str:
    """nvcc makes an id of a hash, the length of the file's name, the name with `_` for `.`, and a symbol."""
    if is_device_runtime(module_id):
        return "cudadevrt"
    length, _, rest = module_id.lstrip("_").partition("_")[2].partition("_")
    if not (length.isascii() and length.isdigit() and len(length) < 5):
        return module_id
    stem, _, extension = rest[: int(length)].rpartition("_")
    return f"{stem}.{extension}" if stem else extension


def is_device_runtime(module_id: str) -> bool:
    """Whether the id is that of cudadevrt, which nvcc offers to every device link."""
    return "_cuda_device_runtime_" in module_id


def is_private(name: str) -> bool:
    """Whether nvcc made the name unique to its source file, as it does for a static variable in a namespace."""
    return "_INTERNAL_" in name or "_GLOBAL__N_" in name


def _code_in(contents: Source, image: Image) -> DeviceCode:
    if image.kind == "cubin":
        return cubin.Cubin(contents)
    from cudalint.formats.ptx import Ptx

    return Ptx(contents, cuda.toolkit_for_ptx(image.version))


class Fatbin:
    def __init__(self, source: Source, container: Container, role: Role = "whole") -> None:
        self.source = source
        self.container = container
        self.images = container.images
        self.role = role
        self.wrapper: int | None = None
        """The address of the record through which the host hands it to the runtime, if there is one."""
        self.module_id = ""
        """Of a relocatable fatbin: the name under which a device link knows it."""
        self.input_ids: list[str] = []
        """Of a linked fatbin: the module ids of all that went into it."""
        self.inputs: list[Fatbin] = []
        """Of a linked fatbin: those of its inputs that lie in the same file."""
        self.find_registration: Callable[[Fatbin], Registration] = lambda _: NOTHING_REGISTERED
        self._kernels: dict[Image, frozenset[str]] = {}

    @cached_property
    def registration(self) -> Registration:
        return self.find_registration(self)

    def costly_facts(self) -> tuple[Registration, FirstLook]:
        """What every check needs. It is plain data, so that a worker can gather it."""
        return self.registration, self._first_look

    def adopt(self, facts: tuple[Registration, FirstLook]) -> None:
        self.registration, self._first_look = facts

    @property
    def is_device_runtime(self) -> bool:
        return is_device_runtime(self.module_id)

    @property
    def is_bare(self) -> bool:
        """Whether it is a single image without a container."""
        return len(self.images) == 1 and self.images[0].stream.offset == self.container.offset

    @cached_property
    def targets(self) -> Targets:
        return targets_in(self.images)

    @cached_property
    def readable_images(self) -> list[Image]:
        """The cubins and the PTX, cheapest to read first."""
        images = [image for image in self.images if image.kind in ("cubin", "ptx")]
        readable = [image for image in images if image.stream.codec != "unknown"]
        return sorted(readable, key=lambda image: (image.kind != "cubin", image.size))

    @property
    def sample(self) -> Image | None:
        """The image that best stands for all: newer GPUs get kernels that older ones lack, seldom the reverse."""
        return max(self.readable_images, key=lambda image: (image.kind == "cubin", image.arch), default=None)

    def code(self, image: Image) -> DeviceCode:
        return current_run().recent((self.source, image), lambda: _code_in(payload.payload(self.source, image), image))

    def borrowed_code(self, image: Image) -> DeviceCode:
        """For going through many images: it is quicker to get, but valid only until the next."""
        return _code_in(payload.borrowed_payload(self.source, image), image) if _streams(image) else self.code(image)

    def kernels_in(self, image: Image) -> frozenset[str]:
        if image not in self._kernels:
            quick = cubin.kernels_from_start(payload.pieces(self.source, image)) if _streams(image) else None
            self._kernels[image] = frozenset(self.code(image).kernels) if quick is None else quick
        return self._kernels[image]

    def absent_from(self, image: Image, kernels: Set[str]) -> frozenset[str]:
        """Those of `kernels` that the image lacks. Only the symbol table is trusted to say so."""
        if _streams(image):
            kernels = cubin.absent_from_start(payload.pieces(self.source, image), kernels)
        return frozenset(kernels).difference(self.code(image).kernels if kernels else ())

    @cached_property
    def digests(self) -> dict[Image, Digest]:
        """Of each cubin, from its start alone."""
        cubins = (image for image in self.readable_images if image.kind == "cubin")
        return {image: cubin.digest_from_start(payload.pieces(self.source, image)) for image in cubins}

    @property
    def _has_all_inputs(self) -> bool:
        others = set(self.input_ids).difference(fatbin.module_id for fatbin in self.inputs)
        return bool(self.input_ids) and all(map(is_device_runtime, others))

    @cached_property
    def kernels(self) -> Collection[str]:
        """Its own kernels, by the host's account where there is one, as that needs no unpacking."""
        if self.is_device_runtime or self.role == "embedded":  # A library may have tens of thousands of those.
            return ()
        own = self._first_look.unregistered
        if self.inputs:
            return {*own, *(name for fatbin in self.inputs for name in fatbin.kernels)}
        return self.registration.kernels.keys() or own

    @property
    def has_kernels(self) -> bool:
        return self._has_embedded_kernels if self.role == "embedded" else bool(self.kernels)

    @cached_property
    def _has_embedded_kernels(self) -> bool:
        """A profiler's cubins hold only functions to patch into other code. What cannot be read may have kernels."""
        try:
            return not self.readable_images or bool(self.kernels_in(self.readable_images[0]))
        except InputError:
            return True

    @cached_property
    def counts(self) -> bool:
        """Whether anything is lost if it does not load. CUDA's headers put private variables in every fatbin."""
        if self.is_device_runtime or self.container.damage:
            return False
        return self.has_kernels or not all(map(is_private, self.registration.variables))

    @cached_property
    def toolkit(self) -> Toolkit | None:
        """The release that compiled it."""
        for image in self.readable_images[:1]:
            if toolkit := self.code(image).toolkit:
                return toolkit
        versions = [image.version for image in self.images if image.kind == "ptx"]
        return cuda.toolkit_for_ptx(versions[0]) if versions else None

    @cached_property
    def damage(self) -> str:
        """Why the driver will refuse it, as far as its headers and the start of one image show."""
        return self.container.damage or self._first_look.damage

    @property
    def unmatched_kernels(self) -> frozenset[str]:
        """The kernels that the host registers and that no image has."""
        return self._first_look.unmatched

    @cached_property
    def _first_look(self) -> FirstLook:
        """All that every check needs from inside the images."""
        if self.container.damage or self.is_device_runtime or self.role == "embedded":
            return FirstLook()
        absent = frozenset(self.registration.kernels if self.readable_images else ())
        try:
            for image in self.readable_images:
                absent = absent and self.absent_from(image, absent)
            # A library may register late, or load its fatbins by other means; then the images must tell.
            told = self.registration.kernels or self._has_all_inputs
            unregistered = self.kernels_in(self.sample) if self.sample and not told else frozenset()
        except InputError as error:
            return FirstLook(error.cause)
        unread = any(image.kind != "lto" and image not in self.readable_images for image in self.images)
        return FirstLook("", frozenset() if unread else absent, unregistered)


class FirstLook(NamedTuple):
    damage: str = ""
    unmatched: frozenset[str] = frozenset()
    unregistered: frozenset[str] = frozenset()


def _streams(image: Image) -> bool:
    """Whether its start can be had without the rest."""
    return image.kind == "cubin" and image.stream.codec == "zstd"
