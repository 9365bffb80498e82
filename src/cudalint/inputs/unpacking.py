"""Unpacks the members that matter into files named by number: no member's name is a path here."""

import os
import posixpath
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from cudalint.formats import elf, oci
from cudalint.formats.detect import HEAD_BYTES, detect
from cudalint.formats.packages import LimitError, Member, chunks_of, members
from cudalint.formats.source import File, Source, ZipMember
from cudalint.formats.wrapping import PACKAGE_SUFFIXES, without_compression_suffix, wrapping_of
from cudalint.inputs.exclusion import Exclusion
from cudalint.inputs.images import UnpackedImage, unpack_images
from cudalint.inputs.records import InputFile
from cudalint.inputs.store import Budget, NoRoomError, Store
from cudalint.inputs.walk import is_named_like_binary, is_record, unlike_its_name
from cudalint.results.findings import Skipped
from cudalint.support import limits
from cudalint.support.context import current_run
from cudalint.support.errors import FormatError, InputError, cause_of
from cudalint.support.patterns import path_parts

NESTING = 4
"""Archives within archives, the outermost included."""

_WORKERS = min(8, os.cpu_count() or 1)
_CUDA = elf.EM_CUDA.to_bytes(2, "little")
_LARGEST_LEFT_PACKED = 4 * limits.MIB
Role = Literal["binary", "record", "listing"]


class Stored(NamedTuple):
    path: str
    role: Role
    machine: bytes
    """Tells host binaries for different systems apart; empty for anything else."""
    member: ZipMember | None = None
    """For one that is left in its archive, and so is not at `path`."""


@dataclass
class Unpacked:
    name: str
    files: dict[str, Stored] = field(default_factory=dict)
    """By member name."""
    links: dict[str, str] = field(default_factory=dict)
    nested: list[Unpacked] = field(default_factory=list)
    images: list[UnpackedImage] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    @property
    def holds_data(self) -> bool:
        """What a wheel or conda package holds is installed as it is, so an archive there is data."""
        return any(stored.role == "record" for stored in self.files.values())

    def flattened(self) -> list[Unpacked]:
        return [self, *(package for inner in self.nested for package in inner.flattened())]


class PackedFile(NamedTuple):
    file: InputFile
    expected: bool
    """Whether it was meant to be checked. Data files that happen to be broken archives fail no run."""


def unpack(archives: Sequence[PackedFile], folder: str, exclusion: Exclusion) -> list[Unpacked]:
    """Each archive, followed by those inside it. A folder of container images counts as an archive."""
    threads = current_run().jobs or _WORKERS
    with ThreadPoolExecutor(threads) as writers, ThreadPoolExecutor(threads) as readers:
        store = Store(folder, writers)
        unpacker = _Unpacker(store, exclusion)
        try:
            jobs = [readers.submit(unpacker.unpack, archive) for archive in archives]
            while wait(jobs, timeout=0.1).not_done:
                current_run().report("Unpacking", *store.progress())
            return [package for job in jobs for package in job.result().flattened()]
        finally:
            # After Ctrl-C, the threads must stop writing before the folder can be removed.
            store.cancelled.set()


