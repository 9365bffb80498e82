"""Members of zip and tar archives, which is what wheels, conda packages, tarballs and image layers are.

Nothing here writes a file or trusts a member's name. Every fault of an archive becomes a `FormatError`.
"""

import io
import lzma
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, Literal, NamedTuple, cast

import deflate
import zstandard
from isal import igzip, isal_zlib

from cudalint.formats import ar, elf
from cudalint.formats.detect import HEAD_BYTES, detect
from cudalint.formats.source import Source
from cudalint.formats.wrapping import wrapping_of
from cudalint.support import limits
from cudalint.support.errors import FormatError, InputError, cause_of

MEMBERS = 1_000_000
TAR_HEADER_BYTES = 16 * limits.MIB

_CHUNK = limits.MIB
_FIRST_BLOCK_HEAD = 512  # Enough for a deflate block's code tables, and a little of its data.
_MISMATCH = "its size or checksum is wrong"
_LONGEST_END_RECORD = 22 + 0xFFFF
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_FAULTS: tuple[type[Exception], ...] = (
    *(
        zipfile.BadZipFile,
        tarfile.TarError,
        lzma.LZMAError,
        zlib.error,
        cast(type[Exception], isal_zlib.error),
        zstandard.ZstdError,
    ),
    *(EOFError, OSError, ValueError, OverflowError, RuntimeError, IndexError, struct.error),
)


class LimitError(FormatError):
    """An archive holds more than cudalint is willing to unpack."""


class Member(NamedTuple):
    path: str
    size: int
    head: bytes
    chunks: Callable[[], Iterator[bytes]]
    """Its contents. In a stream, only until the next member is asked for."""
    link: str | None = None
    """For a link, its target, relative to the link's folder."""
    checksum: int | None = None
    """Known only where members can be read in any order and from any thread."""
    damage: str = ""
    """Why not even its head could be read."""
    source: Source | None = None
    """Its contents where they lie, if the archive is not compressed. These stay readable."""
    kind: Literal["file", "link", "hard link", "folder", "device"] = "file"
    """Only `layer_members` yields folders and devices, and gives a hard link's target from the top."""


type Spend = Callable[[int], None]
"""Told the size of what has to be unpacked even to get past it. Raises to stop the reading."""


@contextmanager
def _faults(what: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise FormatError(error.cause) from error
    except _FAULTS as error:
        cause = cause_of(error).partition("\n")[0] or "it ends too early"
        raise FormatError(f"{what} ({cause})") from error


def members(path: str, spend: Spend, expected: bool, name: str = "") -> Iterator[Member]:
    """The files and links in an archive. A compressed binary is its own one member, and is called `name`.

    Unless an archive is `expected`, other compressed files have none.
    """
    with _faults("truncated or corrupt archive"), open(path, "rb") as file:
        wrapping = wrapping_of(file.read(HEAD_BYTES))
        file.seek(0)
        if wrapping == "deb":
            yield from _deb_members(path, spend)
            return
        if wrapping != "zip":
            source = Source.open(path, name) if wrapping == "tar" else None
            yield from _tar_members(_decompressed(file, wrapping), spend, expected, name, source)
            return
        with zipfile.ZipFile(file) as archive:
            if len(archive.infolist()) > MEMBERS:
                raise LimitError(f"more than {MEMBERS} members")
            _require_whole_directory(file, len(archive.infolist()))
            parts = [name for name in archive.namelist() if _is_conda_part(name)]
            if not parts or "metadata.json" not in archive.namelist():
                yield from _zip_members(archive, file, path)
                return
            if {part.partition("-")[0] for part in parts} != {"info", "pkg"}:
                raise zipfile.BadZipFile("a conda package needs both its info and its pkg part")
            for part in sorted(parts):
                with archive.open(part) as packed:
                    yield from _tar_members(_decompressed(packed, "zstd"), spend, expected=True)


def layer_members(layer: Source, spend: Spend, advance: Callable[[int], None]) -> Iterator[Member]:
    """Every entry of an image's layer. `advance` is told how many more of its bytes lie behind."""
    with _faults("truncated or corrupt archive"):
        wrapping = wrapping_of(layer.peek(0, HEAD_BYTES))
        stream = _decompressed(io.BufferedReader(_SourceReader(layer, advance)), wrapping)
        forward = _Forward(stream, spend, layer if wrapping == "tar" else None)
        if forward.head:
            yield from _tar_entries(forward, spend)
        if forward.last:  # Some builders leave out the end marker. A layer has a digest to show that it is whole.
            forward.require_end()


def chunks_of(source: Source) -> Iterator[bytes]:
    with _faults("cannot read it"):
        for start in range(0, source.size, _CHUNK):
            yield source.peek(start, _CHUNK)


def _deb_members(path: str, spend: Spend) -> Iterator[Member]:
    data = next((part for part in ar.members(Source.open(path, "")) if part.name.startswith("data.tar")), None)
    if data is None or data.contents is None:
        raise FormatError("a Debian package without its data")
    stream = io.BufferedReader(_SourceReader(data.contents))
    yield from _tar_members(_decompressed(stream, wrapping_of(data.contents.peek(0, HEAD_BYTES))), spend, expected=True)


class _SourceReader(io.RawIOBase):
    def __init__(self, source: Source, advance: Callable[[int], None] = lambda size: None) -> None:
        self._source = source
        self._advance = advance
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._source.size)[whence]
        self._advance(position - self._position)
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        data = self._source.peek(self._position, len(buffer))
        buffer[: len(data)] = data
        self.seek(len(data), io.SEEK_CUR)
        return len(data)


