"""The records in a cubin's `.nv.info` sections, in which ptxas says what each kernel needs."""

import re
import struct
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from cudalint.formats.device_code import Dimensions, Resources
from cudalint.formats.elf import words

MAX_THREADS, PARAMETER_BANK, EXTERNALS, REQUIRED_THREADS, STACK_SIZE = 0x05, 0x0A, 0x0F, 0x10, 0x12
PARAMETER, PARAMETER_BYTES, REGISTER_LIMIT, REGISTERS = 0x17, 0x19, 0x1B, 0x2F
CLUSTER, MAX_CLUSTER, USES_RESERVED_SHARED, LARGE_PARAMETER, BLOCKS_ARE_CLUSTERS = 0x3D, 0x3F, 0x41, 0x45, 0x5B
UNBOUNDED_STACK = 0xFFFFFFFF

_RECORD = struct.Struct("<BBH")
_DIMENSIONS = struct.Struct("<III")
_WITH_DATA = 4
_PAIR_HEAD = 8 << 16 | _WITH_DATA
_PARAMETER_RECORD = struct.Struct("<xB6xHHI")
_DECLARED = re.compile(
    rb"(?s)\x04([\x17\x45]\x0c\0\0\0\0\0.{8}(?:\x04[\x17\x45]\x0c\0.{12})*+|[\x05\x10\x3d]\x0c\0..\0\0..\0\0..\0\0)"
)
"""All the parameters of a kernel, which lie together; or its launch bounds, required block or cluster."""
_REGISTER_COUNT, _STACK = (re.compile(rb"(?s)\x04%b\x08\0...\0(....)" % code) for code in (rb"\x2f", rb"\x12"))
PARAMETER_BANK_RECORD, REGISTERS_RECORD = b"\x04\x0a\x08\0", b"\x04\x2f\x08\0"

type Parameter = tuple[int, int, int]
"""Its number, offset and size."""


def records(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Each attribute and its value. A record holds two bytes itself, or says how many follow."""
    offset, end = 0, len(data) - _RECORD.size
    while offset <= end:
        form, attribute, length = _RECORD.unpack_from(data, offset)
        offset += _RECORD.size
        if form == _WITH_DATA:
            yield attribute, data[offset : offset + length]
            offset += length
        else:
            yield attribute, data[offset - 2 : offset]


def by_function(data: bytes) -> dict[tuple[int, int], int]:
    """The values in the section for the whole cubin, by attribute and by the number of a function's symbol."""
    fields = words("I", data)
    heads = fields[::3]
    # Nearly always, every record is of this one shape.
    if len(data) == 12 * len(heads) and all(head & 0xFFFF00FF == _PAIR_HEAD for head in set(heads)):
        return dict(zip(zip(data[1::12], fields[1::3], strict=True), fields[2::3], strict=True))
    pairs = ((attribute, value) for attribute, value in records(data) if len(value) == 8)
    return {(attribute, _number(value[:4])): _number(value[4:]) for attribute, value in pairs}


def declared_resources(data: bytes) -> Resources:
    """What one kernel's own section says: that which follows from its declaration."""
    told = dict(records(data))
    bounds = _dimensions(told.get(MAX_THREADS))
    return Resources(
        parameters=parameter_sizes(data),
        parameter_bytes=_number(told.get(PARAMETER_BYTES, b"")),
        max_threads=bounds[0] * bounds[1] * bounds[2] if bounds else None,
        required_block=_dimensions(told.get(REQUIRED_THREADS)),
        cluster=None if BLOCKS_ARE_CLUSTERS in told else _dimensions(told.get(CLUSTER)),
        max_cluster=_number(told.get(MAX_CLUSTER, b"")) or None,
    )


class Digest(NamedTuple):
    """What all the kernels of a cubin say, without which of them says it."""

    parameters: Counter[tuple[Parameter, ...]]
    declarations: Counter[bytes]
    """Launch bounds, required blocks and clusters."""
    registers: int
    stack: int


def digest(of_cubin: bytes, of_kernels: bytes) -> Digest:
    """By a search of bytes that hold the records and more. A stray match can only make two cubins look different."""
    registers, stacks = (set(words("I", b"".join(pattern.findall(of_cubin)))) for pattern in (_REGISTER_COUNT, _STACK))
    parameters, declarations = Counter[tuple[Parameter, ...]](), Counter[bytes]()
    for found, count in Counter(_DECLARED.findall(of_kernels)).items():
        if found[0] in (PARAMETER, LARGE_PARAMETER):
            parameters[_parameters_in(found)] += count
        else:
            declarations[found] += count
    return Digest(parameters, declarations, max(registers, default=0), max(stacks - {UNBOUNDED_STACK}, default=0))


def parameter_sizes(data: bytes) -> tuple[int, ...]:
    """From one kernel's own section."""
    runs = (run for run in _DECLARED.findall(data) if run[0] in (PARAMETER, LARGE_PARAMETER))
    return tuple(size for _, _, size in sorted(one for run in runs for one in _parameters_in(run)))


@lru_cache(maxsize=4096)
def _parameters_in(run: bytes) -> tuple[Parameter, ...]:
    """The bits below a size say where the driver puts the parameter, which differs between GPUs."""
    return tuple(
        (number, offset, last & 0xFFFF if attribute == LARGE_PARAMETER else last >> 18)
        for attribute, number, offset, last in _PARAMETER_RECORD.iter_unpack(b"\4" + run)
    )


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")


def _dimensions(data: bytes | None) -> Dimensions | None:
    return _DIMENSIONS.unpack(data) if data and len(data) == _DIMENSIONS.size else None
