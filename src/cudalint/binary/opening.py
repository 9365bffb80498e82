"""Opens a file as the kind of binary that its content shows it to be."""

from cudalint.binary.archive import Archive
from cudalint.binary.base import Binary
from cudalint.binary.module import Module
from cudalint.binary.object_file import ObjectFile
from cudalint.formats import elf
from cudalint.formats.detect import HEAD_BYTES, detect, why_not_a_binary
from cudalint.formats.source import File, Source, ZipMember
from cudalint.support.errors import ForeignFileError, NotABinaryError

_LAST_KNOWN_MACHINE = 300
_PYINSTALLER_SECTION = "pydata"


def open_binary(path: str, name: str, member: ZipMember | None = None) -> Binary:
    """`name` is what reports and errors call it. Raises InputError, now or when a fact is first asked for."""
    return binary_in(Source(member or File(path, name), name), path, name)


def binary_in(source: Source, path: str, file_name: str) -> Binary:
    name = source.name
    if not source.size:
        raise NotABinaryError(name, "the file is empty")
    head = source.peek(0, HEAD_BYTES)
    kind = detect(head, file_name)
    if kind is None:
        raise NotABinaryError(name, why_not_a_binary(head))
    if kind == "archive":
        return Archive(source, path, binary_in)
    if kind in ("coff", "bitcode"):
        from cudalint.binary.foreign_object import BitcodeObject, CoffObject

        return CoffObject(source, path) if kind == "coff" else BitcodeObject(source, path)
    if kind == "pe":
        from cudalint.binary.pe import PeFile

        return PeFile(source, path)
    if kind == "elf":
        if len(head) > 6 and not {*head[4:7]} <= {1, 2}:
            raise source.error("corrupt: its ELF header is damaged")
        if len(head) > 5 and not elf.is_supported(head):
            raise ForeignFileError(name, "a 32-bit or big-endian ELF file, which CUDA does not support")
        header = elf.read_header(source)
        if header.machine != elf.EM_CUDA:
            return _open_host_file(source, path, header)
    from cudalint.binary.device_file import CubinFile, FatbinFile, PtxFile

    return {"elf": CubinFile, "fatbin": FatbinFile, "ptx": PtxFile}[kind](source, path)


def _open_host_file(source: Source, path: str, header: elf.Header) -> Binary:
    if not 0 < header.machine <= _LAST_KNOWN_MACHINE or not elf.ET_REL <= header.type <= elf.ET_CORE:
        raise source.error("corrupt: its ELF header is damaged")
    if header.machine not in elf.HOSTS:
        raise ForeignFileError(source.name, f"an ELF file for machine {header.machine}, which CUDA does not support")
    if header.type not in (elf.ET_REL, elf.ET_EXEC, elf.ET_DYN):
        raise ForeignFileError(source.name, "an ELF file that is no executable, library or object")
    file = elf.Elf(source)
    file.require_complete()
    if header.type != elf.ET_REL and _PYINSTALLER_SECTION in file.by_name:
        raise source.error("a PyInstaller program, whose libraries cudalint cannot unpack; check a --onedir build")
    return ObjectFile(file, path) if header.type == elf.ET_REL else Module(file, path)
