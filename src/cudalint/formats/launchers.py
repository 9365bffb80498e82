"""Sees through the programs that only start another: ccache, env, `sh -c`, `cmake -E env` and their like."""

import os
import re
from collections.abc import Iterator, Mapping

from cudalint.formats.response_files import ResponseFiles
from cudalint.formats.shell import ASSIGNMENT, Invocation, invocations
from cudalint.support.errors import UsageError

# Each with those of its options that take the next word.
_LAUNCHERS = {
    "ccache": (), "sccache": (), "distcc": (), "icecc": (), "buildcache": (), "exec": (), "command": (), "nohup": (),
    "time": ("-f", "-o"), "nice": ("-n",), "env": ("-u", "--unset"), "libtool": ("--tag", "--mode"),
}  # fmt: skip
_SHELLS = ("sh", "bash", "dash", "zsh")
_DEEPEST_NESTING = 50


def programs_run(
    line: str, folder: str, environment: Mapping[str, str], files: ResponseFiles, depth: int = 0
) -> Iterator[Invocation]:
    if depth > _DEEPEST_NESTING:
        raise UsageError("the command's scripts nest too deeply; does one run itself?")
    for invocation in map(_launched, invocations(line, folder, environment)):
        script = _script_of(invocation, files)
        if script is not None:
            yield from programs_run(script, invocation.folder, invocation.environment, files, depth + 1)
        elif invocation.words:
            yield invocation


def _launched(invocation: Invocation) -> Invocation:
    words, folder, environment = list(invocation.words), invocation.folder, dict(invocation.environment)
    with_value: tuple[str, ...] | None = None
    while words:
        name, used = os.path.basename(words[0]), 1
        if assignment := ASSIGNMENT.fullmatch(words[0]):
            environment[assignment[1]] = assignment[2]
        elif with_value is not None and words[0] in ("-C", "--chdir") and len(words) > 1:
            folder, used = os.path.join(folder, words[1]), 2
        elif with_value is not None and words[0].startswith("-"):
            used = 2 if words[0] in with_value else 1
        elif name in _LAUNCHERS:
            with_value = _LAUNCHERS[name]
        elif name == "cmake" and words[1:3] in (["-E", "env"], ["-E", "time"]):
            with_value, used = ("--modify",), 3
        elif name == "cmake" and words[1:3] == ["-E", "chdir"] and len(words) > 3:
            folder, used = os.path.join(folder, words[3]), 4
        elif name == "kokkos_launch_compiler" and len(words) > 3:
            # Its arguments are nvcc_wrapper, the compiler that this replaces for Kokkos's users, and the command.
            words[3], used = words[1] if "-DKOKKOS_DEPENDENCE" in words and words[2] == words[3] else words[3], 3
        elif not (name in _SHELLS and len(words) > 1 and os.path.basename(words[1]) == "libtool"):
            break
        del words[:used]
    return Invocation(words, folder, environment)


def _script_of(invocation: Invocation, files: ResponseFiles) -> str | None:
    match invocation.words:
        case [program, flags, script, *_] if os.path.basename(program) in _SHELLS and re.fullmatch(r"-\w*c", flags):
            return script
        case [_, "-E", "cmake_link_script", path, *_]:
            return files.text(os.path.join(invocation.folder, path))
    return None