def _require_whole_directory(file: IO[bytes], listed: int) -> None:
    """zipfile does not notice when a damaged entry of the directory swallows those after it."""
    file.seek(max(0, file.seek(0, io.SEEK_END) - _LONGEST_END_RECORD))
    end_record = file.read().rpartition(b"PK\5\6")[2]
    if int.from_bytes(end_record[6:8], "little") not in (listed & 0xFFFF, 0xFFFF):
        raise zipfile.BadZipFile("its directory lacks some of its members")


def _is_conda_part(name: str) -> bool:
    return name.startswith(("info-", "pkg-")) and name.endswith(".tar.zst")


def _decompressed(file: IO[bytes], wrapping: str | None) -> IO[bytes]:
    if wrapping == "gzip":
        return cast(IO[bytes], igzip.IGzipFile(fileobj=file))  # type: ignore[no-untyped-call]
    if wrapping == "bzip2":
        import bz2

        return bz2.BZ2File(file)
    if wrapping == "xz":
        return lzma.LZMAFile(file)
    if wrapping == "lz4":
        import lz4.frame

        return cast(IO[bytes], lz4.frame.LZ4FrameFile(file))
    if wrapping == "zstd":
        reader = zstandard.ZstdDecompressor(max_window_size=1 << 31).stream_reader(file, read_across_frames=True)
        return io.BufferedReader(cast(io.RawIOBase, reader))
    return file


def _zip_members(archive: zipfile.ZipFile, file: IO[bytes], path: str) -> Iterator[Member]:
    for info in archive.infolist():
        if info.is_dir() and not info.file_size:
            continue
        if info.flag_bits & 1:
            raise FormatError(f"{info.filename} is encrypted")
        try:
            with _faults("corrupt member"):
                head = _zip_head(file, info) if info.file_size else b""
        except FormatError as error:
            yield Member(info.filename, info.file_size, b"", _no_chunks, damage=str(error))
            continue
        link = head.decode("utf-8", "replace") if stat.S_ISLNK(info.external_attr >> 16) else None
        yield Member(info.filename, info.file_size, head, partial(_zip_chunks, path, info), link, info.CRC)


def _stored_chunks(file: IO[bytes], info: zipfile.ZipInfo, step: int) -> Iterator[bytes]:
    file.seek(info.header_offset)
    magic, name_size, extra_size = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
    if magic != b"PK\3\4":
        raise zipfile.BadZipFile(f"{info.filename} has no header")
    file.seek(name_size + extra_size, io.SEEK_CUR)
    for done in range(0, info.compress_size, step):
        if not (chunk := file.read(min(step, info.compress_size - done))):
            raise EOFError
        yield chunk


