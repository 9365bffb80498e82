"""PTX modules: the portable text that the driver compiles when no cubin fits."""

import re
from functools import cached_property
from itertools import islice
from math import prod
from typing import NamedTuple

from cudalint.formats.device_code import (
    Certainty,
    Dimensions,
    Habits,
    IdleBody,
    Resources,
    Toolkit,
    Variable,
    idle_body,
)
from cudalint.formats.scanning import occurrences
from cudalint.formats.source import Source, text
from cudalint.support import limits
from cudalint.support.graphs import has_cycle, reachable

_NAME = rb"[A-Za-z_$%][\w$]*+"
_HEADER = re.compile(rb"^\.version\s+(\d{1,3})\.(\d{1,3})\s.{0,400}?\.target\s+sm_(\d{1,4})([af]?)", re.M | re.S)
# Compilers start each module-level declaration on a new line, and indent all that is inside a function.
_DECLARATION = re.compile(
    rb"\n(?=\.)(?:\.(visible|weak|extern|common)[ \t]++)?"
    rb"(?:\.(entry|func)\s++(?:\.attribute ?\([^\n]{0,200}?\)\)\s*+)?(?:\([^()]{0,400}+\)\s*+)?"
    rb"|\.(global|const)[ \t]++(?:\.attribute\([^()]{0,80}+\)[ \t]*+)?(?:\.align[ \t]++\d++[ \t]++)?"
    rb"(?:\.v\d[ \t]++)?\.[a-z]++(\d{0,3})\w*+[ \t]++)(" + _NAME + rb")(?:\[(\d{0,18})\])?"
)
# Apart, so that each starts with a plain byte, which makes a search ten times as fast.
_COMMENT = re.compile(rb"//[^\n]*+")
_IDLE_DIRECTIVE = re.compile(rb"\n[ \t]*+\.(?:loc|file|reg|pragma)\b[^\n]*+")
# Labels and private names are numbered through the whole module.
_NUMBERED = re.compile(
    rb"(\$L__BB|\$L__tmp|\$L__func_\w{3,5}|BB|__local_depot|\$str|__unnamed_|callseq |prototype_)[$\d]*+"
)
_LONGEST_IDLE_KERNEL = 16 * 1024
_MEMORY_ACCESS = re.compile(
    rb"\s(?:(?:ld|st)(?!\.(?:param|local)\b)|ldu|atom|red|cp|tex|tld4|su(?:ld|st|red)|mbarrier|multimem|tcgen05"
    rb"|wmma|(?:ld|st)matrix|tensormap|discard)\."
)
_WORD, _WORD_BYTE = re.compile(_NAME), re.compile(rb"[\w$%]")
_FEW_NAMES = 64
# An alignment, a type's bits, what a pointer says of its target, and a name.
_TYPED_NAME = rb"(?:\.align\s++(\d{1,4})\s++)?\.[a-z]++(\d{1,3})\w*+(?:\s++[.\d][.\w]*+){0,6}+\s++(%b)" % _NAME
_PARAMETER = re.compile(rb"\.param\s++%b(?:\[(\d{1,9})\])?" % _TYPED_NAME)
_SHARED_VARIABLE = re.compile(rb"\.shared\s++%b(?:\[(\d{1,9})\])?\s*+;" % _TYPED_NAME)
_DYNAMIC_SHARED = re.compile(rb"\.extern\s++\.shared\s++%b\[\]" % _TYPED_NAME)
_SHARED_ACCESS = re.compile(rb"\n[ \t]*+(?:ld|st|atom|red)[.\w]{0,40}?\.shared")
_BRANCH = re.compile(rb"\b(?:bra|ret|exit)\b")
_GRID_WORKSPACE = re.compile(rb"%envreg[12]\b")


class Header(NamedTuple):
    version: tuple[int, int]
    arch: int
    suffix: str


class _Declaration(NamedTuple):
    linkage: bytes
    kind: bytes
    size: int
    start: int
    end: int


def read_header(source: Source) -> Header:
    match = _HEADER.search(source.peek(0, 1 << 16)) or _HEADER.search(source.peek(0, 16 * limits.MIB))
    if not match:
        raise source.error("PTX without a .version and a .target")
    return Header((int(match[1]), int(match[2])), int(match[3]), text(match[4]))