class _Unpacker:
    def __init__(self, store: Store, exclusion: Exclusion) -> None:
        self._store = store
        self._exclusion = exclusion

    def unpack(self, archive: PackedFile, budget: Budget | None = None, depth: int = 1) -> Unpacked:
        package = Unpacked(archive.file.name)
        inner: dict[str, str] = {}
        try:
            if os.path.isdir(archive.file.path):
                parts = oci.parts_in_folder(archive.file.path)
                budget = self._store.budget_for(sum(part.size for part in parts.values()))
                self._add_images(package, package.name, parts, budget)
                return package
            budget = budget or self._store.budget_for(os.path.getsize(archive.file.path))
            if depth > NESTING:
                raise LimitError(f"archives are nested more than {NESTING} deep")
            self._read(archive, package, inner, budget)
            holds_packages = archive.expected and not package.holds_data
            for member, path in inner.items():
                expected = holds_packages and member.endswith(PACKAGE_SUFFIXES)
                nested = PackedFile(InputFile(path, f"{package.name}!{member}"), expected)
                package.nested.append(self.unpack(nested, budget, depth + 1))
                budget.spend(0)
        except (FormatError, InputError, OSError) as error:
            cause = error.cause if isinstance(error, InputError) else cause_of(error)
            package.skipped.append(
                Skipped(package.name, cause, archive.expected or isinstance(error, LimitError | NoRoomError))
            )
        return package

    def _read(self, archive: PackedFile, package: Unpacked, inner: dict[str, str], budget: Budget) -> None:
        later: dict[tuple[int, int], tuple[str, list[Member]]] = {}
        packed: dict[tuple[int, int], ZipMember] = {}
        archive_file = File(archive.file.path, archive.file.name)
        parts: dict[str, Source] = {}
        own_name = without_compression_suffix(path_parts(archive.file.name)[-1])
        for member in members(archive.file.path, budget.spend, archive.expected, own_name):
            budget.spend(0)
            name = member.path.removeprefix("./")
            if member.link is not None:
                package.links[name] = member.link
                continue
            role = _role(member)
            shown = f"{package.name}!{name}"
            if not role and not member.damage and oci.may_be_part(name, member.size):
                try:
                    parts[name] = self._in_place(member, budget)
                except FormatError as error:
                    if member.checksum is None or isinstance(error, LimitError | NoRoomError):
                        raise
                    package.skipped.append(Skipped(shown, str(error), unreadable=False))
                continue
            if not role and not wrapping_of(member.head):
                if member.damage:
                    skipped: Skipped | None = Skipped(
                        shown, member.damage, is_named_like_binary(name) or is_record(name)
                    )
                else:
                    skipped = unlike_its_name(shown, member.head, is_data=True)
                package.skipped += [skipped] if skipped and shown not in self._exclusion else []
                continue
            if not role and shown in self._exclusion:
                continue
            if member.checksum is not None and _can_stay_packed(member):
                if (key := (member.size, member.checksum)) not in packed:
                    budget.spend(member.size)
                    packed[key] = ZipMember(archive_file, member.size, member.chunks)
                package.files[name] = Stored("", "binary", b"", packed[key])
                continue
            path = self._store.new_path()
            if member.checksum is None:
                self._store.expect(member.size)
                self._store.write(member.chunks(), path, budget)
            else:
                path, copies = later.setdefault((member.size, member.checksum), (path, []))
                budget.spend(0 if copies else member.size)
                copies.append(member)
            if role:
                package.files[name] = Stored(path, role, _machine(member.head))
            else:
                inner[name] = path
        self._write_all(dict(later.values()), package, inner, budget)
        self._read_parts(parts, package, inner, budget)

    def _read_parts(self, parts: dict[str, Source], package: Unpacked, inner: dict[str, str], budget: Budget) -> None:
        """Images where the parts make some up. Elsewhere they are members like any other."""
        # A manifest may call a layer anything.
        others = {name: Source.open(path, name) for name, path in inner.items()} if parts else {}
        layouts = {} if package.holds_data else oci.layouts_in(parts | others, package.links)
        for top, layout in layouts.items():
            self._add_images(package, f"{package.name}!{top[:-1]}" if top else package.name, layout, budget)
            for layer in oci.layer_parts(layout):
                inner.pop(top + layer, None)
        for name, part in parts.items():
            shown, head = f"{package.name}!{name}", part.peek(0, HEAD_BYTES)
            if name.startswith(tuple(layouts)) or shown in self._exclusion:
                continue
            if wrapping_of(head):
                budget.spend(part.size)
                inner[name] = self._store.write(chunks_of(part), self._store.new_path(), budget)
            elif skipped := unlike_its_name(shown, head, is_data=True):
                package.skipped.append(skipped)

    def _in_place(self, member: Member, budget: Budget) -> Source:
        """Whether this is part of an image, and which, shows only at the end of the archive."""
        if member.source:
            budget.spend(-member.size)  # It is not unpacked, and its own members will count.
            return member.source
        budget.spend(0 if member.checksum is None else member.size)
        self._store.expect(member.size)
        return Source.open(self._store.write(member.chunks(), self._store.new_path(), budget), member.path)

    def _add_images(self, package: Unpacked, name: str, parts: oci.Parts, budget: Budget) -> None:
        package.images += unpack_images(name, parts, self._store, budget, package.skipped)

    def _write_all(
        self, copies: dict[str, list[Member]], package: Unpacked, inner: dict[str, str], budget: Budget
    ) -> None:
        jobs: dict[str, Future[str]] = {}
        # The largest first, so that no core is left alone with it at the end.
        for path in sorted(copies, key=lambda path: -copies[path][0].size):
            self._store.expect(copies[path][0].size)
            jobs[path] = self._store.threads.submit(self._store.write, copies[path][0].chunks(), path, budget)
        for path, job in jobs.items():
            try:
                job.result()
            except FormatError as error:
                for member in copies[path]:
                    name = member.path.removeprefix("./")
                    package.files.pop(name, None)
                    inner.pop(name, None)
                    package.skipped.append(Skipped(f"{package.name}!{name}", str(error)))


def _role(member: Member) -> Role | None:
    if member.damage:
        return None
    if detect(member.head, member.path):
        return "binary"
    if is_record(member.path):
        return "record"
    folder, name = posixpath.split(member.path)
    return "listing" if name == "RECORD" and folder.endswith(".dist-info") else None


def _can_stay_packed(member: Member) -> bool:
    """No loader looks for a cubin, and a wheel may hold so many that making their files would take most of a check."""
    return _elf_machine(member.head) == _CUDA and member.size <= _LARGEST_LEFT_PACKED


def _machine(head: bytes) -> bytes:
    return _elf_machine(head) if _elf_machine(head) != _CUDA else b""


def _elf_machine(head: bytes) -> bytes:
    return head[18:20] if head.startswith(b"\x7fELF") else b""
