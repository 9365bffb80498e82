"""AArch64 instructions as the tracker's steps. Capstone does the decoding."""

import re
from collections.abc import Iterator, Set
from functools import cache, lru_cache
from typing import Any

from cudalint.formats.elf import words
from cudalint.hostcode import values
from cudalint.hostcode.instructions import (
    HERE,
    PAGE,
    TEMPORARY,
    ZERO,
    Condition,
    Constant,
    Instruction,
    Memory,
    Operand,
    Processor,
    Step,
)
from cudalint.hostcode.values import MASKS, Operation, forget, move

X0, SP, _V0 = 1, 32, 33
_VECTORS = 32
_ANYWHERE = 1 << 40
"""The address at which each instruction is decoded, so that the result holds at every other."""

_REGISTER = re.compile(r"([xwbhsdqv])(\d+)(\.\w+(?:\[\d+\])?)?")
_SIZES = {"x": 8, "w": 4, "b": 1, "h": 2, "s": 4, "d": 8, "q": 16, "v": 16}
_PARTS = {"b": 1, "h": 2, "w": 4}
"""The bytes that an instruction takes, by the last letter of its name."""
_TRANSFER = re.compile(r"(ld|st)(?:u?r|(n?p)|ar|lr)(s?)([bhw]?)")
_BINARY: dict[str, Operation] = {
    "add": values.add,
    "sub": values.subtract,
    "and": values.bit_and,
    "orr": values.bit_or,
    "eor": values.bit_xor,
    "lsl": values.shift_left,
    "lsr": values.shift_right,
    "asr": values.shift_right_signed,
    "mul": values.multiply,
    "udiv": values.divide,
    "sdiv": values.divide_signed,
}
_CONDITIONS: dict[str, Condition] = {
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "lo": "below",
    "ls": "below-or-equal",
    "hi": "above",
    "hs": "above-or-equal",
}
_SETS_FLAGS = ("adds", "subs", "ands", "bics", "adcs", "sbcs", "negs", "cmn", "ccmp", "ccmn", "fcmp", "fcmpe", "fccmp")
_UNKNOWN_FLAGS = (Step(forget, TEMPORARY, TEMPORARY), Step("compare", ZERO, TEMPORARY))


def decode(code: bytes, address: int) -> dict[int, Instruction]:
    return dict(zip(range(address, address + len(code), 4), map(_translate, words("I", code)), strict=False))


@cache
def _capstone() -> Any:
    import capstone

    return capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)


@lru_cache(maxsize=200_000)
def _translate(word: int) -> Instruction:
    for _, _, mnemonic, text in _capstone().disasm_lite(word.to_bytes(4, "little"), _ANYWHERE):
        operands = re.findall(r"\[[^]]*\]!?|\{[^}]*\}\S*|[^,\s][^,]*", text)
        try:
            return _control(mnemonic, operands) or _data(mnemonic, operands)
        except ValueError:  # An operand that the tracker has no place for.
            return Instruction(4, tuple(_forgetting(mnemonic, operands)))
    return Instruction(4, flow="stop")


def _operand(text: str) -> Operand:
    if text in ("xzr", "wzr"):
        return ZERO
    if text.startswith("#"):
        return Constant(int(text[1:], 0) & MASKS[8])
    return _register(text)


def _register(text: str) -> int:
    if text in ("sp", "wsp"):
        return SP
    match = _REGISTER.fullmatch(text)
    if match is None or match[3] not in (None, ".16b"):
        raise ValueError(text)
    return X0 + int(match[2]) if match[1] in "xw" else _V0 + 2 * int(match[2])


def _size(text: str) -> int:
    return 8 if text == "sp" else _SIZES.get(text[0], 8)


def _distance(text: str) -> int:
    return int(text.lstrip("#"), 0) - _ANYWHERE


def _control(mnemonic: str, operands: list[str]) -> Instruction | None:
    if mnemonic in ("b", "bl"):
        return Instruction(4, (), "jump" if mnemonic == "b" else "call", _distance(operands[0]))
    if mnemonic.startswith("b."):
        return Instruction(4, (), "branch", _distance(operands[0]), ZERO, _CONDITIONS.get(mnemonic[2:], "other"))
    if mnemonic in ("cbz", "cbnz", "tbz", "tbnz"):
        size = _size(operands[0])
        mask = 1 << int(operands[1][1:], 0) if mnemonic.startswith("t") else MASKS[size]
        steps = Step(values.bit_and, TEMPORARY, _operand(operands[0]), Constant(mask)), Step("compare", ZERO, TEMPORARY)
        return Instruction(4, steps, "branch", _distance(operands[-1]), ZERO, "!=" if "n" in mnemonic else "==")
    if re.fullmatch(r"bl?r(a[ab]z?)?", mnemonic):
        return Instruction(4, (), "call" if mnemonic.startswith("bl") else "jump", None, _operand(operands[0]))
    if mnemonic.startswith("ret"):
        return Instruction(4, flow="return")
    return Instruction(4, flow="stop") if mnemonic in ("brk", "udf", "hlt") else None