def _inflated_chunks(file: IO[bytes], info: zipfile.ZipInfo, step: int) -> Iterator[bytes]:
    """zipfile cannot be given isal, which inflates about twice as fast as zlib, nor libdeflate, which is faster still.

    That one cannot stop half way, and so takes only what is wanted in one chunk.
    """
    if 0 < info.file_size <= step and info.compress_size <= step and step > HEAD_BYTES:
        try:
            yield bytes(deflate.deflate_decompress(b"".join(_stored_chunks(file, info, step)), info.file_size))
        except deflate.DeflateError as error:  # It gives no cause.
            raise zipfile.BadZipFile(_MISMATCH) from error
        return
    inflater = isal_zlib.decompressobj(-zlib.MAX_WBITS)
    for packed in _stored_chunks(file, info, step):
        while not inflater.eof and (chunk := inflater.decompress(packed, step)):
            yield chunk
            packed = inflater.unconsumed_tail


def _rare_chunks(file: IO[bytes], info: zipfile.ZipInfo, step: int) -> Iterator[bytes]:
    """bzip2 and LZMA members. zipfile would unpack whatever it has read in one go, a bomb too."""
    import bz2

    if info.compress_type not in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        raise FormatError(f"{info.filename} is packed by method {info.compress_type}, which is not supported")
    is_lzma = info.compress_type == zipfile.ZIP_LZMA
    unpacker = lzma.LZMADecompressor(lzma.FORMAT_ALONE, 512 * limits.MIB) if is_lzma else bz2.BZ2Decompressor()
    left = info.file_size
    for number, packed in enumerate(_stored_chunks(file, info, _CHUNK)):
        if is_lzma and number == 0:  # Turn zip's header into that of a .lzma file of unstated size.
            packed = packed[4:9] + b"\xff" * 8 + packed[9:]
        while left > 0 and (chunk := unpacker.decompress(packed, step)):
            left, packed = left - len(chunk), b""
            yield chunk


def _unpacked_chunks(file: IO[bytes], info: zipfile.ZipInfo, step: int) -> Iterator[bytes]:
    methods = {zipfile.ZIP_STORED: _stored_chunks, zipfile.ZIP_DEFLATED: _inflated_chunks}
    return methods.get(info.compress_type, _rare_chunks)(file, info, step)


def _zip_head(file: IO[bytes], info: zipfile.ZipInfo) -> bytes:
    """For an ELF file, only its header: that says what it is, and takes a fifth of the time."""
    if info.compress_type == zipfile.ZIP_DEFLATED:
        packed = next(_stored_chunks(file, info, _FIRST_BLOCK_HEAD), b"")
        head = zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, elf.HEADER_BYTES)
        if len(head) == elf.HEADER_BYTES and detect(head) == "elf":
            return head
    head = b""
    for chunk in _unpacked_chunks(file, info, HEAD_BYTES):
        head += chunk
        if len(head) >= HEAD_BYTES:
            break
    return head[:HEAD_BYTES]


def _zip_chunks(path: str, info: zipfile.ZipInfo) -> Iterator[bytes]:
    with _faults("corrupt member"), open(path, "rb") as file:
        size = checksum = 0
        for chunk in _unpacked_chunks(file, info, _CHUNK):
            size += len(chunk)
            if size > info.file_size:
                break
            checksum = isal_zlib.crc32(chunk, checksum)
            yield chunk
        if (size, checksum) != (info.file_size, info.CRC):
            raise zipfile.BadZipFile(_MISMATCH)


