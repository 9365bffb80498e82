"""What the programs of a link command say of themselves. They are read, never run."""

import os
import re
import shutil
from contextlib import suppress
from glob import escape, glob
from typing import NamedTuple

from cudalint.formats.device_code import Toolkit
from cudalint.formats.link_command import LinkCommand
from cudalint.formats.source import Source
from cudalint.support.errors import InputError

_RELEASE_MARK = b"Cuda compilation tools, release "
_WRAPPED_PROGRAM = re.compile(rb"(/[^\s\"']*/(?:nvcc|nvlink|gcc|g\+\+)(?:-\d+)?)[\s\"']")
_AS_NEEDED_SPEC = b"%{!fsanitize=*:--as-needed}"
_LONGEST_SCRIPT = 8192


class Nvcc(NamedTuple):
    release: Toolkit | None = None
    library_folders: tuple[str, ...] = ()
    loader_folders: tuple[str, ...] = ()
    """What it adds to LD_LIBRARY_PATH for the programs that it runs."""


def nvcc_of(command: LinkCommand) -> Nvcc:
    with suppress(InputError):
        driver = _driver(command.program, command) if command.is_nvcc else None
        mark = driver.find(_RELEASE_MARK) if driver else -1
        if driver and mark >= 0 and (release := re.match(rb"(\d+)\.(\d+)", driver.peek(mark + len(_RELEASE_MARK), 8))):
            here = os.path.dirname(os.path.realpath(driver.name))
            home = os.path.dirname(here)
            folders = (f"{home}/lib64", f"{home}/lib", *glob(f"{home}/targets/*/lib"))
            return Nvcc((int(release[1]), int(release[2])), folders, _loader_folders(here))
    return Nvcc()


def _loader_folders(here: str) -> tuple[str, ...]:
    path, profile = os.path.join(here, "nvcc.profile"), ""
    with suppress(InputError):
        profile = os.fsdecode(Source.open(path, path).peek(0, _LONGEST_SCRIPT))
    told = dict(re.findall(r"(?m)^(TOP|LD_LIBRARY_PATH)\s*\+?=\s*(\S+)", profile))
    folders = told.get("LD_LIBRARY_PATH", "").replace("$(TOP)", told.get("TOP", ""))
    patterns = folders.replace("$(_HERE_)", escape(here)).replace("$(_TARGET_DIR_)", "targets/*")
    return tuple(folder for pattern in patterns.split(":") for folder in glob(pattern))


def defaults_to_as_needed(command: LinkCommand) -> bool:
    """Debian's and Ubuntu's GCC pass --as-needed by themselves, by a rule that is text in the program."""
    driver = None if command.sanitized else _host_driver(command)
    return driver is not None and driver.find(_AS_NEEDED_SPEC) >= 0


def searches_like_the_system(command: LinkCommand) -> bool:
    """Another compiler than the system's, such as conda's, may add folders of its own to the linker's search."""
    driver = _host_driver(command)
    return driver is not None and os.path.realpath(driver.name).startswith("/usr/") and not command.has_sysroot


def _host_driver(command: LinkCommand) -> Source | None:
    compiler = command.host_compiler or command.program
    with suppress(InputError):
        return _driver(os.path.join(compiler, "g++") if os.path.isdir(compiler) else compiler, command)
    return None


def _driver(program: str, command: LinkCommand) -> Source | None:
    """The compiler's own file. Distributions put a shell script in its place, which names the real one."""
    path = shutil.which(program, path=command.environment.get("PATH")) or ""
    for _ in range(3):
        source = Source.open(path, path)
        head = source.peek(0, _LONGEST_SCRIPT)
        if not head.startswith(b"#!"):
            return source
        wrapped = _WRAPPED_PROGRAM.search(head)
        path = os.fsdecode(wrapped[1]) if wrapped else ""
    return None