class Ptx:
    def __init__(self, source: Source, toolkit: Toolkit | None) -> None:
        self._source = source
        self._text = source.whole("a PTX image")
        self.toolkit = toolkit
        self._last_read = "", b""

    def require_complete(self) -> None:
        code = _without_noise(self._text).rstrip(b"\0 \t\r\n")
        if code.count(b"{") != code.count(b"}") or (self._declarations and not code.endswith((b"}", b";"))):
            raise self._source.error("truncated: the PTX ends inside a definition")

    @property
    def debug(self) -> bool:
        return re.search(rb"\.target [^\n]{0,80}\bdebug\b", self._text[: 1 << 16]) is not None

    @cached_property
    def _declarations(self) -> dict[str, _Declaration]:
        matches = list(islice(_DECLARATION.finditer(self._text), limits.DEVICE_ENTRIES + 1))
        if len(matches) > limits.DEVICE_ENTRIES:
            raise self._source.error(f"PTX with more declarations than the limit of {limits.DEVICE_ENTRIES}")
        ends = [match.start() for match in matches[1:]] + [len(self._text)]
        # A definition follows its prototype, and so replaces it.
        return {
            text(match[5]): _Declaration(
                match[1] or b"", match[2] or match[3], int(match[4] or 0) // 8 * int(match[6] or 1), match.end(), end
            )
            for match, end in zip(matches, ends, strict=False)
        }

    def _definitions(self, *kinds: bytes) -> dict[str, _Declaration]:
        return {
            name: found
            for name, found in self._declarations.items()
            if found.kind in kinds and found.linkage != b"extern"
        }

    def _code(self, name: str) -> bytes:
        """A function's body, or a variable's initial value. Most questions about one come in a row."""
        if name != self._last_read[0]:
            self._last_read = name, self._read_code(name)
        return self._last_read[1]

    def _read_code(self, name: str) -> bytes:
        found = self._declarations[name]
        code = self._text[found.start : found.end]
        if found.kind in (b"entry", b"func"):
            # Packed PTX is not indented, so only the last brace is sure to be the function's. Debug sections follow.
            return _without_noise(code.partition(b".section")[0].partition(b"{")[2].rpartition(b"}")[0])
        return code.partition(b";")[0].partition(b"=")[2]

    @cached_property
    def kernels(self) -> set[str]:
        return set(self._definitions(b"entry"))

    def kernel_names(self) -> frozenset[str]:
        return frozenset(self.kernels)

    @property
    def kernel_sizes(self) -> dict[str, int]:
        """The bytes of text of each."""
        return {name: found.end - found.start for name, found in self._definitions(b"entry").items()}

    @cached_property
    def variables(self) -> dict[str, Variable]:
        return {
            name: Variable(found.size, bool(self._code(name).strip(b"0{}, ")))
            for name, found in self._definitions(b"global", b"const").items()
        }

    @cached_property
    def defined(self) -> set[str]:
        return {name for name, found in self._declarations.items() if found.linkage not in (b"", b"extern")}

    @cached_property
    def undefined(self) -> dict[str, bool]:
        needed = {name: found for name, found in self._declarations.items() if found.linkage == b"extern"}
        return {name: found.kind in (b"entry", b"func") for name, found in needed.items()}

    def call_graph(self) -> dict[str, set[str]]:
        return {name: self._references(name) for name in self._declarations if name not in self.undefined}

    def _references(self, name: str) -> set[str]:
        if name not in self._declarations:
            return set()
        return {text(word) for word in set(_WORD.findall(self._code(name)))} & self._declarations.keys()

    @property
    def idle_kernels(self) -> dict[str, IdleBody]:
        found = {}
        for kernel in self.kernels:
            declaration = self._declarations[kernel]
            if declaration.end - declaration.start > _LONGEST_IDLE_KERNEL or _MEMORY_ACCESS.search(
                code := self._code(kernel)
            ):
                continue
            functions = {name for name in self._references(kernel) if self._declarations[name].kind == b"func"}
            if functions <= {"vprintf", "__assertfail"} and (functions or b"call" not in code):
                parameters = self._text[declaration.start : declaration.end].partition(b"{")[0]
                ignores = b".param" in parameters and not _used_parameters(code, kernel)
                found[kernel] = idle_body(functions, b"trap;" in code, ignores)
        return found

    def resources(self, kernel: str) -> Resources:
        declaration = self._declarations[kernel]
        head = self._text[declaration.start : declaration.end].partition(b"{")[0]
        sizes, end = [], 0
        for alignment, bits, _, count in _PARAMETER.findall(head):
            sizes.append(int(bits) // 8 * int(count or 1))
            end += -end % max(1, int(alignment or int(bits) // 8)) + sizes[-1]
        bounds, rank = _directive(head, b"maxntid"), _directive(head, b"maxclusterrank")
        return Resources(
            parameters=tuple(sizes),
            parameter_bytes=end,
            max_threads=prod(bounds) if bounds else None,
            required_block=_directive(head, b"reqntid"),
            cluster=None if b".blocksareclusters" in head else _directive(head, b"reqnctapercluster"),
            max_cluster=rank[0] if rank else None,
            shared=_static_shared(self._code(kernel)),
        )

    def habits(self, kernel: str) -> Habits:
        calls = reachable([kernel], self._functions_named_by)
        own, everything = self._code(kernel), b"".join(map(self._code, calls))
        dynamic: Certainty = ""
        syncs: Certainty = ""
        if _named_among(everything, self._dynamic_shared):
            dynamic = "" if _static_shared(everything) else _certainty(own, _SHARED_ACCESS)
        if b"trap;" in everything and _GRID_WORKSPACE.search(everything):
            syncs = _certainty(own, _GRID_WORKSPACE)
        return Habits(dynamic, syncs, len(calls) > 1 and has_cycle(calls))

    def _functions_named_by(self, name: str) -> list[str]:
        code = self._code(name)
        return [text(other) for other in _named_among(code, self._functions)] if b"call" in code else []

    @cached_property
    def _functions(self) -> set[bytes]:
        return {name.encode() for name in self._definitions(b"func")}

    @cached_property
    def _dynamic_shared(self) -> set[bytes]:
        return {match[3] for match in _DYNAMIC_SHARED.finditer(self._text)}

    def portable_body(self, kernel: str) -> bytes:
        return b" ".join(_NUMBERED.sub(rb"\1", self._code(kernel)).split())

    @cached_property
    def _used(self) -> set[str]:
        return {name for function in self._definitions(b"entry", b"func") for name in self._references(function)}

    def uses(self, variable: str) -> bool:
        return variable in self._used


def _without_noise(code: bytes) -> bytes:
    return _IDLE_DIRECTIVE.sub(b"\n", _COMMENT.sub(b"", b"\n" + code))[1:]


def _named_among(code: bytes, names: set[bytes]) -> set[bytes]:
    """Searching for a few names is much quicker than cutting the code into words."""
    if len(names) > _FEW_NAMES:
        return names.intersection(_WORD.findall(code))
    return {name for name in names if any(_is_word(code, at, name) for at in occurrences(code, name))}


def _is_word(code: bytes, at: int, name: bytes) -> bool:
    word = _WORD.match(code, at)
    return bool(word and word[0] == name) and not (at and _WORD_BYTE.match(code, at - 1))


def _directive(head: bytes, name: bytes) -> Dimensions | None:
    found = re.search(rb"\.%b\s++(\d{1,9})(?:,\s*+(\d{1,9}))?(?:,\s*+(\d{1,9}))?" % name, head)
    return (int(found[1]), int(found[2] or 1), int(found[3] or 1)) if found else None


def _static_shared(code: bytes) -> int:
    """The compiler declares a variable that only one kernel uses inside that kernel."""
    return sum(int(bits) // 8 * int(count or 1) for _, bits, _, count in _SHARED_VARIABLE.findall(code))


def _certainty(code: bytes, action: re.Pattern[bytes]) -> Certainty:
    found = action.search(code)
    return "always" if found and not _BRANCH.search(code, 0, found.start()) else "perhaps"


def _used_parameters(code: bytes, kernel: str) -> bool:
    """The compiler leaves in the load of a parameter that is not used."""
    # ld.param.u32 %r1, [k_param_0]; ld.param.v2.u32 {%r1, %r2}, [k_param_0+8]
    destinations = re.findall(rb"(%\w+|\{[%\w, ]+\}),\s*\[?" + re.escape(kernel.encode()) + rb"_param_", code)
    loaded = re.findall(rb"%\w+", b" ".join(destinations))
    return any(len(re.findall(re.escape(register) + rb"\b", code)) > 1 for register in loaded)
