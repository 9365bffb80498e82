"""The command line of a link, through nvcc, nvlink, a host compiler or ld."""

import os
import re
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cudalint.formats.launchers import programs_run
from cudalint.formats.link_options import COMPILER, LINKER, NVCC, NVLINK, Dialect
from cudalint.formats.link_programs import Kind, kind_of
from cudalint.formats.response_files import ResponseFiles, words_of
from cudalint.formats.shell import Invocation, NotShellError, line_of
from cudalint.support.errors import UsageError

_DIALECTS = {"nvcc": NVCC, "nvcc_wrapper": NVCC, "nvlink": NVLINK, "compiler": COMPILER, "linker": LINKER}
_IGNORING = ("", "ignore-all", "ignore-in-object-files")
_DEEPEST_NESTING = 50
_SOURCE = re.compile(r"\.(cu|c|cc|cpp|cxx|C|s|S|f|f90|F90)$")
_NOT_EXPANDED = re.compile(r"`.*`|\$\(.*\)|\$\{?\w+\}?")
_NOT_LINKING = (
    *("-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", "-dc", "-dw"),
    *("-ptx", "-cuda", "-optix-ir", "-ltoir", "--version", "-V"),
)


class LinkInput(NamedTuple):
    name: str
    is_library: bool
    """Whether `name` came after -l, and is still to be searched for."""
    static: bool = False
    whole_archive: bool = False
    group: int = 0
    """The archives of one group, counted from 1, are searched until nothing new is needed."""
    host_only: bool = False
    """Whether it is hidden from nvlink behind -Xlinker or -Xcompiler."""
    as_needed: bool | None = None
    """Whether a shared library is dropped unless an earlier input needs it; None for the default."""
    lazy: int = 0
    """The objects between one --start-lib and its --end-lib, counted from 1, are taken like an archive's."""


@dataclass
class LinkCommand:
    program: str
    is_nvcc: bool
    inputs: list[LinkInput] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    library_paths: list[str] = field(default_factory=list)
    required_symbols: list[str] = field(default_factory=list)
    device_link: bool = False
    host_link: bool = True
    shared: bool = False
    partial: bool = False
    """-r or -lib: a later link resolves what this one leaves open."""
    targets: list[str] | None = None
    """Such as sm_90a, compute_75 and lto_80; None for nvcc's default."""
    link_time_optimisation: bool = False
    cudart: str = "none"
    cudadevrt: bool = False
    allow_undefined: bool | None = None
    """None where the linker's default holds: yes in a shared library, no in an executable."""
    linker: str = "bfd"
    sanitized: bool = False
    folder: str = ""
    """Where it runs. Every path here already starts with this."""
    environment: Mapping[str, str] = field(default_factory=dict)
    output: str = ""
    rpaths: list[str] = field(default_factory=list)
    rpath_links: list[str] = field(default_factory=list)
    allow_undefined_in_libraries: bool | None = None
    allow_multiple_definitions: bool = False
    gc_sections: bool = False
    defined_symbols: list[str] = field(default_factory=list)
    """Those that --defsym, --wrap and --ignore-unresolved-symbol answer for."""
    limits_exports: bool = False
    """Whether a version script or --exclude-libs may hide symbols, or -Bsymbolic bind them."""
    nvlink_options: dict[str, list[str]] = field(default_factory=dict)
    """The values of those that have no field here, by their names without dashes."""
    makes_archive: bool = False
    has_sysroot: bool = False
    """Or any other option that moves the places where the linker searches by default."""
    host_compiler: str = ""
    """The one that nvcc runs."""

    @property
    def order_matters(self) -> bool:
        """nvcc puts all inputs in one group, and the newer linkers go back to an archive by themselves."""
        return not self.is_nvcc and self.linker in ("bfd", "gold")


class _NotALinkError(UsageError):
    """A compiler is run for something else."""


def links_in_line(line: str, folder: str = "") -> list[LinkCommand]:
    """The links of a shell line, as a build tool prints it or keeps it, that starts in `folder`.

    Any other text has none. A link that cannot be understood raises UsageError.
    """
    try:
        return _links(line, folder)[0]
    except NotShellError:
        return []