class _Forward:
    """A decompressed stream as tarfile wants it, which refuses headers that would fill the memory."""

    def __init__(self, stream: IO[bytes], spend: Spend, source: Source | None = None) -> None:
        self._stream = stream
        self._spend = spend
        self.source = source
        """The archive, if it is not compressed, so that what is not wanted need not be read."""
        self._ahead = self.head = stream.read(tarfile.BLOCKSIZE)
        self._position = 0
        self.last = b""
        self.header_bytes: int | None = 0
        """What tarfile has asked for while it reads a member's headers, which it may do in pieces. Else None."""

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True

    def read(self, size: int) -> bytes:
        if self.header_bytes is not None:
            self.header_bytes += size
        if size < 0 or (self.header_bytes or size) > TAR_HEADER_BYTES:
            raise LimitError(f"a member's header is over the limit of {TAR_HEADER_BYTES} bytes")
        return self._take(size)

    def _take(self, size: int) -> bytes:
        data, self._ahead = self._ahead[:size], self._ahead[size:]
        self.last = data + self._stream.read(size - len(data))
        self._position += len(self.last)
        self._spend(0 if size > tarfile.BLOCKSIZE else size)
        return self.last

    def seek(self, position: int) -> None:
        if position < self._position:
            raise tarfile.ReadError("its members overlap")
        if self.source and not self._ahead:
            self._position = self._stream.seek(position)
        while self._position < position and self._take(min(_CHUNK, position - self._position)):
            pass

    def require_end(self) -> None:
        """tarfile takes a cut-off or garbled header for the end, and checksums follow the padding."""
        if self.last != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it has no end marker")
        self.read(TAR_HEADER_BYTES)


def _tar_members(
    stream: IO[bytes], spend: Spend, expected: bool, name: str = "", source: Source | None = None
) -> Iterator[Member]:
    forward = _Forward(stream, spend, source)
    if name and wrapping_of(forward.head) != "tar" and detect(forward.head, name):
        yield Member(name, 0, forward.head, partial(_counted_chunks, forward.head, stream, spend))
        return
    if wrapping_of(forward.head) != "tar" and forward.head != bytes(tarfile.BLOCKSIZE):
        if expected:
            raise FormatError("compressed, but what it holds is no tar archive, or is cut short")
        return
    for member in _tar_entries(forward, spend):
        if member.kind == "hard link":
            up = "../" * sum(part not in ("", ".") for part in member.path.split("/")[:-1])
            yield member._replace(link=f"{up}{member.link}")
        elif member.kind in ("file", "link"):
            yield member
    forward.require_end()


def _tar_entries(forward: _Forward, spend: Spend) -> Iterator[Member]:
    with tarfile.open(fileobj=cast(IO[bytes], forward), mode="r:") as archive:
        data_end = 0
        for _ in range(MEMBERS):
            forward.header_bytes = 0
            try:
                info = archive.next()
            except tarfile.ReadError:
                if not data_end <= forward.tell() < archive.offset:
                    raise
                return  # Only the last member's padding is missing, as in layers from `umoci insert`.
            forward.header_bytes = None
            if info is None:
                return
            archive.members.clear()  # type: ignore[attr-defined]
            data_end = info.offset_data + info.size
            spend(max(0, info.size) + len(info.name) + len(info.linkname))
            if info.issym() or info.islnk():
                yield Member(info.name, 0, b"", _no_chunks, info.linkname, kind="link" if info.issym() else "hard link")
            elif not info.isreg():
                yield Member(info.name, 0, b"", _no_chunks, kind="folder" if info.isdir() else "device")
            elif forward.source and not info.issparse():
                source = forward.source.slice(info.offset_data, info.size, info.name)
                yield Member(
                    info.name, info.size, source.peek(0, HEAD_BYTES), partial(chunks_of, source), source=source
                )
            elif contents := archive.extractfile(info):
                head = contents.read(HEAD_BYTES)
                yield Member(info.name, info.size, head, partial(_tar_chunks, head, contents))
    raise LimitError(f"more than {MEMBERS} members")


def _no_chunks() -> Iterator[bytes]:
    return iter(())


def _counted_chunks(head: bytes, stream: IO[bytes], spend: Spend) -> Iterator[bytes]:
    """For contents of unstated size."""
    for chunk in _tar_chunks(head, stream):
        spend(len(chunk))
        yield chunk


def _tar_chunks(head: bytes, contents: IO[bytes]) -> Iterator[bytes]:
    yield head
    with _faults("truncated or corrupt archive"):
        while chunk := contents.read(_CHUNK):
            yield chunk
