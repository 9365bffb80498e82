"""build.ninja, as CMake, Meson and torch.utils.cpp_extension write it."""

import os
import re
from collections import ChainMap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from glob import glob

from cudalint.formats.build_files import ninja_logs
from cudalint.formats.build_files.graph import BuildGraph, Step, read_if_there, read_text
from cudalint.support import limits
from cudalint.support.errors import FormatError, InputError

_DEEPEST_NESTING = 32
_CONTINUATION = re.compile(r"(\$\$)|\$\n *")
_REFERENCE = re.compile(r"\$(?:([$ :])|\{([\w.-]+)\}|([\w-]+))", re.ASCII)
_PATH_OR_SEPARATOR = re.compile(r"(?:[^$ :|]++|\$.)++|:|\|[|@]?")
_SAFE_FOR_SHELL = re.compile(r"[\w+./-]*", re.ASCII)

type Bindings = dict[str, str]


def _expand(text: str, value_of: Callable[[str], str]) -> str:
    if "$" not in text:
        return text
    room = limits.RESPONSE_BYTES

    def replacement(match: re.Match[str]) -> str:
        nonlocal room
        value = match[1] or value_of(match[2] or match[3])
        room -= len(value)
        if room < 0:
            raise FormatError(f"a variable expands to more than {limits.RESPONSE_BYTES} bytes")
        return value

    return _REFERENCE.sub(replacement, text)


def _for_shell(paths: Iterable[str]) -> list[str]:
    """Exactly as ninja quotes them, since its log holds a hash of the command."""
    return [path if _SAFE_FOR_SHELL.fullmatch(path) else "'" + path.replace("'", r"'\''") + "'" for path in paths]


@dataclass
class _Edge:
    """A `build` statement."""

    manifest: str
    outputs: list[str]
    inputs: list[str]
    """The explicit ones, which $in stands for."""
    own: Bindings
    rule: Bindings
    scope: ChainMap[str, str]

    def value(self, name: str) -> str:
        known = {
            "in": " ".join(_for_shell(self.inputs)),
            "in_newline": "\n".join(_for_shell(self.inputs)),
            "out": " ".join(_for_shell(self.outputs)),
            **self.own,
        }

        def value_of(name: str) -> str:
            if name not in known and name in self.rule:
                known[name] = ""  # Ends a cycle.
                known[name] = _expand(self.rule[name], value_of)
            return known[name] if name in known else self.scope.get(name, "")

        try:
            return value_of(name)
        except (FormatError, RecursionError) as error:
            raise InputError(self.manifest, f"the {name} for {self.outputs[0]} is too long or too deep") from error

    def command(self) -> str:
        """With the contents of its response file, which exists only while the command runs, or after it failed."""
        command, file = self.value("command"), self.value("rspfile")
        if not file:
            return command
        contents = self.value("rspfile_content").replace("\n", " ")
        return re.sub(rf"(?:@|--options-file[ =]|-optf[ =]){re.escape(file)}", lambda _: contents, command)

    def logged_command(self) -> bytes:
        contents = self.value("rspfile_content")
        return os.fsencode(self.value("command") + (f";rspfile={contents}" if contents else ""))


