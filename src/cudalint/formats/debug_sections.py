"""The sections of debug information, which a linker or objcopy may have compressed."""

import struct

from cudalint.formats import elf
from cudalint.formats.source import Source
from cudalint.support import limits

LARGEST_TABLE = 512 * limits.MIB
ENTRIES, NAMES = ".debug_info", ".debug_str"

_SHF_COMPRESSED, _ZLIB, _ZSTD = 0x800, 1, 2
_COMPRESSION_HEADER = struct.Struct("<I4xQ8x")


def debug_section(file: elf.Elf, name: str) -> Source:
    """Empty if the file has none of that name."""
    section = file.by_name.get(name)
    contents = file.contents(section)
    return _decompress(contents) if section and section.flags & _SHF_COMPRESSED else contents


def has_too_many_entries(file: elf.Elf) -> bool:
    sections = filter(None, map(file.by_name.get, (ENTRIES, NAMES)))
    return any(_unpacked_size(file, section) > LARGEST_TABLE for section in sections)


def _unpacked_size(file: elf.Elf, section: elf.Section) -> int:
    contents = file.contents(section)
    return _header(contents)[1] if section.flags & _SHF_COMPRESSED else contents.size


def _header(contents: Source) -> tuple[int, int]:
    codec, size = contents.unpack(_COMPRESSION_HEADER, 0, "a compressed section")
    return codec, size


def _decompress(contents: Source) -> Source:
    import zlib

    import zstandard

    codec, size = _header(contents)
    if not 0 < size <= LARGEST_TABLE or codec not in (_ZLIB, _ZSTD):
        raise contents.error("a debug section cannot be unpacked")
    packed = contents.peek(_COMPRESSION_HEADER.size, contents.size)
    try:
        if codec == _ZLIB:
            return Source(zlib.decompressobj().decompress(packed, size), contents.name)
        reader = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
        return Source(reader.read(size), contents.name)
    except (zlib.error, zstandard.ZstdError) as error:
        raise contents.error(f"a debug section does not unpack: {error}") from error
