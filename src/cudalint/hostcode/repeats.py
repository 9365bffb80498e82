"""Reads a long run of calls without tracking each: a constructor registers thousands of kernels in the same way.

    lea rdx, [rip + name]; lea rsi, [rip + stub]; mov rcx, rdx; ...; call __cudaRegisterFunction

The code from one call to the next is tracked once. Where the same bytes come again, with only the addresses in them
changed, they decode to the same instructions, and so pass those addresses in the same arguments. For x86-64 only.
"""

import struct
from collections.abc import Callable
from typing import Any, NamedTuple

from cudalint.hostcode import x86_64_references
from cudalint.hostcode.code import HostCode
from cudalint.hostcode.evaluation import Evaluator
from cudalint.hostcode.instructions import ADDRESS
from cudalint.hostcode.state import FAR, NO_COMPARISON, State
from cudalint.hostcode.values import STACK, UNKNOWN, Partial, Relative, Value

_LONGEST_STRETCH = 256
_KEY_BYTES = 2
_UNTOUCHED = Partial(0, 0, 1 << 9)


class _Field(NamedTuple):
    """Where in a stretch an address comes from: `parts[position] + end + is_distance * address of the stretch`."""

    position: int
    end: int
    """Of the instruction from which a distance counts."""
    is_distance: bool


class _Stretch(NamedTuple):
    """The instructions up to and including a call."""

    split: Callable[[bytes, int], tuple[Any, ...]]
    """Splits it into its fixed bytes and its fields, in turn."""
    size: int
    fixed: tuple[bytes, ...]
    passed: tuple[_Field, _Field, _Field] | None
    """The callee, and the two arguments or the GOT entries that hold them. None if it does not pass both."""
    is_last: bool
    followers: list[_Stretch]
    """Those that have been seen to come next."""


class RepeatedCalls:
    def __init__(self, code: HostCode, arguments: tuple[int, int]) -> None:
        self._code = code
        self._registers = [code.processor.arguments[number] for number in arguments]
        self._stretches: dict[bytes, list[_Stretch]] = {}
        self._first: list[_Stretch] = []

    def read(self, function: int) -> list[tuple[int, int, int]] | None:
        """The callee and the two wanted arguments of each call that passes addresses in both.

        None if the function branches, or an argument depends on more than its own stretch.
        """
        code = self._code.bytes_of(function)
        calls = []
        start, size = 0, len(code)
        followers = self._first
        while start < size:
            for stretch in followers:
                if start + stretch.size <= size and (parts := stretch.split(code, start))[::2] == stretch.fixed:
                    break
            else:
                if (new := self._stretch_at(code[start : start + _LONGEST_STRETCH], function + start)) is None:
                    return None
                followers.insert(0, new)
                continue
            _, length, _, passed, is_last, followers = stretch
            if passed:
                (callee, callee_end, _), (one, one_end, one_moves), (other, other_end, other_moves) = passed
                here = function + start
                first, second = parts[one] + one_end + one_moves * here, parts[other] + other_end + other_moves * here
                calls.append((parts[callee] + callee_end + here, first, second))
            if is_last:
                break
            start += length
        return calls

    def _stretch_at(self, code: bytes, address: int) -> _Stretch | None:
        known = self._stretches.setdefault(code[:_KEY_BYTES], [])
        for stretch in known:
            if stretch.size <= len(code) and stretch.split(code, 0)[::2] == stretch.fixed:
                return stretch
        learnt = self._learn(code, address)
        known += [learnt] if learnt else []
        return learnt

    def _learn(self, code: bytes, address: int) -> _Stretch | None:
        processor, space = self._code.processor, self._code.space
        registers: list[Value] = [UNKNOWN] * processor.register_count
        registers[processor.stack_pointer] = Relative(STACK)
        for register in self._registers:
            registers[register] = _UNTOUCHED
        evaluator = Evaluator(space, State(registers, {}, NO_COMPARISON, FAR), None)
        for site, last in processor.decode(code, address).items():
            evaluator.execute(site, last)
            # `pop rcx` only drops an argument of the call before.
            written = [step.destination for step in last.steps]
            if (
                written[:1] == [processor.stack_pointer]
                and isinstance(written[-1], int)
                and written[-1] in self._registers
            ):
                registers[written[-1]] = _UNTOUCHED
            if last.flow != "next":
                break
        code = code[: site + last.size - address]
        leaves = last.flow in ("return", "stop") or (last.flow == "jump" and last.size >= 5)
        if not leaves and last.flow != "call":
            return None
        layout, done = "<", 0
        sources: dict[Value, _Field] = {}
        callee = None
        for number, found in enumerate(self._references(code, address)):
            at, kind, target = found
            offset, end = x86_64_references.field_offset(code[at - address :], found)
            layout, done = f"{layout}{at - address + offset - done}si", at - address + offset + 4
            field = _Field(2 * number + 1, end and at - address + end, end > 0)
            if at == site:
                callee = field
            elif kind == ADDRESS or space.is_got(target):
                sources[target if kind == ADDRESS else space.initial_pointer(target)] = field
        split = struct.Struct(f"{layout}{len(code) - done}s")
        one, other = (registers[register] for register in self._registers)
        if any(
            value not in sources and not isinstance(value, int) and value is not _UNTOUCHED for value in (one, other)
        ):
            return None
        if callee is None and one in sources and other in sources:
            return None  # call r14: an earlier stretch chose the callee.
        passed = (callee, sources[one], sources[other]) if callee and one in sources and other in sources else None
        return _Stretch(split.unpack_from, split.size, split.unpack(code)[::2], passed, leaves, [])

    def _references(self, code: bytes, address: int) -> list[tuple[int, int, int]]:
        found = x86_64_references.references(code, address, self._code.space.fixed)
        return [reference for reference in found if self._code.space.section_at(reference[2])]