class NinjaBuild(BuildGraph):
    def __init__(self, root: str) -> None:
        super().__init__(root)
        self._edges: dict[str, _Edge] = {}
        self._rules: dict[str, Bindings] = {}
        self._manifests: set[str] = set()
        self._scope: ChainMap[str, str] = ChainMap()
        # CMake's Multi-Config generator writes one more for each configuration.
        for name in ("build.ninja", *sorted(glob("build-*.ninja", root_dir=root))):
            self._read(self.path(name), self._scope, depth=0)

    def _read(self, manifest: str, scope: ChainMap[str, str], depth: int) -> None:
        if manifest in self._manifests:
            return
        if depth > _DEEPEST_NESTING:
            raise InputError(manifest, "is included too deeply")
        self._manifests.add(manifest)
        text = _CONTINUATION.sub(r"\1", read_text(manifest).replace("\r\n", "\n"))
        try:
            for statement in re.split(r"\n(?=[^\s#])", "\n" + text)[1:]:
                self._read_statement(statement, manifest, scope, depth)
        except FormatError as error:
            raise InputError(manifest, str(error)) from error

    def _read_statement(self, statement: str, manifest: str, scope: ChainMap[str, str], depth: int) -> None:
        def in_scope(text: str) -> str:
            return _expand(text, lambda name: scope.get(name, ""))

        head, *body = statement.split("\n")
        keyword, _, rest = head.partition(" ")
        bindings = dict(_binding(line) for line in body if line.strip() and not line.lstrip().startswith("#"))
        if keyword == "build":
            self._add_edge(rest, {name: in_scope(text) for name, text in bindings.items()}, manifest, scope)
        elif keyword == "rule":
            self._rules[rest.strip()] = bindings
        elif keyword in ("include", "subninja"):
            inner = scope if keyword == "include" else scope.new_child()
            self._read(self.path(in_scope(rest.strip())), inner, depth + 1)
        elif keyword not in ("default", "pool"):
            name, text = _binding(head)
            scope[name] = in_scope(text)

    def _add_edge(self, line: str, own: Bindings, manifest: str, scope: ChainMap[str, str]) -> None:
        # Each list of paths has the separators that lead to it for a key: `:` for the explicit inputs, `:|` for
        # the implicit ones.
        paths: dict[str, list[str]] = {"": []}
        key = ""
        for word in _PATH_OR_SEPARATOR.findall(line):
            if word[0] in ":|":
                key = ":" + word if key.startswith(":") else word
                paths[key] = []
            else:
                paths[key].append(_expand(word, lambda name: own.get(name, scope.get(name, ""))))
        if not paths.get(":") or not (paths[""] or paths.get("|")):
            raise FormatError(f"a build statement lacks its output or its rule: {line[:80]}")
        rule = paths[":"].pop(0)
        if rule == "phony":
            return
        if rule not in self._rules:
            raise FormatError(f"the rule '{rule[:80]}' is not defined")
        outputs, inputs = ([os.path.normpath(path) for path in paths[key]] for key in ("", ":"))
        edge = _Edge(manifest, outputs, inputs, own, self._rules[rule], scope)
        made = [self.path(name) for name in (*outputs, *paths.get("|", ()))]
        needed = tuple(self.path(name) for name in (*inputs, *paths.get(":|", ())))
        is_link = "LINKER" in rule or rule.endswith("link")
        step = Step(made[0], needed, self.root, edge.command, is_link, own.get("OBJECT_DIR", "").strip('"'))
        self._edges[step.output] = edge
        self.steps |= dict.fromkeys(made, step)

    def _state_file(self, name: str) -> bytes:
        return read_if_there(self.path(os.path.join(self._scope.get("builddir", ""), name)))

    @cached_property
    def _log(self) -> ninja_logs.BuildLog:
        return ninja_logs.BuildLog(self._state_file(".ninja_log"), self.path)

    @cached_property
    def _dependencies(self) -> ninja_logs.DependencyLog:
        return ninja_logs.DependencyLog(self._state_file(".ninja_deps"), self.path)

    @cached_property
    def _configured(self) -> int:
        return max(self.modified(manifest) or 0 for manifest in self._manifests)

    def last_run(self, step: Step) -> int | None:
        modified, entry = self.modified(step.output), self._log.entries.get(step.output)
        if modified is None or entry is None:
            return modified
        # A command that leaves its output untouched has the later time in the log.
        time = max(modified, entry.time)
        is_same = time > self._configured or self._log.ran(entry, self._edges[step.output].logged_command())
        return time if is_same else None

    def headers(self, step: Step) -> Iterable[str]:
        return self._dependencies.of(step.output) if step.output.endswith(".o") else ()


def _binding(line: str) -> tuple[str, str]:
    name, equals, text = line.partition("=")
    if not equals:
        raise FormatError(f"not a statement of ninja's: {line.strip()[:80]}")
    return name.strip(), text.lstrip(" ")
