"""What identifies a finding from one build to the next.

Folders, version numbers, auditwheel's hashes and nvcc's per-build ids all change while the fault stays.
"""

import re
from typing import NamedTuple

from stringzilla import sha256  # It is loaded anyway, and hashlib would bring OpenSSL.

from cudalint.results.findings import Finding, Severity
from cudalint.support.patterns import path_parts, split_member

_FILE_NAME_CHANGES = (
    (r"-.*\.whl$", ".whl"),
    (r"-v?\d.*?(\.conda|\.tar(\.\w+)?|\.tgz|\.zip|\.dist-info)$", r"\1"),
    (r"\.(cpython-|pypy\d|cp\d+t?-|abi3)[^.]*(?=\.(so|pyd)$)", ""),
    (r"\.so(\.\d\w*)+$", ".so"),
    (r"([-.][0-9a-f]{8}|-[0-9a-f]{32})+(?=(\.\d+)*\.(so|dll)$)", ""),
    (r"(?<=[A-Za-z0-9])(-v?\d+(\.\d+)+|(?<=[A-Za-z])(\.\d+)+(?=\.so$))(?=(\.[a-z]+)?$)", ""),
)

# nvcc's id of a translation unit: a hash of its path, its file name, then a hash, a symbol or a process id.
_UNIT_ID = r"_[0-9a-f]{8}_(?P<name_length>\d{1,3})_"


class BaselineEntry(NamedTuple):
    """A finding without what changes from build to build."""

    rule: str
    files: tuple[str, ...]
    subjects: tuple[str, ...]
    symbols: tuple[str, ...]
    severity: Severity


def identity(finding: Finding) -> BaselineEntry:
    files = [stable_file_name(location.path) for location in finding.locations]
    return BaselineEntry(
        rule=finding.rule,
        files=(*files[:1], *sorted(set(files[1:]))),
        subjects=tuple(sorted({stable_file_name(stable_symbol(subject)) for subject in finding.subjects})),
        symbols=tuple(sorted(set(map(stable_symbol, finding.symbols)))),
        severity=finding.severity,
    )


def fingerprint(entry: BaselineEntry, occurrence: int = 0) -> str:
    """`occurrence` tells apart equal findings in files of one name, such as a debug and a release build."""
    groups = ((entry.rule, str(occurrence)), entry.files, entry.subjects, entry.symbols)
    text = "\0\0".join("\0".join(group) for group in groups)
    digest: bytes = sha256(text.encode(errors="backslashreplace"))
    return digest.hex()[:32]


def stable_file_name(path: str) -> str:
    archive, member = split_member(path)
    if member:
        return f"{stable_file_name(archive)}({stable_file_name(member)})"
    name = path_parts(path.rstrip("/\\"))[-1]
    for pattern, replacement in _FILE_NAME_CHANGES:
        name = re.sub(pattern, replacement, name)
    return name


def stable_symbol(symbol: str) -> str:
    """The symbol with each unit id cut down to the name of its source file."""
    if symbol.startswith(("__cudaRegisterLinkedBinary_", "__fatbinwrap_")):
        if match := re.search(_UNIT_ID, symbol):
            return f"{symbol[: match.start()]}_{_source_name(match)}"
        return re.sub(r"(?<=__nv_)[0-9a-f]+$|_\d+_tmpxft_[0-9a-f]+_[0-9a-f]+_\d+|_[0-9a-f]{8}$", "", symbol)
    if match := re.match(rf"__nv_static_(?P<length>\d{{1,4}})_(?P<id>){_UNIT_ID}", symbol):
        rest = symbol[match.start("id") + int(match["length"]) :]
        symbol = f"__nv_static_{_source_name(match)}{rest}"
    if "_GLOBAL__N__" in symbol or "_INTERNAL_" in symbol:
        symbol = _without_private_namespaces(re.sub(r"^_Z\d+(?=__device_stub__)", "", symbol))
    return symbol


def _without_private_namespaces(symbol: str) -> str:
    parts = []
    done = 0
    for match in re.finditer(rf"(?P<length>\d{{2,3}})(?P<kind>_GLOBAL__N_|_INTERNAL){_UNIT_ID}", symbol):
        # A mangled identifier starts with its length, but the identifier before it may end in a digit.
        shortest = match.end() - match.start("kind") + int(match["name_length"])
        length = match["length"][-2:] if int(match["length"][-2:]) >= shortest else match["length"]
        name = f"{match['kind']}_{_source_name(match)}"
        parts += [symbol[done : match.start("kind") - len(length)], f"{len(name)}{name}"]
        done = match.start("kind") + int(length)
    return "".join(parts) + symbol[done:]


def _source_name(match: re.Match[str]) -> str:
    return match.string[match.end() : match.end() + int(match["name_length"])]
