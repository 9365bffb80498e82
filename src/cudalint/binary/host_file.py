"""How nvcc lays device code out in a host ELF file.

Containers lie in `.nv_fatbin`, or in `__nv_relfatbin` if they were compiled with -dc. For each, a 24-byte
*wrapper* in `.nvFatBinSegment` points at it, and a constructor hands that wrapper to the runtime.
"""

import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from cudalint.binary.base import Binary
from cudalint.binary.device_link_ids import DeviceLinkIds
from cudalint.binary.fatbin import Copy, Fatbin, Role
from cudalint.formats import elf
from cudalint.formats.fatbin import Container, containers, read_container
from cudalint.hostcode import PROCESSORS
from cudalint.hostcode.address_space import AddressSpace
from cudalint.hostcode.instructions import LOAD
from cudalint.hostcode.registered import NOTHING_REGISTERED, Registration

if TYPE_CHECKING:
    from cudalint.hostcode.code import HostCode
    from cudalint.hostcode.registrations import RegistrationReader

REGISTER_LINKED = "__cudaRegisterLinkedBinary"
"""With a module id after it: what a -dc object's constructor calls, and its device link defines."""
WRAPPER_SYMBOL = "__fatbinwrap"
"""With a module id after it: what a -dc object defines, and its device link needs."""

WRAPPER_SECTION = ".nvFatBinSegment"
MODULE_ID_SECTION = "__nv_module_id"
_RELOCATABLE_SECTION = "__nv_relfatbin"
_WRAPPER = struct.Struct("<IIQQ")
_WRAPPER_MAGIC = b"\xb1\x43\x62\x46"
_LINKED_VERSION = 2
OFFLOADING_SECTION, _SHT_LLVM_OFFLOADING = ".llvm.offloading", 0x6FFF4C0B
"""Where clang's new driver keeps an object's device code until its own link step."""
_NOT_DATA = (".nv_fatbin", _RELOCATABLE_SECTION, ".eh_frame", ".gcc_except_table", ".got")
_SMALLEST_IMAGE = 64


