"""Device code that a program keeps in its data and hands to the driver itself. cuobjdump does not list it."""

import re
from collections.abc import Iterable, Iterator

from cudalint.binary.device_file import lone_container
from cudalint.formats import elf, ptx
from cudalint.formats.cubin import Cubin
from cudalint.formats.fatbin import MAGIC, Container, read_container
from cudalint.formats.scanning import find
from cudalint.formats.source import Source
from cudalint.support import limits
from cudalint.support.errors import InputError

_CUBIN_MAGIC = b"\x7fELF\x02\x01\x01"
_PTX_MARK = b".target sm_"
_PTX_START = re.compile(rb"\.version\s+\d+\.\d+\s*\Z")
_MARKS = (MAGIC, _CUBIN_MAGIC, _PTX_MARK)
_FIRST_STEP, _LONGEST_STEP = 4096, 256 * 1024


def embedded_containers(source: Source, regions: Iterable[tuple[int, int]]) -> list[Container]:
    """Each fatbin, cubin and PTX module in these runs of bytes, given by offset and size."""
    return [container for start, size in regions for container in _containers(source, start, start + size)]


def _containers(source: Source, position: int, end: int) -> Iterator[Container]:
    """What it finds is passed over whole, so the bulk of a library's device code is never read."""
    step, images = _FIRST_STEP, 0
    while position < end:
        piece = source.peek(position, min(step + len(_PTX_MARK), end - position))
        at, mark = min(
            ((at, mark) for mark in _MARKS if (at := find(piece, mark, 0, len(piece))) >= 0), default=(-1, b"")
        )
        if at < 0:
            position, step = position + step, min(step * 4, _LONGEST_STEP)
            continue
        container = _container_at(source, position + at, end, mark)
        position, step = container.offset + container.size if container else position + at + len(mark), _FIRST_STEP
        if (images := images + (len(container.images) if container else 1)) > limits.EMBEDDED_IMAGES:
            raise source.error(f"more than {limits.EMBEDDED_IMAGES} device images in its data")
        if container and container.images:
            yield container


def _container_at(source: Source, offset: int, end: int, mark: bytes) -> Container | None:
    """None where the mark starts nothing: programs that handle such code hold the marks as constants."""
    try:
        if mark == MAGIC:
            container = read_container(source, offset, end)
            return None if container.damage else container
        return _cubin_at(source, offset, end) if mark == _CUBIN_MAGIC else _ptx_at(source, offset, end)
    except InputError:
        return None


def _cubin_at(source: Source, offset: int, end: int) -> Container | None:
    rest = source.slice(offset, end - offset, "a cubin")
    header = elf.read_header(rest)
    if header.machine != elf.EM_CUDA:
        return None
    cubin = Cubin(rest)
    cubin.elf.require_complete()
    size = max(
        header.sections_offset + cubin.elf.section_count * header.section_size,
        header.segments_offset + header.segment_count * header.segment_size,
        *(section.offset + section.size for section in cubin.elf.sections if section.type == elf.SHT_PROGBITS),
    )
    return lone_container(offset, size, "cubin", cubin.arch, cubin.suffix, (0, 0), cubin.debug)


def _ptx_at(source: Source, target: int, end: int) -> Container | None:
    before = source.peek(max(0, target - 64), min(target, 64))
    if (version := _PTX_START.search(before)) is None:
        return None
    start = target - len(version[0])
    rest = source.slice(start, end - start, "PTX")
    module = rest.slice(0, size if (size := rest.find(b"\0")) >= 0 else rest.size, "PTX")
    # Compilers and code generators hold the first lines of a module as a template.
    if module.find(b".entry") < 0:
        return None
    header = ptx.read_header(module)
    return lone_container(start, _text_size(module), "ptx", header.arch, header.suffix, header.version, False)


def _text_size(module: Source) -> int:
    """A program that knows its PTX's length needs no NUL after it, so other data may follow the last brace."""
    start = max(0, module.size - 4096)
    tail = module.peek(start, module.size - start)
    data = re.search(rb"[^\s -~]", tail)
    if data is None or b"//" in tail[tail.rfind(b"\n", 0, data.start()) + 1 : data.start()]:
        return module.size
    brace = tail.rfind(b"}", 0, data.start())
    return start + brace + 1 if brace >= 0 and b"\n}" not in tail[data.start() :] else module.size