def _data(mnemonic: str, operands: list[str]) -> Instruction:
    if transfer := _TRANSFER.fullmatch(mnemonic):
        return Instruction(4, tuple(_transfer(transfer, operands)))
    if mnemonic in ("csel", "cset", "csinc"):
        destination, size = _operand(operands[0]), _size(operands[0])
        taken, other = (Constant(1), ZERO) if mnemonic == "cset" else map(_operand, operands[1:3])
        steps = (
            Step(values.add, TEMPORARY, other, Constant(mnemonic == "csinc")),
            Step("select", destination, taken, TEMPORARY, size),
        )
        return Instruction(4, steps, condition=_CONDITIONS.get(operands[-1], "other"))
    return Instruction(4, tuple(_computation(mnemonic, operands)))


def _computation(mnemonic: str, operands: list[str]) -> list[Step]:
    if not operands:
        return []
    if mnemonic == "movi" and not operands[1].strip("#0"):  # movi v0.2d, #0
        vector = _register(operands[0].partition(".")[0])
        return [Step(move, vector, ZERO), Step(move, vector + 1, ZERO)]
    first, size = _operand(operands[0]), _size(operands[0])
    if mnemonic in ("adr", "adrp"):  # adrp x0, page; add x0, x0, offset
        return [Step("address", first, Memory(PAGE if mnemonic == "adrp" else HERE, _distance(operands[1])))]
    if size == 16 and mnemonic == "mov" and isinstance(first, int):
        return [Step(move, first + half, _register(operands[1]) + half) for half in (0, 1)]
    if size == 16:
        raise ValueError(mnemonic)
    if mnemonic in ("mov", "fmov", "movz"):
        steps, source = _shifted(operands[1:])
        return [*steps, Step(move, first, source, size=size)]
    if mnemonic == "sxtw":
        return [Step(values.sign_extend, first, _operand(operands[1]), size=4)]
    if mnemonic in ("movk", "bfi", "bfxil"):
        return _insertion(mnemonic, operands)
    if mnemonic in ("cmp", "tst"):
        steps, source = _shifted(operands[1:])
        if mnemonic == "cmp":
            return [*steps, Step("compare", ZERO, first, source, size)]
        return [
            *steps,
            Step(values.bit_and, TEMPORARY, first, source, size),
            Step("compare", ZERO, TEMPORARY, ZERO, size),
        ]
    if mnemonic == "subs":
        steps, source = _shifted(operands[2:])
        left = _operand(operands[1])
        return [*steps, Step("compare", ZERO, left, source, size), Step(values.subtract, first, left, source, size)]
    if mnemonic in _BINARY and len(operands) > 2:
        steps, source = _shifted(operands[2:])
        return [*steps, Step(_BINARY[mnemonic], first, _operand(operands[1]), source, size)]
    raise ValueError(mnemonic)


def _shifted(operands: list[str]) -> tuple[list[Step], Operand]:
    """An operand, and what follows it: `#1, lsl #12`, or `w2, sxtw #3`."""
    source = _operand(operands[0])
    if len(operands) == 1:
        return [], source
    name, _, amount = operands[1].partition(" ")
    count, size = _operand(amount or "#0"), _size(operands[0])
    if name[:-1] in ("sxt", "uxt") and name[-1] in _PARTS:
        widened = Step(values.sign_extend if name[0] == "s" else move, TEMPORARY, source, size=_PARTS[name[-1]])
        return [widened, Step(values.shift_left, TEMPORARY, TEMPORARY, count)], TEMPORARY
    if name not in _BINARY:
        raise ValueError(name)
    return [Step(_BINARY[name], TEMPORARY, source, count, size)], TEMPORARY


def _insertion(mnemonic: str, operands: list[str]) -> list[Step]:
    """`movk x0, #1, lsl #32` and `bfi x0, x1, #32, #32` both set a dim3's y."""
    first, source, size = _operand(operands[0]), _operand(operands[1]), _size(operands[0])
    numbers = [int(text.rpartition("#")[2], 0) for text in operands[2:]]
    position, width = (sum(numbers), 16) if mnemonic == "movk" else numbers
    field = ((1 << width) - 1) << (0 if mnemonic == "bfxil" else position)
    return [
        Step(values.shift_right if mnemonic == "bfxil" else values.shift_left, TEMPORARY, source, Constant(position)),
        Step(values.bit_and, TEMPORARY, TEMPORARY, Constant(field)),
        Step(values.bit_and, first, first, Constant(MASKS[8] ^ field)),
        Step(values.bit_or, first, first, TEMPORARY, size),
    ]


