"""x86-64 instructions as the tracker's steps. iced-x86 does the decoding."""

from functools import cache
from typing import Any

import iced_x86 as iced
from iced_x86 import FlowControl, Mnemonic, OpAccess, OpKind, Register

from cudalint.hostcode import values, x86_64_references
from cudalint.hostcode.instructions import (
    HERE,
    TEMPORARY,
    ZERO,
    Condition,
    Constant,
    Flow,
    Instruction,
    Memory,
    Operand,
    Processor,
    Step,
)
from cudalint.hostcode.values import Operation, forget, move

RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15, XMM0 = range(1, 18)
_VECTORS = 16
_ONES = Constant(values.MASKS[8])
_MOST_REMEMBERED = 200_000


def _named(names: str) -> list[int]:
    return [getattr(Mnemonic, name) for name in names.split()]


_BINARY: dict[int, Operation] = {
    Mnemonic.ADD: values.add,
    Mnemonic.SUB: values.subtract,
    Mnemonic.AND: values.bit_and,
    Mnemonic.OR: values.bit_or,
    Mnemonic.XOR: values.bit_xor,
    Mnemonic.SHL: values.shift_left,
    Mnemonic.SHR: values.shift_right,
    Mnemonic.SAR: values.shift_right_signed,
    Mnemonic.IMUL: values.multiply,
}
_UNARY: dict[int, tuple[Operation, Constant]] = {
    Mnemonic.INC: (values.add, Constant(1)),
    Mnemonic.DEC: (values.add, _ONES),
    Mnemonic.NOT: (values.bit_xor, _ONES),
    Mnemonic.NEG: (values.multiply, _ONES),
}
_WHOLE_VECTOR_MOVES = _named("MOVUPS MOVAPS MOVDQA MOVDQU MOVUPD MOVAPD VMOVUPS VMOVAPS VMOVDQA VMOVDQU")
_LOW_VECTOR_MOVES = _named("MOVQ MOVD VMOVQ VMOVD MOVSD MOVSS")
_VECTOR_XORS = _named("PXOR XORPS XORPD VPXOR VXORPS")
_INTO_UPPER_HALF = _named("PUNPCKLQDQ MOVLHPS MOVHPS")
_CONDITIONS: dict[int, Condition] = {
    iced.ConditionCode.E: "==",
    iced.ConditionCode.NE: "!=",
    iced.ConditionCode.L: "<",
    iced.ConditionCode.LE: "<=",
    iced.ConditionCode.G: ">",
    iced.ConditionCode.GE: ">=",
    iced.ConditionCode.S: "<",
    iced.ConditionCode.NS: ">=",
    iced.ConditionCode.B: "below",
    iced.ConditionCode.BE: "below-or-equal",
    iced.ConditionCode.A: "above",
    iced.ConditionCode.AE: "above-or-equal",
}
_FLOWS: dict[int, Flow] = {
    FlowControl.CALL: "call",
    FlowControl.INDIRECT_CALL: "call",
    FlowControl.UNCONDITIONAL_BRANCH: "jump",
    FlowControl.INDIRECT_BRANCH: "jump",
    FlowControl.CONDITIONAL_BRANCH: "branch",
    FlowControl.RETURN: "return",
    FlowControl.INTERRUPT: "stop",
    FlowControl.EXCEPTION: "stop",
}
_WRITES = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
_HIGH_BYTES = (Register.AH, Register.CH, Register.DH, Register.BH)

_translated: dict[bytes, Instruction] = {}


def decode(code: bytes, address: int) -> dict[int, Instruction]:
    code = x86_64_references.without_signature(code)
    instructions = {}
    start = 0
    for decoded in iced.Decoder(64, code, ip=address):
        end = start + len(decoded)
        instructions[address + start] = translated(decoded, code[start:end])
        start = end
    return instructions


def translated(decoded: iced.Instruction, raw: bytes) -> Instruction:
    if (known := _translated.get(raw)) is None:
        if len(_translated) > _MOST_REMEMBERED:
            _translated.clear()
        known = _translated[raw] = _translate(decoded)
    return known


class _UnmodelledError(Exception):
    """An operand that the tracker has no place for."""


def _translate(decoded: iced.Instruction) -> Instruction:
    condition = _CONDITIONS.get(decoded.condition_code, "other")
    flow = _FLOWS.get(decoded.flow_control, "next")
    if flow in ("return", "stop"):
        return Instruction(len(decoded), (), flow)
    if decoded.op0_kind == OpKind.NEAR_BRANCH64:
        distance = values.signed((decoded.near_branch_target - decoded.ip) & _ONES.value, 8)
        return Instruction(len(decoded), (), flow, distance, ZERO, condition)
    try:
        operands = [_operand(decoded, number) for number in range(decoded.op_count)]
        if flow != "next" and operands:
            return Instruction(len(decoded), (), flow, None, operands[0])
        steps = _integer_steps(decoded, operands) or _vector_steps(decoded, operands)
    except _UnmodelledError:
        steps = None
    return Instruction(len(decoded), tuple(steps or _forgetting(decoded)), condition=condition)


