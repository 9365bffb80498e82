"""The commands that failed, from what make, ninja, setuptools or a shell printed."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

# NUL bytes, colours, and what GitHub Actions, `docker build` and pip put before each line.
_DECORATION = re.compile(r"\0|\x1b\[[\d;]*[A-Za-z]|^(?:\d{4}-\d\d-\d\dT[\d:.]+Z |#\d+ [\d.]+ )?[ \t]*", re.MULTILINE)
_FOLDER = re.compile(r"(?:g?make(?:\[\d+\])?|ninja): (Entering|Leaving) directory .(.*).$")
_MAKE_FAILED = re.compile(r"g?make(?:\[\d+\])?: \*\*\* \[(?:[^:]*:\d+: |<builtin>: )?(.+)\] \w+ \d+$")
_NINJA_FAILED = re.compile(r"FAILED: (?:\[code=\d+\] )?(.+)")
_NINJA_GOES_ON = re.compile(r"\[\d+/\d+\] |FAILED: |ninja: ")
_COMMAND = re.compile(r"(?:^|[\s/])nvcc\s++(?!warning|fatal|error)|\s-o\s")
_OUTPUT = re.compile(r"\s-o\s+(\S+)")
_TOOL_FAILED = re.compile(r"(?:nvlink|ptxas) +(?:error|fatal)|ld returned \d|linker command failed")
_UNDEFINED_IN_LINK = re.compile(r"nvlink +error *: Undefined reference to '([^']+)' in '([^']+)'")
_UNDEFINED_IN_COMPILATION = re.compile(r"ptxas +fatal *: Unresolved extern function '([^']+)'")


class Failure(NamedTuple):
    target: str
    """What was to be made, as the build tool names it. Empty, like the command, where the log does not say."""
    command: str
    folders: tuple[str, ...]
    """Those that the build had entered, the latest first. A parallel make is in several at once."""
    messages: tuple[str, ...]
    by_make: bool = False

    @property
    def undefined_in_link(self) -> dict[str, str]:
        """The device symbols that nvlink missed, each with the object that uses it."""
        return {found[1]: found[2] for found in map(_UNDEFINED_IN_LINK.search, self.messages) if found}

    @property
    def undefined_in_compilation(self) -> list[str]:
        """The device functions that ptxas missed, in a file that is compiled as a whole program."""
        return list(dict.fromkeys(found[1] for found in map(_UNDEFINED_IN_COMPILATION.search, self.messages) if found))


def plain_lines(log: str) -> list[str]:
    return [line.rstrip() for line in re.sub(r"\\\r?\n", " ", _DECORATION.sub("", log)).splitlines()]


def failures_in(lines: list[str]) -> Iterator[Failure]:
    folders: list[str] = []
    by_output: dict[str, str] = {}
    """The latest command for each file name."""
    command = ""
    messages: list[str] = []
    blamed: Failure | None = None
    """The command before the first of the messages that tells of a failure."""
    number = 0
    while number < len(lines):
        line, here = lines[number], tuple(reversed(folders[-64:]))
        number += 1
        if folder := _FOLDER.match(line):
            _change_folder(folders, folder[2], entering=folder[1] == "Entering")
        elif failed := _NINJA_FAILED.match(line):
            end = next((at for at in range(number, len(lines)) if _NINJA_GOES_ON.match(lines[at])), len(lines))
            yield Failure(failed[1], "".join(lines[number:end][:1]), here, tuple(lines[number + 1 : end]))
            number = end
        elif failed := _MAKE_FAILED.match(line):
            own = by_output.get(os.path.basename(failed[1])) or (blamed.command if blamed else "")
            yield Failure(failed[1], own, here, tuple(messages), by_make=True)
            command, messages, blamed = "", [], None
        elif _COMMAND.search(line):
            command = line
            by_output |= {os.path.basename(output): line for output in _OUTPUT.findall(line)}
        else:
            messages.append(line)
            if blamed is None and _TOOL_FAILED.search(line):
                blamed = Failure("", command, here, ())
    if blamed:
        yield blamed._replace(messages=tuple(messages))


def _change_folder(folders: list[str], folder: str, entering: bool) -> None:
    if entering:
        folders.append(folder)
    elif folder in folders:
        del folders[len(folders) - 1 - folders[::-1].index(folder)]
