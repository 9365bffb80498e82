"""A function that is decoded, but translated only where someone looks. Most of a function has no part in a launch."""

import re
from bisect import bisect_right
from collections.abc import Container, Iterable, Iterator
from functools import cached_property
from itertools import compress, count, repeat
from operator import attrgetter

import iced_x86 as iced
from iced_x86 import FlowControl, Mnemonic, Register

from cudalint.hostcode.instructions import Instruction
from cudalint.hostcode.values import signed
from cudalint.hostcode.x86_64 import RAX, RBP, RSP, XMM0, register_number, translated

_FRAME_SET_UP = b"\x48\x89\xe5"  # mov rbp, rsp
_PROLOGUE_BYTES = 64
# lea register, [rsp + distance]; lea register, [rbp + distance]. A distance has one byte or four.
_FRAME_ADDRESS = re.compile(
    rb"(?s)\x8d(?:[\x44-\x7c\x84-\xbc]\x24((?<=[\x44-\x7c].).|....)"
    rb"|[\x45\x4d\x55\x5d\x65\x6d\x75\x7d\x85\x8d\x95\x9d\xa5\xad\xb5\xbd]((?<=[\x45-\x7d]).|....))"
)
_LARGEST_HOLDER = 32
"""A grid, a block and the shared bytes."""
_MOST_TRIES = 24
_ADDRESS = attrgetter("ip")
_FALLS = (FlowControl.NEXT, FlowControl.CALL, FlowControl.INDIRECT_CALL, FlowControl.CONDITIONAL_BRANCH)
_PLAIN_NAMES = (
    "MOV MOVZX MOVSX MOVSXD LEA ADD SUB AND OR XOR SHL SHR SAR NEG NOT SETE SETNE CMOVE CMOVNE CMOVG CMOVL CMOVLE "
    "MOVUPS MOVAPS MOVDQA MOVDQU MOVQ MOVD MOVSS MOVHPS PXOR PUNPCKLQDQ PUNPCKLDQ CMP TEST"
)
_PLAIN = {getattr(Mnemonic, name) for name in _PLAIN_NAMES.split()}
"""Common instructions that go on to the next, and change nothing but their first operand and the flags."""
_NUMBERS = {register: register_number(register) for register in vars(Register).values() if type(register) is int}

type Slot = tuple[int, int]
"""Four bytes of the frame: the stack or frame pointer, and a distance from it."""


