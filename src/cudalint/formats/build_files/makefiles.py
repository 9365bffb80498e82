"""The Makefiles that CMake writes: a build.make for each target, with its link commands in scripts beside it.

Other Makefiles are programs, and only make can tell what they would run.
"""

import os
import re
from collections.abc import Iterable, Mapping
from functools import partial

from cudalint.formats.build_files.graph import BuildGraph, Step, read_if_there, read_text

_WORD = re.compile(r"(?:[^\s\\]++|\\.)++")
_TARGETS_MAKEFILE = re.compile(r'^\t\$\(MAKE\) (?:\$\(MAKESILENT\) )?-f (?:"(.+?)"|(\S+))', re.MULTILINE)
_ASSIGNMENT = re.compile(r"^(\w+) = ?(.*)", re.MULTILINE)
_RULE = re.compile(r"^([^\s#][^:\n=]*+):(.*)((?:\n\t.*)*+)", re.MULTILINE)
_LINK_SCRIPT = re.compile(r'-E cmake_link_script (?:"(.+?)"|(\S+))')


def _words(text: str) -> list[str]:
    return [re.sub(r"\\(.)", r"\1", word).replace("$$", "$") for word in _WORD.findall(text)]


class CMakeMakefiles(BuildGraph):
    # Objects depend on flags.make, but -rdc=true stands in the rule itself.
    notices_new_flags = False

    def __init__(self, root: str) -> None:
        super().__init__(root)
        listed = _TARGETS_MAKEFILE.findall(read_text(self.path("CMakeFiles/Makefile2")))
        for name in dict.fromkeys(quoted or plain for quoted, plain in listed):
            self._read(self.path(name))

    def _read(self, makefile: str) -> None:
        text = read_text(makefile)
        target_folder = os.path.dirname(makefile)
        folder = os.path.dirname(os.path.dirname(target_folder))
        variables = dict(_ASSIGNMENT.findall(text))
        prerequisites: dict[str, list[str]] = {}
        recipes: dict[str, list[str]] = {}
        for target, needed, recipe in _RULE.findall(text):
            for output in map(self.path, _words(target)):
                prerequisites.setdefault(output, []).extend(map(self.path, _words(needed)))
                if commands := [line for line in recipe.split("\n\t")[1:] if not line.startswith("@")]:
                    recipes[output] = commands
        for output, commands in recipes.items():
            script = next(filter(None, map(_LINK_SCRIPT.search, commands)), None)
            inputs = tuple(prerequisites[output])
            if script:
                command = partial(_script, os.path.join(folder, script[1] or script[2]))
                self.steps[output] = Step(output, inputs, folder, command, True, target_folder)
            else:
                command = partial(_recipe, commands, variables, target_folder)
                self.steps[output] = Step(output, inputs, self.root, command, False, target_folder)
        for output, needed in prerequisites.items():
            # libfoo.so, where the link makes libfoo.so.1 and a symbolic link to it.
            if output not in self.steps and ".so" in output and len(needed) == 1 and needed[0] in self.steps:
                self.steps[output] = self.steps[needed[0]]

    def headers(self, step: Step) -> Iterable[str]:
        rule = read_if_there(f"{step.output}.d") if step.output.endswith(".o") else b""
        names = _words(os.fsdecode(rule).partition(":")[2])
        return filter(os.path.isabs, names)


def _script(path: str) -> str:
    return " && ".join(filter(str.strip, read_text(path).splitlines()))


def _recipe(commands: list[str], variables: Mapping[str, str], target_folder: str) -> str:
    flags = os.fsdecode(read_if_there(os.path.join(target_folder, "flags.make")))
    values = {**variables, **dict(_ASSIGNMENT.findall(flags))}
    lines = (re.sub(r"\$\((\w+)\)", lambda match: values.get(match[1], ""), line) for line in commands)
    return " && ".join(f"({line.replace('$$', '$')})" for line in lines)