@cache
def register_number(register: Any) -> int | None:
    full = iced.RegisterExt.full_register(register)
    if Register.RAX <= full <= Register.R15:
        return RAX + full - Register.RAX
    return XMM0 + 2 * (full - Register.ZMM0) if Register.ZMM0 <= full < Register.ZMM0 + _VECTORS else None


def _operand(decoded: iced.Instruction, number: int) -> Operand:
    kind = decoded.op_kind(number)
    if kind == OpKind.REGISTER:
        register = decoded.op_register(number)
        if register not in _HIGH_BYTES and (ours := register_number(register)):
            return ours
    elif kind == OpKind.MEMORY and decoded.segment_prefix not in (Register.FS, Register.GS):
        return _memory(decoded)
    elif OpKind.IMMEDIATE8 <= kind <= OpKind.IMMEDIATE32TO64:
        return Constant(decoded.immediate(number))
    raise _UnmodelledError


def _memory(decoded: iced.Instruction) -> Memory:
    if decoded.is_ip_rel_memory_operand:
        return Memory(HERE, values.signed((decoded.ip_rel_memory_address - decoded.ip) & _ONES.value, 8))
    base, index = register_number(decoded.memory_base), register_number(decoded.memory_index)
    return Memory(base, values.signed(decoded.memory_displacement, 8), index, decoded.memory_index_scale)


def _size(decoded: iced.Instruction, number: int) -> int:
    if decoded.op_kind(number) == OpKind.REGISTER:
        return iced.RegisterExt.size(decoded.op_register(number))
    return iced.MemorySizeExt.size(decoded.memory_size)


def _integer_steps(decoded: iced.Instruction, operands: list[Operand]) -> list[Step] | None:
    mnemonic = decoded.mnemonic
    if mnemonic == Mnemonic.LEAVE:
        return [Step(move, RSP, RBP), *_pop(RBP)]
    if mnemonic == Mnemonic.CDQE:
        return [Step(values.sign_extend, RAX, RAX, size=4)]
    if not operands:
        return None
    first, last = operands[0], operands[-1]
    if mnemonic == Mnemonic.PUSH:
        return [Step(move, Memory(RSP, -8), first), Step(values.subtract, RSP, RSP, Constant(8))]
    if mnemonic == Mnemonic.POP:
        return _pop(first)
    size = _size(decoded, 0)
    if size not in values.MASKS:
        return None
    if mnemonic == Mnemonic.CMP:
        return [Step("compare", ZERO, first, last, size)]
    if mnemonic == Mnemonic.TEST:
        return [Step(values.bit_and, TEMPORARY, first, last, size), Step("compare", ZERO, TEMPORARY, ZERO, size)]
    if mnemonic in (Mnemonic.DIV, Mnemonic.IDIV) and size >= 4:
        # Compilers always clear or sign-extend the upper half of the dividend first.
        quotient = Step(values.divide if mnemonic == Mnemonic.DIV else values.divide_signed, RAX, RAX, first, size)
        return [Step(forget, TEMPORARY, RAX, first, size), quotient, Step(move, RDX, TEMPORARY)]
    steps = _assignment(decoded, operands, size)
    if steps and size < 4 and isinstance(first, int):  # The rest of the register stays as it was.
        steps[-1:] = [steps[-1]._replace(destination=TEMPORARY), Step(values.insert, first, first, TEMPORARY, size)]
    return steps and [*steps, *_flags(decoded, first if isinstance(first, int) else ZERO)]


def _pop(destination: Operand) -> list[Step]:
    return [Step(values.add, RSP, RSP, Constant(8)), Step(move, destination, Memory(RSP, -8))]


def _assignment(decoded: iced.Instruction, operands: list[Operand], size: int) -> list[Step] | None:
    """For an instruction whose result goes to its first operand."""
    mnemonic, first, last = decoded.mnemonic, operands[0], operands[-1]
    if mnemonic == Mnemonic.MOV:
        return [Step(move, first, last, size=size)]
    if mnemonic == Mnemonic.LEA:  # lea rsi, [rip + name]
        return [Step("address", first, last, size=size)]
    if mnemonic == Mnemonic.MOVZX:
        return [Step(move, first, last, size=_size(decoded, 1))]
    if mnemonic in (Mnemonic.MOVSX, Mnemonic.MOVSXD):
        return [
            Step(values.sign_extend, TEMPORARY, last, size=_size(decoded, 1)),
            Step(move, first, TEMPORARY, size=size),
        ]
    if mnemonic in (Mnemonic.XOR, Mnemonic.SUB) and first == last and isinstance(last, int):  # xor edi, edi
        return [Step(move, first, ZERO, size=size)]
    if mnemonic == Mnemonic.BTS and isinstance(last, Constant):  # bts rdi, 32 sets a dim3's y to 1.
        return [Step(values.bit_or, first, first, Constant(1 << last.value % 64), size)]
    if mnemonic in _BINARY and len(operands) > 1:
        return [Step(_BINARY[mnemonic], first, operands[-2], last, size)]
    if mnemonic in _UNARY:
        return [Step(_UNARY[mnemonic][0], first, first, _UNARY[mnemonic][1], size)]
    if decoded.condition_code and len(operands) < 3:  # sete al; cmove rdi, rax
        return [Step("select", first, *((Constant(1), ZERO) if len(operands) == 1 else (last, first)), size)]
    return None


