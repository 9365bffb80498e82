"""The programs that a shell line would run, each with its words, folder and variables. Nothing is run."""

import glob
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from cudalint.support.errors import UsageError

# What Ninja, libtool, `nvcc -v`, `sh -x` and a prompt put before a command.
_PRINTED_PREFIX = re.compile(r"\A\s*(?:\[\d+/\d+\]|libtool: \w+:|#\$|\++|\$)\s")
_OPERATOR = re.compile(r"&&|\|\||[;|&()]|[\d&]?(?:>>?|<)(?:&\d|[\w./-]*)|\[\d+/\d+\]")
_OWN_SHELL = ("subshell", "pipeline")
_NOT_RUN = ("function_definition", "comment", "test_command", "file_redirect", "heredoc_redirect")
_VARIABLE = r"\$(?:\w+|\{\w+\})"
_OUTPUT = r"`[^`]*+`|\$\((?:[^()]++|\([^()]*+\))*+\)"
_PART = rf"""\\.|'[^']*+'|"(?:[^"\\]++|\\.)*+"|{_OUTPUT}|{_VARIABLE}|[^\s'"\\`$]++|\$"""
_WORD = re.compile(f"(?:{_PART})++", re.DOTALL | re.ASCII)
_PARTS = re.compile(_PART, re.DOTALL | re.ASCII)
_IN_DOUBLE_QUOTES = re.compile(rf'\\([$`"\\])|{_VARIABLE}', re.ASCII)
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL | re.ASCII)


class Invocation(NamedTuple):
    words: Sequence[str]
    """A variable that is not set, and a command whose output is wanted, stay as they were written."""
    folder: str
    environment: Mapping[str, str]


class NotShellError(UsageError):
    """The text is not a shell command."""


@dataclass
class _Shell:
    folder: str
    variables: Mapping[str, str]


def line_of(words: Sequence[str]) -> str:
    """The line that was split into these words, where operators such as && are words of their own."""
    return " ".join(word if _OPERATOR.fullmatch(word) else shlex.quote(word) for word in words)


def invocations(line: str, folder: str, environment: Mapping[str, str]) -> Iterator[Invocation]:
    if "\0" in line:
        raise NotShellError("the command holds NUL bytes")
    text = os.fsencode(re.sub(r"\\\r?\n", "", _PRINTED_PREFIX.sub("", line)))
    root = Parser(Language(tree_sitter_bash.language())).parse(text).root_node
    if root.has_error:
        raise NotShellError("the command is not valid in a shell; is a quotation or a parenthesis not closed?")
    # Each node is paired with its shell, and with the words that follow a redirection of its last command.
    waiting = [(root, _Shell(folder, environment), b"")]
    while waiting:
        node, shell, more = waiting.pop()
        if node.type in ("command", "declaration_command", "variable_assignment"):
            yield from _run(_words(_without_redirections(node, text) + more, shell), shell)
        elif node.type == "redirected_statement":
            body = node.child_by_field_name("body")
            waiting += [(body, shell, _after_redirections(node, text) + more)] if body else []
        elif node.type not in _NOT_RUN:
            inner = replace(shell) if node.type in _OWN_SHELL else shell
            for child in reversed(node.named_children):
                waiting.append((child, inner, more))
                more = b""


def _without_redirections(command: Node, text: bytes) -> bytes:
    """The grammar finds where a command ends, but splits some words that a shell does not, so its text is taken."""
    start = max((node.end_byte for node in command.children_by_field_name("redirect")), default=command.start_byte)
    return text[start : command.end_byte]


def _after_redirections(statement: Node, text: bytes) -> bytes:
    """The grammar takes the words after `> log` for further destinations."""
    redirections = statement.children_by_field_name("redirect")
    extra = [node for redirection in redirections for node in redirection.children_by_field_name("destination")[1:]]
    return b"".join(b" " + text[node.start_byte : node.end_byte] for node in extra)


def _run(words: list[str], shell: _Shell) -> Iterator[Invocation]:
    assignments = [ASSIGNMENT.fullmatch(word) for word in (words[1:] if words[:1] == ["export"] else words)]
    if all(assignments):
        shell.variables = {**shell.variables, **{found[1]: found[2] for found in assignments if found}}
    elif words[0] in ("cd", "pushd") and len(words) > 1:
        shell.folder = os.path.join(shell.folder, words[-1])
    else:
        yield Invocation(words, shell.folder, shell.variables)


def _words(text: bytes, shell: _Shell) -> list[str]:
    return [word for written in _WORD.findall(os.fsdecode(text)) for word in _expanded(written, shell)]


def _expanded(written: str, shell: _Shell) -> list[str]:
    def value_of(variable: str) -> str:
        return shell.variables.get(variable.strip("${}"), variable)

    if re.fullmatch(_VARIABLE, written):
        return value_of(written).split()
    word = pattern = ""
    for part in _PARTS.findall(re.sub(r"\A~(?=/)", "${HOME}", written)):
        if part[0] == "'":
            plain = part[1:-1]
        elif part[0] == '"':
            plain = _IN_DOUBLE_QUOTES.sub(lambda found: found[1] or value_of(found[0]), part[1:-1])
        else:
            plain = value_of(part) if part[0] == "$" else part.removeprefix("\\")
        word += plain
        pattern += plain if part[0] not in "'\"\\`$" else glob.escape(plain)
    if word.startswith("-") or pattern == glob.escape(word):
        return [word]
    return sorted(glob.glob(pattern, root_dir=shell.folder or None)) or [word]
