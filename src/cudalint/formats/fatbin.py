"""Fatbinary containers.

nvcc compiles each source file once for each target and packs the results, its *images*, into one *container*.
A container has no index: a 16-byte header gives its length, and the images follow, each behind a header of
its own. All of this is read without unpacking anything.
"""

import struct
from collections.abc import Iterator
from typing import Literal, NamedTuple

from cudalint.formats.source import Source, text
from cudalint.support import limits
from cudalint.support.errors import InputError

MAGIC = b"\x50\xed\x55\xba\x01\x00\x10\x00"
ImageKind = Literal["cubin", "ptx", "lto", "relocatable-ptx", "tile", "unknown"]
Codec = Literal["none", "lz4", "zstd", "unknown"]

_CONTAINER = struct.Struct("<8sQ")
_ENTRY = struct.Struct("<HHIQIIHHIIIQQQ")
_PAIR = struct.Struct("<II")
_KINDS: dict[int, ImageKind] = {1: "ptx", 2: "cubin", 8: "lto", 64: "relocatable-ptx", 128: "tile"}
_CONCATENATED = 256
_DEBUG, _LZ4, _ZSTD, _UNKNOWN_CODECS, _ARCH_ONLY, _FAMILY = 0x2, 0x2000, 0x8000, 0x15000, 0x100000, 0x200000


class Stream(NamedTuple):
    """Stored bytes, and what they unpack to."""

    offset: int
    stored_size: int
    codec: Codec
    size: int


class Image(NamedTuple):
    kind: ImageKind
    arch: int
    suffix: str
    """"a" for one architecture alone, "f" for a family, else empty."""
    version: tuple[int, int]
    """For PTX, its ISA version."""
    debug: bool
    source_file: str
    """Only builds with -G or -lineinfo record it."""
    stream: Stream
    start: int
    """Where it begins in the unpacked stream: 0, unless it shares the stream with other images."""
    size: int
    concatenated: bool = False

    @property
    def target(self) -> str:
        prefix = {"cubin": "sm", "lto": "lto"}.get(self.kind, "compute")
        return f"{prefix}_{self.arch}{self.suffix}"

    @property
    def stored_size(self) -> int:
        """Its share of the file."""
        return self.stream.stored_size * self.size // (self.stream.size or 1)


class Container(NamedTuple):
    offset: int
    size: int
    images: tuple[Image, ...]
    damage: str = ""
    """Why it cannot be read, if it is broken."""


def read_container(source: Source, offset: int, end: int) -> Container:
    """The container at `offset`, which must not reach past `end`."""
    head = source.peek(offset, _CONTAINER.size)
    if len(head) < _CONTAINER.size or not head.startswith(MAGIC):
        return Container(offset, 0, (), "no container header")
    size = _CONTAINER.size + _CONTAINER.unpack(head)[1]
    if offset + size > end:
        return Container(offset, 0, (), f"it claims {size} bytes, but only {end - offset} follow")
    try:
        return Container(offset, size, tuple(_images(source, offset + _CONTAINER.size, offset + size)))
    except InputError as error:
        return Container(offset, size, (), error.cause)


def containers(source: Source, start: int, size: int) -> Iterator[Container]:
    """The containers in a run of bytes, which may have gaps between them."""
    region = source.slice(start, size, "a section")
    position = images = 0
    while (position := position if region.peek(position, 8) == MAGIC else region.find(MAGIC, position)) >= 0:
        container = read_container(source, start + position, start + size)
        images += len(container.images) or 1
        if images > limits.IMAGES:
            raise source.error(f"more than {limits.IMAGES} device images")
        yield container
        position += container.size or len(MAGIC)


def _images(source: Source, offset: int, end: int) -> Iterator[Image]:
    for _ in range(limits.IMAGES):
        if offset == end:
            return
        fields = source.unpack(_ENTRY, offset, "an image header")
        kind, _, header_size, stored_size, packed_size, table = fields[:6]
        payload = offset + header_size
        if header_size < _ENTRY.size or payload + stored_size > end or packed_size > stored_size:
            raise source.error(f"the image at byte {offset} does not fit its container")
        codec = _codec(fields[11])
        if codec == "none":
            stream = Stream(payload, stored_size, codec, stored_size)
        else:
            stream = Stream(payload, packed_size or stored_size, codec, fields[13])
        if kind == _CONCATENATED:
            yield from _members(source.slice(offset, header_size, "an image header"), table, stream)
        else:
            name = source.slice(offset, header_size, "").read(fields[9], fields[10], "a name") if fields[9] else b""
            yield _image(fields, name, stream, 0, stream.size)
        offset = payload + stored_size
    raise source.error(f"more than {limits.IMAGES} device images")


def _members(header: Source, table: int, stream: Stream) -> Iterator[Image]:
    """The images that share one compressed stream. Their headers follow each other, of unstated length."""
    count, table_size = header.unpack(_PAIR, table, "a table of images")
    offset = table + _PAIR.size
    for _ in range(count):
        fields = header.unpack(_ENTRY, offset, "a table of images")
        start, size, options, name_offset, name_size = fields[2], fields[3], fields[5], fields[9], fields[10]
        if start + size > _align(stream.size):
            raise header.error("an image lies outside the stream that it shares")
        name = header.read(offset + name_offset, name_size, "a name") if name_offset else b""
        yield _image(fields, name, stream, start, min(size, stream.size - start))._replace(concatenated=True)
        ends = [_ENTRY.size, name_offset and name_offset + name_size + 1]
        if options:
            text_offset, text_size = header.unpack(_PAIR, offset + options, "an image's options")
            ends += [options + _PAIR.size, text_offset and text_offset + text_size + 1]
        offset += _align(max(ends))
    if offset != table + _align(table_size):
        raise header.error("a table of images does not end where it says")


def _image(fields: tuple[int, ...], name: bytes, stream: Stream, start: int, size: int) -> Image:
    flags = fields[11]
    suffix = "a" if flags & _ARCH_ONLY else "f" if flags & _FAMILY else ""
    kind = _KINDS.get(fields[0], "unknown")
    return Image(kind, fields[8], suffix, (fields[7], fields[6]), bool(flags & _DEBUG), text(name), stream, start, size)


def _codec(flags: int) -> Codec:
    if flags & _UNKNOWN_CODECS:
        return "unknown"
    return "zstd" if flags & _ZSTD else "lz4" if flags & _LZ4 else "none"


def _align(size: int) -> int:
    return (size + 7) & ~7