def parse_all(words: Sequence[str]) -> list[LinkCommand]:
    """The links of a command that must have one. `words` may also be one whole line."""
    is_line = len(words) == 1 and not os.path.exists(words[0])
    links, reason = _links(words[0] if is_line else line_of(words), "")
    if not links:
        raise UsageError(reason or "the link command must begin with its program, such as nvcc, g++, clang++ or ld")
    return links


def parse(words: Sequence[str]) -> LinkCommand:
    """The first link of a command."""
    return parse_all(words)[0]


def _links(line: str, folder: str) -> tuple[list[LinkCommand], str]:
    """With the reason why the last compiler that does not link was passed over."""
    links, reason, files = [], "", ResponseFiles()
    for invocation in programs_run(line, folder, os.environ, files):
        if kind := kind_of(invocation):
            try:
                links.append(_Parser(invocation, kind, files).read())
            except _NotALinkError as error:
                reason = str(error)
    return links, reason


class _Parser:
    def __init__(self, invocation: Invocation, kind: Kind, files: ResponseFiles) -> None:
        program, *self._words = invocation.words
        self._kind, self._files = kind, files
        is_nvcc = kind in ("nvcc", "nvcc_wrapper")
        self._command = command = LinkCommand(program, is_nvcc or kind == "nvlink")
        command.folder, command.environment = invocation.folder, invocation.environment
        command.device_link, command.host_link = command.is_nvcc, kind != "nvlink"
        command.linker = _linker_named(program) if kind == "linker" else "bfd"
        if kind == "nvcc_wrapper":  # Kokkos's script runs the nvcc on PATH.
            command.program = "nvcc"
        elif os.sep in program:
            command.program = self._path(program)
        if is_nvcc:
            command.cudart, command.cudadevrt = "static", True
            command.host_compiler = command.environment.get("NVCC_CCBIN", "g++")
            self._words = [*self._flags_in("NVCC_PREPEND_FLAGS"), *self._words, *self._flags_in("NVCC_APPEND_FLAGS")]
        self._state = LinkInput("", False)
        self._saved_states: list[LinkInput] = []
        self._awaits_value = ""
        """A linker option whose value comes in a later -Wl or -Xlinker."""
        self._for_compiler: list[str] = []
        self._for_linker: list[str] = []
        self._unknown: list[str] = []
        self._forwards_unknown = kind == "nvcc_wrapper"
        self._all_static = self._wants_device_code = False
        self._groups = self._depth = 0
        self._arch: list[str] = []
        self._codes: list[str] = []
        self._generated: list[str] = []

    def _flags_in(self, variable: str) -> list[str]:
        return words_of(self._command.environment.get(variable, ""), variable)

    def read(self) -> LinkCommand:
        command = self._command
        self._read_words(self._words, _DIALECTS[self._kind])
        if command.is_nvcc:
            self._arrange_as_nvcc()
        if self._wants_device_code and command.host_link:
            raise _NotALinkError("-cubin and -fatbin make this command compile, not link")
        if not command.inputs and not command.sources:
            raise _NotALinkError(f"{command.program} is given nothing to link")
        if self._unknown and not self._forwards_unknown:
            raise UsageError(
                f"nvcc has no option {self._unknown[0]} that cudalint knows; "
                "one for the host compiler goes behind -Xcompiler, and one for the linker behind -Xlinker"
            )
        if not command.host_link and not command.device_link:
            raise UsageError("nvcc refuses -dlink together with -nodlink or -cudart none")
        if self._all_static:
            command.inputs = [given._replace(static=True) for given in command.inputs]
        targets = self._generated + (self._codes or self._arch)
        # nvcc_wrapper has a default of its own, which differs between releases.
        command.targets = targets or (["unknown"] if self._kind == "nvcc_wrapper" else None)
        command.link_time_optimisation |= any(target.startswith("lto_") for target in targets)
        return command

    def _arrange_as_nvcc(self) -> None:
        """nvcc sorts its host link: -Xcompiler, what it forwards, files, -Xlinker, and last each -l.

        So `-Xlinker --whole-archive` before a file does not reach it.
        """
        own, self._command.inputs = self._command.inputs, []
        self._pass_on([*self._for_compiler, *self._unknown], COMPILER)
        self._command.inputs += [self._state._replace(name=given.name) for given in own if not given.is_library]
        self._pass_on(self._for_linker, LINKER)
        libraries = (given.name for given in own if given.is_library)
        self._command.inputs += [self._state._replace(name=name, is_library=True) for name in libraries]

    def _read_words(self, given: Iterable[str], dialect: Dialect) -> None:
        self._depth += 1
        if self._depth > _DEEPEST_NESTING:
            raise UsageError("the link command's options nest too deeply; does a response file include itself?")
        words = deque(given)
        while words:
            word = words.popleft()
            if word.startswith("@"):
                words.extendleft(reversed(self._files.words(self._path(word[1:]))))
            elif self._awaits_value and (dialect is LINKER or not word.startswith("-")):
                option, self._awaits_value = self._awaits_value, ""
                self._linker_option(option, word)
            elif word.startswith("-Wl,") and dialect is not NVCC:
                self._pass_on(word.split(",")[1:], LINKER)
            elif word.startswith("-"):
                self._read_option(word, words, dialect)
            elif _NOT_EXPANDED.fullmatch(word):
                raise UsageError(f"{word}: only the build's own shell knows what this stands for; give its value")
            elif _SOURCE.search(word):
                self._command.sources.append(self._path(word))
            elif word:
                self._command.inputs.append(self._state._replace(name=self._path(word)))
        self._depth -= 1

    def _read_option(self, word: str, following: deque[str], dialect: Dialect) -> None:
        name, equals, value = word.partition("=")
        option = dialect.spellings.get(name, name)
        if name not in dialect.spellings and word[:2] in dialect.joined:
            option, value = word[:2], word[2:]
        elif name not in dialect.spellings and dialect is NVCC:
            self._unknown.append(word)
            return
        elif option in dialect.with_value and not equals:
            if not following and dialect is LINKER:
                self._awaits_value = option
                return
            value = following.popleft() if following else ""
        if option == "-optf":
            paths = map(self._path, value.split(","))
            following.extendleft(reversed([word for path in paths for word in self._files.words(path)]))
        elif dialect is NVCC:
            self._nvcc_option(option, value)
        elif dialect is NVLINK:
            self._nvlink_option(option, value)
        elif dialect is LINKER:
            self._linker_option(option, value)
        else:
            self._compiler_option(option, value)

    def _path(self, word: str) -> str:
        return os.path.join(self._command.folder, word)

    def _pass_on(self, words: list[str], dialect: Dialect) -> None:
        """Words for the host compiler or linker, which nvlink does not see."""
        was_host_only = self._state.host_only
        self._state = self._state._replace(host_only=self._command.is_nvcc)
        self._read_words(words, dialect)
        self._state = self._state._replace(host_only=was_host_only)

    def _nvcc_option(self, option: str, value: str) -> None:
        command = self._command
        match option:
            case "-gencode":
                self._generated += re.findall(r"(?:sm|compute|lto)_\d+[af]?", value.partition("code=")[2])
            case "-code":
                self._codes += _pieces(value.strip("[]\"'"))
            case "-dlink":
                command.host_link = False
            case "-nodlink":
                command.device_link = False
            case "-lib":
                command.device_link, command.partial, command.makes_archive = False, True, True
            case "-G":
                self._nvlink_option("-g", value)
            case "-ccbin":
                command.host_compiler = self._path(value) if os.sep in value else value
            case "-cubin" | "-fatbin":
                self._wants_device_code = True
            case "-cudart":
                command.cudart = value
                if value == "none":  # nvcc takes this for -nodlink too.
                    command.device_link = command.cudadevrt = False
            case "-cudadevrt":
                command.cudadevrt = value != "none"
            case "-Xnvlink":
                self._read_words(_pieces(value), NVLINK)
            case "-Xlinker":
                self._for_linker += _pieces(value)
            case "-Xcompiler":
                self._for_compiler += _pieces(value)
            case "-forward-unknown-opts" | "-forward-unknown-to-host-compiler" | "-forward-unknown-to-host-linker":
                self._forwards_unknown = True
            case "-arch" | "-dlto" | "-lto" | "-l" | "-L" | "-o" | "-r":
                self._nvlink_option(option, value)
            case _ if option == "-shared" or option in _NOT_LINKING:
                self._compiler_option(option, value)

    def _nvlink_option(self, option: str, value: str) -> None:
        match option:
            case "-l" | "-L":
                for piece in value.split(","):
                    self._linker_option(option, piece)
            case "-o" | "-r":
                self._linker_option(option, value)
            case "-arch":
                self._arch = [value]
            case "-dlto" | "-lto":
                self._command.link_time_optimisation = True
            case _:
                self._command.nvlink_options.setdefault(option.lstrip("-"), []).extend(value.split(","))

    def _compiler_option(self, option: str, value: str) -> None:
        match option:
            case "-Xlinker":
                self._pass_on([value], LINKER)
            case "-l" | "-L" | "-o" | "-u" | "-z" | "-r" | "-shared":
                self._linker_option(option, value)
            case "-static" | "-static-pie":
                self._all_static = True
            case "-fuse-ld" | "--ld-path":
                self._command.linker = _linker_named(value)
            case "-sysroot" | "-specs" | "-B":
                self._command.has_sysroot = True
            case "-fsanitize":
                self._command.sanitized = True
            case _ if option in _NOT_LINKING and not self._state.host_only:
                raise _NotALinkError(f"{option} makes this command compile, not link")

    def _linker_option(self, option: str, value: str) -> None:
        command = self._command
        match option:
            case "-l":
                command.inputs.append(self._state._replace(name=value, is_library=True))
            case "-L":
                command.library_paths.append(self._path(value))
            case "-o":
                command.output = self._path(value)
            case "-rpath" | "-R":
                command.rpaths += value.split(":")
            case "-sysroot":
                command.has_sysroot = True
            case "-rpath-link":
                command.rpath_links += map(self._path, value.split(":"))
            case "-u" | "-require-defined":
                command.required_symbols.append(value)
            case "-defsym" | "-wrap" | "-ignore-unresolved-symbol":
                command.defined_symbols.append(value.partition("=")[0])
            case "-shared":
                command.shared = True
            case "-r":
                command.partial = True
            case "-no-undefined":
                command.allow_undefined = False
            case "-z" if value in ("defs", "undefs"):
                command.allow_undefined = value == "undefs"
            case "-unresolved-symbols" if value == "ignore-in-shared-libs":
                command.allow_undefined_in_libraries = True
            case "-unresolved-symbols" | "-warn-unresolved-symbols" | "-noinhibit-exec" if value in _IGNORING:
                command.allow_undefined = True
                if value != "ignore-in-object-files":
                    command.allow_undefined_in_libraries = True
            case "-allow-shlib-undefined" | "-no-allow-shlib-undefined":
                command.allow_undefined_in_libraries = not option.startswith("-no-")
            case "-allow-multiple-definition" | "-z" if value in ("", "muldefs"):
                command.allow_multiple_definitions = True
            case "-gc-sections" | "-no-gc-sections":
                command.gc_sections = not option.startswith("-no-")
            case "-version-script" | "-exclude-libs" | "-Bsymbolic" | "-Bsymbolic-functions" | "-dynamic-list":
                command.limits_exports = True
            case _:
                self._positional_option(option)

    def _positional_option(self, option: str) -> None:
        """One that holds for the inputs after it."""
        state, is_on = self._state, not option.startswith("-no-")
        match option:
            case "-push-state":
                self._saved_states.append(state)
            case "-pop-state" if self._saved_states:
                self._state = self._saved_states.pop()._replace(group=state.group, lazy=state.lazy)
            case "-as-needed" | "-no-as-needed":
                self._state = state._replace(as_needed=is_on)
            case "-Bstatic" | "-Bdynamic":
                self._state = state._replace(static=option == "-Bstatic")
            case "-whole-archive" | "-no-whole-archive":
                self._state = state._replace(whole_archive=is_on)
            case "-start-group" | "-end-group":
                self._groups += 1
                self._state = state._replace(group=self._groups if option == "-start-group" else 0)
            case "-start-lib" | "-end-lib":
                self._groups += 1
                self._state = state._replace(lazy=self._groups if option == "-start-lib" else 0)


def _linker_named(program: str) -> str:
    return next((linker for linker in ("lld", "mold", "gold") if linker in os.path.basename(program)), "bfd")


def _pieces(value: str) -> list[str]:
    """nvcc splits what it passes on at the commas that are not quoted, and the shell that it starts at spaces."""
    pieces = re.findall(r"""(?:\\.|"[^"]*+"|[^,])++""", value)
    return [word for piece in pieces for word in re.sub(r"""\\(.)|["']""", r"\1", piece).split()]