class Listing:
    """Instructions are known by their numbers."""

    def __init__(self, code: bytes, start: int) -> None:
        self.code = code
        self.start = start
        self._decoded = list(iced.Decoder(64, code, ip=start))
        self.targets: list[int] = list(map(attrgetter("near_branch_target"), self._decoded))
        """Where each direct call or jump leads; 0 for any other."""
        self._first_jumps = dict(
            compress(zip(reversed(self.targets), count(len(self.targets) - 1, -1)), reversed(self.targets))
        )
        """The first instruction that jumps to each address."""
        self.takes_shortest = True
        """Whether a way back passes over all that it can, or else through it."""
        self.has_frame_pointer = _FRAME_SET_UP in code[:_PROLOGUE_BYTES]
        self.frames = (RSP, RBP) if self.has_frame_pointer else (RSP,)
        self._dead_ends: list[int] = []
        self._reachable: dict[int, set[int]] = {}
        self.seen: list[list[int]] = []
        """The runs of instructions that any way has passed, each from its first to its last."""

    def __getitem__(self, number: int) -> Instruction:
        decoded = self._decoded[number]
        offset = decoded.ip - self.start
        return translated(decoded, self.code[offset : offset + len(decoded)])

    def address(self, number: int) -> int:
        return self._decoded[number].ip

    def offsets_of(self, numbers: range) -> tuple[int, int]:
        """Where these instructions start and end in the function."""
        return self._decoded[numbers[0]].ip - self.start, self._decoded[numbers[-1]].next_ip - self.start

    def number_at(self, address: int) -> int:
        return bisect_right(self._decoded, address, key=_ADDRESS) - 1

    def flow(self, number: int) -> int:
        return self._decoded[number].flow_control

    def first_register(self, number: int) -> int | None:
        return _NUMBERS[self._decoded[number].op0_register]

    def is_load(self, number: int) -> bool:
        """Of one that names an address: whether it may read what lies there."""
        return not self.flow(number) and self._decoded[number].mnemonic != Mnemonic.LEA

    def is_label(self, number: int) -> bool:
        return self._decoded[number].ip in self._first_jumps

    def named(self, number: int) -> int:
        """Where it calls or jumps to, or the address in an operand [rip + distance]. Else 0."""
        decoded = self._decoded[number]
        return self.targets[number] or (decoded.ip_rel_memory_address if decoded.is_ip_rel_memory_operand else 0)

    def takes_address_of(self, base: int, displacement: int) -> bool:
        """Of a place in the frame, or of a small structure that holds it."""
        starts = range(displacement - _LARGEST_HOLDER, displacement + 1, 4)
        return not self._addressed.isdisjoint(zip(repeat(base), starts))

    @cached_property
    def _addressed(self) -> set[tuple[int, int]]:
        found = set(_FRAME_ADDRESS.findall(self.code))
        return {
            (RSP if from_rsp else RBP, int.from_bytes(from_rsp or from_rbp, "little", signed=True))
            for from_rsp, from_rbp in found
        } | {(RSP, 0)}

    def fields(self, numbers: Iterable[int]) -> dict[int, tuple[int, int]]:
        """For those of these instructions that name an address outside: the offsets of the distance and of the end."""
        inside, found = range(self.start, self.start + len(self.code)), {}
        for number in numbers:
            decoded = self._decoded[number]
            if target := self.targets[number]:
                if target not in inside and len(decoded) > 4:
                    end = decoded.next_ip - self.start
                    found[number] = end - 4, end
            elif decoded.is_ip_rel_memory_operand:
                end = decoded.next_ip - self.start
                distance = (decoded.memory_displacement - self.start - end) & 0xFFFFFFFF
                found[number] = self.code.find(distance.to_bytes(4, "little"), end - len(decoded) + 2, end), end
        return found

    def way_back(self, number: int, registers: Container[int], slots: Container[Slot]) -> Iterator[tuple[int, int]]:
        """The instructions before one, along one path from the function's start, each with the one after it.

        Those that plainly change none of these registers and slots are left out. The last is -1 if it gets lost. Later
        ways then avoid the turn that led there.
        """
        decoded, labels, taken = self._decoded, self._first_jumps, dict.fromkeys(self._dead_ends)
        self.seen.append(run := [number, number])
        while number:
            following, before = number, decoded[number - 1]
            is_plain = before.mnemonic in _PLAIN
            if before.next_ip in labels:
                number = next((one for one in self._ways_into(number, is_plain) if one not in taken), -1)
                taken[number] = None
            else:
                number = number - 1 if is_plain or before.flow_control in _FALLS else self._switch_before(number)
            if number < 0:
                self._dead_ends += [turn for turn in taken if turn >= 0 and turn not in self._dead_ends][-1:]
                yield number, following
                return
            if number != following - 1:
                self.seen.append(run := [number, number])
            run[0] = number
            if number != following - 1 or not is_plain:
                yield number, following
            elif register := _NUMBERS[before.op0_register]:
                if register in registers or register == RSP or (register >= XMM0 and register + 1 in registers):
                    yield number, following
            elif slots and (base := _NUMBERS[before.memory_base]) in (RSP, RBP):
                first = signed(before.memory_displacement, 8) & ~3
                if (
                    (base, first) in slots
                    or (base, first + 4) in slots
                    or (base, first + 8) in slots
                    or (base, first + 12) in slots
                ):
                    yield number, following

    def tries(self) -> Iterator[None]:
        """Once, and again while ways back get lost in new places."""
        for _ in range(_MOST_TRIES):
            known = len(self._dead_ends)
            yield
            if len(self._dead_ends) == known:
                return

    def way_to(self, end: int) -> list[int] | None:
        """All the instructions of one path from the function's start."""
        for _ in self.tries():
            known = len(self.seen)
            if all(number >= 0 for number, _ in self.way_back(end, (), ())):
                return [number for first, last in reversed(self.seen[known:]) for number in range(first, last + 1)]
        return None

    def _ways_into(self, number: int, after_plain: bool) -> Iterator[int]:
        """Before a label, a call may be one that never returns, and an idle instruction may be padding."""
        address, flow = self.address(number), self.flow(number - 1)
        source = self._first_jumps[address]
        falls_first = (after_plain or flow == FlowControl.CONDITIONAL_BRANCH) and not (
            self.takes_shortest and source < number
        )
        if falls_first:
            yield number - 1
        yield source
        for _ in range(self.targets.count(address) - 1):
            yield (source := self.targets.index(address, source + 1))
        if not falls_first and flow in _FALLS:
            yield number - 1

    def _switch_before(self, number: int) -> int:
        """What no jump names is a case of a switch, or an exception handler."""
        return next((one for one in range(number) if self.flow(one) == FlowControl.INDIRECT_BRANCH), -1)

    def if_zero(self, call: int) -> int:
        """The instruction that comes next if a call returns 0: `call f; test eax, eax; je next`."""
        branch = next((at for at in range(call + 1, len(self.targets)) if self.flow(at)), call)
        self.seen.append([call, branch])
        is_tested = any(self.first_register(at) == RAX for at in range(call + 1, branch))
        condition = self[branch].condition if is_tested and self.flow(branch) == FlowControl.CONDITIONAL_BRANCH else ""
        is_inside = 0 <= self.targets[branch] - self.start < len(self.code)
        if condition == "==" and is_inside:
            return self.number_at(self.targets[branch])
        return branch + 1 if condition == "!=" else call + 1

    def way_on(self, first: int, ends: Container[int]) -> Iterator[int]:
        """The calls and the instructions that name an address, nearest first, on all ways up to a call of `ends`."""
        decoded, targets, inside = self._decoded, self.targets, range(self.start, self.start + len(self.code))
        pending, passed = [first], set[int]()
        for start in pending:
            self.seen.append(run := [start, start - 1])
            for at in range(start, len(decoded)):
                one = decoded[at]
                if not (flow := one.flow_control) and not one.is_ip_rel_memory_operand:
                    continue
                if at in passed or self.named(at) in ends:
                    break
                passed.add(at)
                run[1] = at
                if targets[at] in inside:
                    pending.append(self.number_at(targets[at]))
                else:
                    yield at
                if flow not in _FALLS:
                    break

    def reachable_from(self, number: int) -> set[int]:
        """Of the calls and the instructions that name an address."""
        if number not in self._reachable:
            self._reachable[number] = set(self.way_on(number + 1, ()))
        return self._reachable[number]
