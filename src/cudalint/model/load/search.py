"""Which file the loader takes for a library's name, in glibc's order."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from cudalint.binary import Module
from cudalint.config.settings import Settings
from cudalint.cuda import cuda_library
from cudalint.formats import elf
from cudalint.formats.ld_cache import LdCache
from cudalint.inputs.records import System
from cudalint.support.context import debug

_TOKEN = re.compile(r"\$(?:\{(ORIGIN|LIB|PLATFORM)\}|(ORIGIN|LIB|PLATFORM)\b)")
_MOST_LINKS = 40
_X86_LEVELS = ("x86-64-v4", "x86-64-v3", "x86-64-v2")

Reason = Literal[
    "it was named",
    "it is asked for by path",
    "it is on an RPATH",
    "it is on the library path",
    "it is on the RUNPATH",
    "it is among the inputs",
    "it is a system library",
]


class Found(NamedTuple):
    module: Module
    path: str
    """As the search spelled it. For a library, `$ORIGIN` is this path's folder, even if it is a link."""
    reason: Reason = "it was named"


class LibrarySearch:
    def __init__(
        self, settings: Settings, open_module: Callable[[str], Module | None], system: System | None = None
    ) -> None:
        self._library_paths = settings.library_paths
        self._sysroot = os.path.abspath(settings.sysroot) if settings.sysroot else ""
        if system:
            # Nothing of this machine is in a container, so folders that were given count from its root too.
            folders = (*(() if settings.use_env else settings.library_paths), *system.library_paths)
            self._library_paths = tuple(system.root + folder for folder in folders if folder.startswith("/"))
            self._sysroot = system.root
        self.is_image = system is not None
        self.is_complete = bool(self._sysroot or settings.use_env)
        """Whether it sees all that will be there, the driver aside."""
        self.is_environment = False
        self.interpreter_folders: Sequence[str] = ()
        """The RPATH of the Python that opens the libraries."""
        self._open_module = open_module
        self._has_variants: dict[str, bool] = {}
        self.named: Mapping[str, Sequence[Module]] = {}
        """Libraries that answer a DT_NEEDED entry for their name. Of several, the one found, or else the closest."""
        self.nearby: Mapping[str, Sequence[Module]] = {}
        """Libraries that answer it where no search path does: the program may load them by other means."""

    def find(self, name: str, chain: Sequence[Found]) -> Found | None:
        """`chain` is the module that asks, then the one that loaded it, and so on up."""
        asker = chain[0].module
        named = [other for other in self.named.get(os.path.basename(name), ()) if other.machine == asker.machine]
        found = self._search(name, chain) if len(named) != 1 else None
        if named and not (found and found.module in named):
            closest = min(named, key=lambda module: _steps_between(module.path, asker.path))
            found = Found(closest, closest.path, "it was named")
        debug("%s asks for %s: %s", asker.name, name, f"{found.path}, since {found.reason}" if found else "not found")
        return found

    def _search(self, name: str, chain: Sequence[Found]) -> Found | None:
        asker = chain[0].module
        for path, reason in self._candidates(name, chain):
            module = self.open(path)
            if module and module.machine == asker.machine and not module.is_executable:
                return Found(module, path, reason)
        return None

    def open(self, path: str) -> Module | None:
        return self._open_module(self._follow_links(path))

    def _candidates(self, name: str, chain: Sequence[Found]) -> Iterator[tuple[str, Reason]]:
        asker = chain[0].module
        if "/" in name:
            # A relative path counts from wherever the program is started, most likely its own folder.
            beside_program = os.path.join(os.path.dirname(chain[-1].path), name.lstrip("/"))
            yield from ((path, "it is asked for by path") for path in (*self.expand(name, chain[0]), beside_program))
            return
        for folder, reason in self._folders(chain):
            yield from ((path, reason) for path in self._in_folder(folder, name, asker.machine))
        # A copy of a common library that some package carries must not pass for the system's.
        # NVIDIA's wheels are loaded by their paths, but nothing does that for the driver.
        library = cuda_library(name)
        system_first = self.is_complete and (library is None or library.is_driver or not self.is_environment)
        if system_first:
            yield from self._in_system(name, asker)
        by_closeness = sorted(self.nearby.get(name, ()), key=lambda module: _steps_between(module.path, asker.path))
        yield from ((module.path, "it is among the inputs") for module in by_closeness)
        if not system_first:
            yield from self._in_system(name, asker)

    def _in_system(self, name: str, asker: Module) -> Iterator[tuple[str, Reason]]:
        if not asker.dynamic.no_default_paths:
            yield from ((path, "it is a system library") for path in self.system_paths(name, asker.machine))

    def _in_folder(self, folder: str, name: str, machine: int) -> list[str]:
        """glibc first tries the builds for newer processors. Any machine with a GPU of today has those features."""
        if folder not in self._has_variants:
            self._has_variants[folder] = os.path.isdir(os.path.join(folder, "glibc-hwcaps"))
        levels = _X86_LEVELS if machine == elf.EM_X86_64 and self._has_variants[folder] else ()
        return [*(os.path.join(folder, "glibc-hwcaps", level, name) for level in levels), os.path.join(folder, name)]

    def system_paths(self, name: str, machine: int) -> Iterator[str]:
        yield from (self._sysroot + path for path in self._cache.paths(name))
        for folder in self._configured_folders:
            yield from self._in_folder(self._sysroot + folder, name, machine)
        for folder in _library_folders(machine):
            yield from self._in_folder(f"{self._sysroot}/{folder}", name, machine)
            yield from self._in_folder(f"{self._sysroot}/usr/{folder}", name, machine)

    def folders(self, chain: Sequence[Found]) -> Iterator[str]:
        """What is searched before the system's folders."""
        return (folder for folder, _ in self._folders(chain))

    def _folders(self, chain: Sequence[Found]) -> Iterator[tuple[str, Reason]]:
        runpath = chain[0].module.dynamic.runpath
        for link in chain if runpath is None else ():
            for entry in link.module.dynamic.rpath:
                yield from ((folder, "it is on an RPATH") for folder in self.expand(entry, link))
        if runpath is None and not chain[-1].module.is_executable:
            yield from ((folder, "it is on an RPATH") for folder in self.interpreter_folders)
        yield from ((folder, "it is on the library path") for folder in self._library_paths)
        for entry in runpath or ():
            yield from ((folder, "it is on the RUNPATH") for folder in self.expand(entry, chain[0]))

    def expand(self, entry: str, owner: Found) -> list[str]:
        """`$LIB` differs between distributions, so one entry can stand for several folders."""
        if "$" not in entry:
            return [self._sysroot + entry if entry.startswith("/") else entry or "."]
        path = os.path.realpath(owner.path) if owner.module.is_executable else owner.path
        values = {"ORIGIN": os.path.dirname(path) or ".", "PLATFORM": elf.HOSTS[owner.module.machine]}
        root = self._sysroot if entry.startswith("/") else ""
        spellings = [{**values, "LIB": folder} for folder in _library_folders(owner.module.machine)]
        return list(dict.fromkeys(root + _substitute(entry, spelling) for spelling in spellings))

    def _follow_links(self, path: str) -> str:
        """Inside a sysroot, an absolute link counts from the sysroot, not from this machine's root."""
        if not self._sysroot or not path.startswith(self._sysroot + "/"):
            return path
        done: list[str] = []
        left = path[len(self._sysroot) :].split("/")[::-1]
        links = 0
        while left and links < _MOST_LINKS:
            part = left.pop()
            if part == "..":
                done = done[:-1]
            elif os.path.islink(step := os.path.join(self._sysroot, *done, part)):
                target = os.readlink(step)
                done = [] if target.startswith("/") else done
                left += target.split("/")[::-1]
                links += 1
            elif part not in ("", "."):
                done.append(part)
        return "" if left else os.path.join(self._sysroot, *done)

    def shown(self, path: str) -> str:
        """A path as the program will see it."""
        path = os.path.normpath(path)
        return path.removeprefix(self._sysroot) if self.is_image else path

    @cached_property
    def _configured_folders(self) -> list[str]:
        """The loader reads only the cache. But a container's start rebuilds that, and a bare sysroot has none yet."""
        has_cache = os.path.isfile(self._follow_links(f"{self._sysroot}/etc/ld.so.cache"))
        if not self._sysroot or (has_cache and not self.is_image):
            return []
        from cudalint.formats.ld_conf import configured_folders

        return configured_folders(self._sysroot, self._follow_links)

    @cached_property
    def _cache(self) -> LdCache:
        path = self._follow_links(f"{self._sysroot}/etc/ld.so.cache")
        if not os.path.isfile(path) or not os.access(path, os.R_OK):
            return LdCache(b"")
        with open(path, "rb") as file:
            return LdCache(file.read(16 << 20))


def _substitute(entry: str, values: Mapping[str, str]) -> str:
    return _TOKEN.sub(lambda token: values[token[1] or token[2]], entry)


def _library_folders(machine: int) -> tuple[str, ...]:
    return f"lib/{elf.HOSTS[machine].replace('ppc', 'powerpc')}-linux-gnu", "lib64", "lib"


def _steps_between(one: str, other: str) -> int:
    first, second = (set(enumerate(os.path.abspath(path).split(os.sep))) for path in (one, other))
    return len(first ^ second)
