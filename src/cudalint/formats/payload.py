"""The bytes of a device image, unpacked no further than they are needed."""

import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from cudalint.formats.fatbin import Image, Stream
from cudalint.formats.source import Source
from cudalint.support import limits

if TYPE_CHECKING:
    import zstandard

_ZSTD_BLOCK = 128 * 1024
_FIRST_BUFFER = 64 * limits.MIB
_LZ4_BEST_RATIO = 255
_thread = threading.local()


def payload(source: Source, image: Image) -> Source:
    """The whole image, which its Binary has held to the limits. A plain one stays in its file."""
    stream = image.stream
    if stream.codec == "none":
        return source.slice(stream.offset + image.start, image.size, "an image")
    data = _lz4(source, stream) if stream.codec == "lz4" else _zstd(source, stream, image.start + image.size)
    return Source(data, source.name).slice(image.start, image.size, "an unpacked image")


def borrowed_payload(source: Source, image: Image) -> Source:
    """The whole image, until this thread's next call. Fresh memory for each doubles the time of unpacking them all."""
    if image.stream.codec != "zstd":
        return payload(source, image)
    import mmap

    import zstandard

    stream, needed = image.stream, image.start + image.size
    if len(getattr(_thread, "buffer", b"")) <= needed:
        # Private, or forked workers would write over each other.
        _thread.buffer = mmap.mmap(-1, max(needed + 1, _FIRST_BUFFER), access=mmap.ACCESS_COPY)
    packed = source.read(stream.offset, stream.stored_size, "an image")
    try:
        reader = _decompressor().stream_reader(packed, read_size=len(packed) or 1)
        size = reader.readinto(memoryview(_thread.buffer)[:needed])
    except zstandard.ZstdError as error:
        raise source.error(f"an image does not unpack: {error}") from error
    return Source(_thread.buffer, source.name, 0, size).slice(image.start, image.size, "an unpacked image")


def pieces(source: Source, image: Image) -> Iterator[bytes]:
    """The image from its start, for a reader that may stop early."""
    if image.stream.codec != "zstd" or image.start:
        whole = payload(source, image)
        yield from (whole.peek(offset, _ZSTD_BLOCK) for offset in range(0, whole.size, _ZSTD_BLOCK))
        return
    import zstandard

    reader = _decompressor().stream_reader(_Reader(source, image.stream), read_size=16 * 1024)  # type: ignore[arg-type]
    try:
        for offset in range(0, image.size, _ZSTD_BLOCK):
            yield reader.read(min(_ZSTD_BLOCK, image.size - offset))
    except zstandard.ZstdError as error:
        raise source.error(f"an image does not unpack: {error}") from error


class _Reader:
    def __init__(self, source: Source, stream: Stream) -> None:
        self._stored = source.slice(stream.offset, stream.stored_size, "an image")
        self._position = 0

    def read(self, size: int) -> bytes:
        self._position += size
        return self._stored.peek(self._position - size, size)


def _decompressor() -> zstandard.ZstdDecompressor:
    """Making one costs more than unpacking a small image, and one serves only one thread at a time."""
    import zstandard

    if not hasattr(_thread, "zstd"):
        _thread.zstd = zstandard.ZstdDecompressor(max_window_size=limits.IMAGE_BYTES)
    decompressor: zstandard.ZstdDecompressor = _thread.zstd
    return decompressor


def _zstd(source: Source, stream: Stream, needed: int) -> bytes:
    import zstandard

    packed = source.read(stream.offset, stream.stored_size, "an image")
    try:
        # `decompress` allocates whatever size the frame claims, so the header must agree with it.
        if zstandard.frame_content_size(packed) == needed:
            return _decompressor().decompress(packed)
        return _decompressor().stream_reader(packed).read(needed)
    except zstandard.ZstdError as error:
        raise source.error(f"an image does not unpack: {error}") from error


def _lz4(source: Source, stream: Stream) -> bytes:
    import lz4.block

    packed = source.read(stream.offset, stream.stored_size, "an image")
    try:
        size = min(stream.size, _LZ4_BEST_RATIO * len(packed))
        data: bytes = lz4.block.decompress(packed, uncompressed_size=size)
    except (lz4.block.LZ4BlockError, ValueError) as error:
        raise source.error("an image does not unpack: corrupt LZ4 data") from error
    return data
