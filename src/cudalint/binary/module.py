"""A module: an executable or a shared library."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

from cudalint import cuda
from cudalint.binary import nvidia_code
from cudalint.binary.fatbin import Copy, Fatbin
from cudalint.binary.host_file import HostFile
from cudalint.formats import elf
from cudalint.formats.device_code import Toolkit
from cudalint.formats.dynamic import Dynamic
from cudalint.formats.source import text
from cudalint.hostcode.address_space import LinkedSpace
from cudalint.hostcode.instructions import CALL
from cudalint.support.context import current_run
from cudalint.support.patterns import path_parts

if TYPE_CHECKING:
    from cudalint.hostcode.dlopen import Opening
    from cudalint.hostcode.kernel_pointers import KernelPointers

_LINK_PROLOGUE = 4096
_COMPILING_FUNCTIONS = ("nvrtcCompileProgram", "nvPTXCompilerCompile", "nvvmCompileProgram")
_LONGEST_PATH = 256
_PATH_START = re.compile(rb"(?=\.{0,2}/|lib|\$ORIGIN)")
_PATH_CHARACTERS = bytes(range(ord("!"), ord("~") + 1))


class Module(HostFile):
    def __init__(self, file: elf.Elf, path: str) -> None:
        super().__init__(file, path)
        self.dynamic = Dynamic(file)
        # Some libraries can be run too, so an interpreter alone does not make an executable.
        runnable = ".interp" in file.by_name and self.dynamic.soname is None
        self.is_executable = file.header.type == elf.ET_EXEC or self.dynamic.pie or runnable
        self.kind = "executable" if self.is_executable else "shared-library"

    @cached_property
    def space(self) -> LinkedSpace:
        return LinkedSpace(self.elf, self.dynamic)

    def offers(self, name: str) -> bool:
        return self.dynamic.exported(name) is not None

    @property
    def soname(self) -> str:
        """Without one of its own, a library is asked for by its file's name."""
        return self.dynamic.soname or os.path.basename(self.path)

    @property
    def limits(self) -> str:
        if (code := self.elf.by_name.get(".text")) and code.type == elf.SHT_NOBITS:
            return "holds only debug information; check the file that it was split from"
        if self.compiles_at_run_time:
            return "compiles device code at run time, which cannot be checked before"
        if not self.fatbins:
            lost = "__cudaRegisterFatBinary" in self.dynamic.imports
            return "registers device code that lies outside the sections in which nvcc puts it" if lost else ""
        if not self.has_readable_code:
            return "cudalint cannot read this processor's code, so the rules on launches do not apply"
        if not self.space.knows_its_functions:
            return "has neither unwind tables nor symbols, so cudalint cannot tell which of its launches can run"
        unread = [
            fatbin
            for fatbin in self.fatbins
            if fatbin.wrapper and fatbin.role != "linked" and not fatbin.registration.kernels
        ]
        if any(fatbin.kernels and any(map(self.dynamic.exported, fatbin.kernels)) for fatbin in unread):
            return "cudalint cannot follow how it registers its kernels, so the rules on launches do not apply"
        return super().limits

    @property
    def lost_offloaded_code(self) -> bool:
        """Whether it holds clang's list of kernels, but was linked without the step that adds their code."""
        lists = (self.elf.by_name.get(name) for name in ("cuda_offloading_entries", "llvm_offload_entries"))
        if self.has_device_code or not any(section and section.size for section in lists):
            return False
        return "cudaLaunchKernel" in self.dynamic.imports or self.has_static_runtime

    @cached_property
    def compiles_at_run_time(self) -> bool:
        """Whether it calls NVRTC or the PTX compiler, or looks one up by name."""
        imports = self.dynamic.imports.keys()
        if not imports.isdisjoint(_COMPILING_FUNCTIONS):
            return True
        library = cuda.cuda_library(self.soname) if "dlsym" in imports else None
        strings = self.elf.by_name.get(".rodata") if "dlsym" in imports and not library else None
        return self.elf.contents(strings).find(_COMPILING_FUNCTIONS[0].encode() + b"\0") >= 0

    def _pointee(self, section: elf.Section, offset: int, stored: int) -> tuple[elf.Section, int] | None:
        address = stored or self.space.pointer(section.address + offset)
        target = self.space.section_at(address)
        return (target, address - target.address) if target else None

    @property
    def _link_reader(self) -> Callable[[list[Fatbin]], None] | None:
        return self._group_links if self.has_readable_code else None

    def _group_links(self, links: list[Fatbin]) -> None:
        """Each id's registering function names the id, and leads to its link's wrapper within one call."""
        by_wrapper = {link.wrapper: link for link in links}
        for site, _, string in sorted(self.code.references_to(self.linked_ids, with_runtime=True)):
            references = self.code.references_from(self.space.function_at(site))
            for _, kind, callee in list(references):
                if kind == CALL and self.space.is_code(callee):
                    references += self.code.references_from(callee, _LINK_PROLOGUE)
            link = next((by_wrapper[target] for _, _, target in references if target in by_wrapper), None)
            if link and self.linked_ids[string] not in link.input_ids:
                link.input_ids.append(self.linked_ids[string])

    def _static_runtime_entry(self) -> int:
        """One of the functions that its constructors call to register their code."""
        if not self.has_device_code or not self.has_static_runtime:
            return 0
        whole = (fatbin.wrapper for fatbin in self.fatbins if fatbin.role == "whole" and fatbin.wrapper)
        callees = chain(map(self._registrations.receiver_of, whole), (f.registration.callee for f in self.fatbins))
        return next(filter(self.space.is_code, callees), 0)

    def _stubs_of(self, fatbin: Fatbin) -> Mapping[str, int]:
        """Where the constructor could not be read, an exported stub is still known by its kernel's name."""
        if fatbin.registration.kernels or fatbin.role == "linked":
            return fatbin.registration.kernels
        exported = map(self.dynamic.exported, sorted(fatbin.kernels))
        return {symbol.name: symbol.value for symbol in exported if symbol}

    @property
    def shared_stubs(self) -> list[list[Copy]]:
        """The kernels of each stub that is registered more than once.

        The linker keeps one copy of a template's stub, and may fold the stubs of different kernels into one.
        """
        registrations = [fatbin.registration for fatbin in self.fatbins]
        addresses = [address for registration in registrations for address in registration.kernels.values()]
        # One source file may name a stub through the GOT, and another directly.
        if len(set(addresses)) == len(addresses) and not any(one.through_got for one in registrations):
            return []
        return [copies for copies in self.stubs.values() if len(copies) > 1]

    @property
    def interposable_kernels(self) -> list[str]:
        """The kernels whose stubs it would take from an earlier module that has one of the same name."""
        if self.is_executable or self.dynamic.symbolic:
            return []
        got_entries = self.space.got_entries
        return [
            name
            for fatbin in self.fatbins
            if fatbin.registration.through_got and not fatbin.is_device_runtime
            for name, address in fatbin.registration.kernels.items()
            if address in got_entries and not self.dynamic.symbols[got_entries[address]].visibility
        ]

    def may_be_stub(self, function: int) -> bool:
        """A quick test, for a dependency whose registrations have not been read."""
        if not self.has_device_code or self.is_read or not self.has_readable_code:
            return self.has_device_code
        from cudalint.hostcode.stubs import may_be_stub

        return current_run().once(may_be_stub, self.code, function)

    def kernels_reached_from(self, functions: Iterable[int]) -> dict[int, set[Copy]]:
        """For each of these that names any: the kernels whose stubs it names, itself or through other functions."""
        functions = list(functions)
        if not functions or not self.has_readable_code:
            return {}
        from cudalint.hostcode.call_graph import stubs_reached_from

        reached = stubs_reached_from(self.code, functions, self.stubs)
        return {function: {self.stubs[stub][0] for stub in stubs} for function, stubs in reached.items()}

    @cached_property
    def library_names_in_data(self) -> dict[int, str]:
        """The constant strings that it may give to dlopen, by address: those with `.so` in them."""
        section = self.elf.by_name.get(".rodata")
        if section is None or "dlopen" not in self.dynamic.imports or not self.has_readable_code:
            return {}
        strings, names = self.elf.contents(section), {}
        for at in strings.occurrences(b".so"):
            before = strings.peek(max(0, at - _LONGEST_PATH), min(at, _LONGEST_PATH))
            path = before[len(before.rstrip(_PATH_CHARACTERS)) :]
            # A string may share its end with a longer one, or follow data that looks like text.
            starts = {0, len(path) - len(path.rpartition(b"/")[2]), *map(re.Match.start, _PATH_START.finditer(path))}
            for first in (at - len(path) + start for start in starts):
                names[section.address + first] = text(strings.peek(first, _LONGEST_PATH).partition(b"\0")[0])
        return names

    def openings(self, names: Iterable[str]) -> list[Opening]:
        """Its calls of dlopen with one of these names, and constant flags."""
        from cudalint.hostcode.dlopen import openings

        names = set(names)
        return openings(self.code, {at: name for at, name in self.library_names_in_data.items() if name in names})

    @cached_property
    def kernel_pointers(self) -> KernelPointers:
        from cudalint.hostcode.kernel_pointers import KernelPointers

        return KernelPointers(self.code, self.stubs, self.registering_functions)

    @cached_property
    def is_python_extension(self) -> bool:
        stem = path_parts(self.name)[-1].partition(".")[0]
        return any(self.dynamic.exported(f"{prefix}_{stem}") for prefix in ("PyInit", "PyModExport"))

    @property
    def is_shared_runtime(self) -> bool:
        return self.dynamic.exported("__cudaRegisterFatBinary") is not None

    @cached_property
    def has_static_runtime(self) -> bool:
        return not self.is_shared_runtime and nvidia_code.has_static_runtime(
            self.elf, self.dynamic, self.has_device_code
        )

    @cached_property
    def runtime_version(self) -> Toolkit | None:
        """Of the runtime in it, static or shared."""
        return nvidia_code.runtime_version(self.elf) if self.has_static_runtime or self.is_shared_runtime else None

    @cached_property
    def is_stub_driver(self) -> bool:
        return nvidia_code.is_stub_driver(self.dynamic, self.space)