class HostFile(Binary):
    def __init__(self, file: elf.Elf, path: str) -> None:
        super().__init__(file.source, path)
        self.elf = file
        self.machine = file.header.machine
        self.has_readable_code = self.machine in PROCESSORS
        self.known_null_launchers: dict[range, set[int]] = {}

    @cached_property
    def has_device_code(self) -> bool:
        sections = (self.elf.sections_named(name) for name in (WRAPPER_SECTION, ".nv_fatbin", _RELOCATABLE_SECTION))
        return any(section.type != elf.SHT_NOBITS for named in sections for section in named)

    def _pointee(self, section: elf.Section, offset: int, stored: int) -> tuple[elf.Section, int] | None:
        """Where the pointer at `offset` in `section` leads: a section, and an offset in it."""
        raise NotImplementedError

    @property
    def _link_reader(self) -> Callable[[list[Fatbin]], None] | None:
        """What tells several device links apart, where the host code can."""
        return None

    @cached_property
    def space(self) -> AddressSpace:
        raise NotImplementedError

    @cached_property
    def code(self) -> HostCode:
        """Only if `has_readable_code`."""
        from cudalint.hostcode.code import HostCode

        return HostCode(self.space, self._static_runtime_entry)

    def _static_runtime_entry(self) -> int:
        return 0

    def _wrapper_address(self, fatbin: Fatbin) -> int:
        return fatbin.wrapper or 0

    @cached_property
    def _registrations(self) -> RegistrationReader:
        from cudalint.hostcode.registrations import RegistrationReader

        compiled = (fatbin for fatbin in self.fatbins if fatbin.wrapper is not None and fatbin.role != "linked")
        return RegistrationReader(self.code, map(self._wrapper_address, compiled))

    def _registration_of(self, fatbin: Fatbin) -> Registration:
        if not self.has_readable_code or fatbin.role == "linked":
            return NOTHING_REGISTERED
        return self._registrations.read(self._wrapper_address(fatbin))

    @cached_property
    def registering_functions(self) -> set[int]:
        return {function for fatbin in self.fatbins for function in fatbin.registration.functions}

    def offers(self, name: str) -> bool:
        """Whether another file can get a symbol from it."""
        raise NotImplementedError

    def got_symbol(self, address: int) -> int | None:
        """The number of the symbol by which the loader fills the GOT entry at a registered address, if it is one."""
        return self.space.got_entries.get(address)

    def host_address(self, registered: int) -> int:
        """Where this file's own stub or shadow lies, for an address in a `Registration`."""
        return self.code.address_named(LOAD, registered) if self.got_symbol(registered) else registered

    @cached_property
    def stubs(self) -> dict[int, list[Copy]]:
        """The fatbin and kernel that each of its stubs is registered for, by the stub's address."""
        return self._by_host_address((fatbin, self._stubs_of(fatbin).items()) for fatbin in self.fatbins)

    def _stubs_of(self, fatbin: Fatbin) -> Mapping[str, int]:
        return fatbin.registration.kernels

    @cached_property
    def shadows(self) -> dict[int, list[Copy]]:
        """The same for device variables."""
        return self._by_host_address((fatbin, fatbin.registration.variables.items()) for fatbin in self.fatbins)

    def _by_host_address(self, registered: Iterable[tuple[Fatbin, Iterable[tuple[str, int]]]]) -> dict[int, list[Copy]]:
        found: dict[int, list[Copy]] = {}
        got_entries = self.space.got_entries
        for fatbin, pairs in registered:
            for name, address in pairs:
                own = self.host_address(address) if address in got_entries else address
                found.setdefault(own, []).append(Copy(fatbin, name))
        return found

    def kernel_at(self, address: int) -> Copy | None:
        """The kernel whose stub lies there."""
        return next(iter(self.stubs.get(address, ())), None) if self.has_device_code else None

    @cached_property
    def launching_code(self) -> list[range]:
        """All its code, if any of it might call `cudaLaunchKernel`."""
        can_launch = self.has_device_code and self.has_readable_code and self.code.may_call("cudaLaunchKernel")
        return self.code.pieces() if can_launch else []

    def null_launchers_in(self, piece: range) -> set[int]:
        from cudalint.hostcode.stubs import null_launchers

        if piece not in self.known_null_launchers:
            self.known_null_launchers[piece] = null_launchers(self.code, piece)
        return self.known_null_launchers[piece]

    @property
    def null_launchers(self) -> set[int]:
        """The functions that launch a null kernel."""
        return set[int]().union(*map(self.null_launchers_in, self.launching_code))

    @cached_property
    def _ids(self) -> DeviceLinkIds:
        sections = self.elf.sections_named(MODULE_ID_SECTION)
        return DeviceLinkIds(b"".join(map(self.elf.data, sections[:16])), sections[0].address if sections else 0)

    @property
    def object_ids(self) -> list[str]:
        return self._ids.objects

    @property
    def linked_ids(self) -> dict[int, str]:
        return self._ids.linked

    def _wrappers(self) -> Iterator[tuple[int, int, tuple[elf.Section, int] | None]]:
        """Each wrapper's address and version, and where it points."""
        for section in self.elf.sections_named(WRAPPER_SECTION):
            data = self.elf.data(section)
            offset = data.find(_WRAPPER_MAGIC)
            while 0 <= offset <= len(data) - _WRAPPER.size:
                _, version, stored, _ = _WRAPPER.unpack_from(data, offset)
                yield section.address + offset, version, self._pointee(section, offset + 8, stored)
                offset = data.find(_WRAPPER_MAGIC, offset + _WRAPPER.size)

    def _find_fatbins(self) -> list[Fatbin]:
        fatbins: dict[int, Fatbin] = {}
        for name in (".nv_fatbin", _RELOCATABLE_SECTION):
            for section in self.elf.sections_named(name):
                for container in containers(self.source, section.offset, self.elf.contents(section).size):
                    role: Role = "relocatable" if name == _RELOCATABLE_SECTION else "whole"
                    fatbins[container.offset] = Fatbin(self.source, container, role)
        wrapped: list[Fatbin] = []
        wrapped_bytes = 0
        for address, version, pointee in self._wrappers():
            fatbin = self._fatbin_at(fatbins, pointee)
            wrapped_bytes += fatbin.container.size if fatbin.wrapper is None else 0
            self.elf.require_apart(wrapped_bytes, "fatbins")
            fatbin.wrapper = address
            fatbin.find_registration = self._registration_of
            if version == _LINKED_VERSION:
                fatbin.role = "linked"
            wrapped.append(fatbin)
        self._ids.connect(wrapped, self._link_reader)
        return sorted({*fatbins.values(), *wrapped}, key=lambda fatbin: (fatbin.container.offset, fatbin.wrapper or 0))

    def _fatbin_at(self, fatbins: dict[int, Fatbin], pointee: tuple[elf.Section, int] | None) -> Fatbin:
        if pointee is None:
            return Fatbin(self.source, Container(0, 0, (), "a wrapper points outside every section"))
        section, offset = pointee[0], pointee[0].offset + pointee[1]
        if offset not in fatbins:
            container = read_container(self.source, offset, section.offset + self.elf.contents(section).size)
            fatbins[offset] = Fatbin(self.source, container)
        return fatbins[offset]

    def _data_regions(self) -> Iterator[tuple[int, int]]:
        for section in self.elf.sections_of_type(elf.SHT_PROGBITS) + self.elf.sections_of_type(_SHT_LLVM_OFFLOADING):
            is_data = section.flags & elf.SHF_ALLOC and not section.flags & elf.SHF_EXECINSTR
            name = self.elf.name_of(section) if section.size >= _SMALLEST_IMAGE else ""
            if name == OFFLOADING_SECTION or (name and is_data and not name.startswith(_NOT_DATA)):
                yield section.offset, section.size