def _transfer(name: re.Match[str], operands: list[str]) -> list[Step]:
    """A load or a store, of one register or of a pair. The address goes first into the temporary register."""
    count = 2 if name[2] else 1
    size = _PARTS.get(name[4]) or _size(operands[0])
    steps, write_back = _addressing(operands[count:])
    for number, text in enumerate(operands[:count]):
        register = _operand(text)
        for half in range(2 if size == 16 else 1):
            place, part = Memory(TEMPORARY, number * size + 8 * half), min(size, 8)
            holder = register + half if isinstance(register, int) else register
            if name[1] == "st":
                steps.append(Step(move, place, holder, size=part))
            else:
                steps.append(Step(values.sign_extend if name[3] else move, holder, place, size=part))
    return steps + write_back


def _addressing(operands: list[str]) -> tuple[list[Step], list[Step]]:
    """`[x0, #8]`, `[x0, x1, lsl #3]`, `[sp, #-16]!` or `[sp], #16`: the steps before the access, and those after."""
    if not operands[0].startswith("["):
        return [Step("address", TEMPORARY, Memory(HERE, _distance(operands[0])))], []
    base_name, *rest = operands[0].strip("[]!").split(", ")
    base = _register(base_name)
    steps, offset = _shifted(rest) if rest else ([], ZERO)
    steps.append(Step(values.add, TEMPORARY, base, offset))
    if len(operands) > 1:
        return steps, [Step(values.add, base, base, _operand(operands[1]))]
    return steps, [Step(move, base, TEMPORARY)] if operands[0].endswith("!") else []


def _forgetting(mnemonic: str, operands: list[str]) -> list[Step]:
    """Any other instruction makes unknown all that it may write, and passes on the taint of all that it reads."""
    registers = [
        [_register(name) for name in re.findall(r"\b(?:sp|[xwbhsdqv]\d+)\b", text.partition("[")[0])]
        for text in operands
    ]
    steps = [Step(forget, TEMPORARY, ZERO), *(Step(forget, TEMPORARY, TEMPORARY, r) for of in registers for r in of)]
    accesses = [text.strip("[]!").split(", ")[0] for text in operands if re.match(r"\[(sp|x\d)", text)]
    written = [register for of in (registers if accesses else registers[:1]) for register in of]
    if not mnemonic.startswith(("cmn", "ccm", "fcmp", "fccmp", "prf")):
        steps += [Step(forget, r + half, TEMPORARY) for r in written if r != SP for half in range(1 + (r >= _V0))]
    if accesses and not mnemonic.startswith(("ld", "prf")):
        steps += [Step(forget, TEMPORARY, ZERO), Step("overwrite", ZERO, _register(accesses[0]), TEMPORARY, 1)]
    return [*steps, *(_UNKNOWN_FLAGS if mnemonic in _SETS_FLAGS else ())]


def candidates(code: bytes, address: int, targets: Set[int], fixed: bool) -> Iterator[int]:
    # A base address serves its neighbours too, which may lie on the next page.
    pages = {(target >> 12) - back for target in targets for back in (0, 1)}
    for site, word in zip(range(address, address + len(code), 4), words("I", code), strict=False):
        if word >> 26 & 31 == 5:  # b, bl
            if site + 4 * _signed(word & 0x3FFFFFF, 26) in targets:
                yield site
        elif word >> 24 & 31 == 16:  # adr, adrp
            distance = _signed((word >> 3 & 0x1FFFFC) | (word >> 29 & 3), 21)
            if ((site >> 12) + distance if word >> 31 else (site + distance) >> 12) in pages:
                yield site


def _signed(value: int, bits: int) -> int:
    return value - (1 << bits) if value >> (bits - 1) else value


def plt_entries(code: bytes, address: int) -> Iterator[tuple[int, int]]:
    """An entry is `adrp x16, page; ldr x17, [x16, offset]; ...; br x17`, perhaps after a `bti c`."""
    instructions = decode(code, address)
    for site, instruction in instructions.items():
        page = instruction.steps[0].left if instruction.steps else None
        load = instructions.get(site + 4)
        if isinstance(page, Memory) and load and load.steps and isinstance(offset := load.steps[0].right, Constant):
            got_entry = (site & ~0xFFF) + page.displacement + offset.value
            yield from ((start, got_entry) for start in (site - 4, site))


PROCESSOR = Processor(
    register_count=_V0 + 2 * _VECTORS,
    stack_pointer=SP,
    arguments=tuple(range(X0, X0 + 8)),
    result=X0,
    preserved=(*range(X0 + 19, X0 + 30), SP, *range(_V0 + 2 * 8, _V0 + 2 * 16, 2)),
    return_address_bytes=0,
    decode=decode,
    candidates=candidates,
    plt_entries=plt_entries,
)