def _flags(decoded: iced.Instruction, result: Operand) -> list[Step]:
    if not decoded.rflags_modified:
        return []
    return [Step(forget, TEMPORARY, result), Step("compare", ZERO, TEMPORARY)]


def _vector_steps(decoded: iced.Instruction, operands: list[Operand]) -> list[Step] | None:
    """Compilers copy and fill small structures, such as a dim3, through vector registers."""
    if len(operands) < 2 or decoded.op_mask or _size(decoded, 0) > 16 or isinstance(operands[-1], Constant):
        return None
    mnemonic, first, last = decoded.mnemonic, operands[0], operands[-1]
    if mnemonic in _WHOLE_VECTOR_MOVES:
        return [Step(move, first, last), Step(move, _upper(first), _upper(last))]
    if mnemonic in _VECTOR_XORS and operands[-2] == last:
        return [Step(move, first, ZERO), Step(move, _upper(first), ZERO)]
    if mnemonic in _INTO_UPPER_HALF and isinstance(first, int):
        return [Step(move, _upper(first), last)]
    if mnemonic == Mnemonic.PUNPCKLDQ:
        return [Step(forget, _upper(first), first, last), Step(values.pack, first, first, last)]
    merges = mnemonic in (Mnemonic.MOVSD, Mnemonic.MOVSS) and isinstance(first, int) and isinstance(last, int)
    if mnemonic in _LOW_VECTOR_MOVES and not merges:
        cleared = [Step(move, _upper(first), ZERO)] if isinstance(first, int) and first >= XMM0 else []
        return [Step(move, first, last, size=iced.MemorySizeExt.size(decoded.memory_size)), *cleared]
    return None


def _upper(operand: Operand) -> Operand:
    if isinstance(operand, Memory):
        return operand._replace(displacement=operand.displacement + 8)
    return operand + 1 if isinstance(operand, int) else operand


def _forgetting(decoded: iced.Instruction) -> list[Step]:
    """Any other instruction makes unknown all that it writes, and passes on the taint of all that it reads."""
    info = iced.InstructionInfoFactory().info(decoded)
    used = [(register, use.access) for use in info.used_registers() if (register := register_number(use.register))]
    steps = [Step(forget, TEMPORARY, ZERO)]
    steps += [Step(forget, TEMPORARY, TEMPORARY, register) for register, access in used if access != OpAccess.WRITE]
    for place in info.used_memory():
        if place.access not in _WRITES or place.segment in (Register.FS, Register.GS):
            continue
        size = iced.MemorySizeExt.size(decoded.memory_size)
        if decoded.is_string_instruction:  # rep stosq
            steps.append(Step("overwrite", ZERO, RDI, RCX if decoded.has_rep_prefix else Constant(1), size))
        else:
            steps += [
                Step("address", TEMPORARY, _memory(decoded)),
                Step("overwrite", ZERO, TEMPORARY, Constant(1), size),
            ]
            steps.append(Step(forget, TEMPORARY, ZERO))
    for register, access in used:
        if access in _WRITES and register != RSP:
            halves = (register, register + 1) if register >= XMM0 else (register,)
            steps += [Step(forget, half, TEMPORARY) for half in halves]
    if decoded.stack_pointer_increment:
        steps.append(Step(values.add, RSP, RSP, Constant(decoded.stack_pointer_increment & _ONES.value)))
    steps += _flags(decoded, TEMPORARY)
    return steps if any(step.destination != TEMPORARY for step in steps) else []


PROCESSOR = Processor(
    register_count=XMM0 + 2 * _VECTORS,
    stack_pointer=RSP,
    arguments=(RDI, RSI, RDX, RCX, R8, R9),
    result=RAX,
    preserved=(RBX, RSP, RBP, R12, R13, R14, R15),
    return_address_bytes=8,
    decode=decode,
    candidates=x86_64_references.candidates,
    plt_entries=x86_64_references.plt_entries,
    references=x86_64_references.references,
)
