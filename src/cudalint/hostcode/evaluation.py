"""What one instruction does to a state."""

from cudalint.hostcode import values
from cudalint.hostcode.address_space import AddressSpace
from cudalint.hostcode.instructions import ADDRESS, HERE, LOAD, PAGE, TEMPORARY, Instruction, Memory, Operand, Reference
from cudalint.hostcode.state import FAR, Comparison, State, stack_offsets
from cudalint.hostcode.traces import Event, Store
from cudalint.hostcode.values import FILE, STACK, UNKNOWN, Origin, Partial, Relative, Value

_DEEPEST_LOAD = 3
"""A pointer, a member of what it points to, and a member of that."""


class Evaluator:
    def __init__(self, space: AddressSpace, state: State, references: dict[tuple[int, int], Reference] | None) -> None:
        self._space = space
        self.state = state
        self._references = references
        """Where to note each address in the file that an instruction forms, if they are wanted."""
        self.events: list[Event] = []
        self._site = 0

    def execute(self, site: int, instruction: Instruction) -> None:
        self._site = site
        state, read = self.state, self.read
        for action, destination, left, right, size in instruction.steps:
            if callable(action):
                one, other = read(left, size), read(right, size)
                result = self._add(one, other, size) if action is values.add else action(one, other, size)
            elif action == "address":
                assert isinstance(left, Memory)
                result = values.move(self._address(left), 0, size)
            elif action == "select":
                one, other = values.move(read(left, size), 0, size), values.move(read(right, size), 0, size)
                holds = state.flags.outcome(instruction.condition)
                result = self._choose(one, other, size) if holds is None else one if holds else other
            elif action == "compare":
                one, other = values.move(read(left, size), 0, size), values.move(read(right, size), 0, size)
                state.flags = Comparison(one, other, size)
                continue
            else:
                count = read(right, 8)
                if left != TEMPORARY:  # `rep movs` takes the pointers that it copies out of sight.
                    state.let_escape(state.slots.values())
                self.overwrite(read(left, 8), count * size if isinstance(count, int) else FAR)
                continue
            if isinstance(destination, int):
                state.registers[destination] = result
                if self._references is not None and destination != TEMPORARY and _forms_address(action, left):
                    self._note(ADDRESS, result)
            elif isinstance(destination, Memory):
                self._store(self._address(destination), size, result)

    def read(self, operand: Operand, size: int) -> Value:
        if isinstance(operand, int):
            return self.state.registers[operand]
        return self.load(self._address(operand), size) if isinstance(operand, Memory) else operand.value

    def target_of(self, site: int, instruction: Instruction) -> Value:
        self._site = site
        return self.read(instruction.target, 8) if instruction.distance is None else site + instruction.distance

    def _choose(self, one: Value, other: Value, size: int) -> Value:
        taint = self.state.flags.taint
        if taint & values.FROM_GPU and size < 8 and one != other:  # `major >= 8`, kept for a later test.
            return values.forget(Partial(0, 0, taint), 0, size)
        return values.either(one, other)

    def _add(self, left: Value, right: Value, size: int) -> Value:
        """An address plus an unknown index still tells which table is meant."""
        total = values.add(left, right, size)
        if size == 8 and isinstance(left, int) != isinstance(right, int):
            constant = left if isinstance(left, int) else right
            if isinstance(constant, int) and self.may_be_table(constant) and not stack_offsets(total):
                return Relative(FILE, constant, False)
        return total

    def may_be_table(self, address: int) -> bool:
        return self._space.is_table(address)

    def _address(self, memory: Memory) -> Value:
        base, displacement, index, scale = memory
        if base == HERE:
            return self._site + displacement
        if base == PAGE:
            return (self._site & ~0xFFF) + displacement
        start = 0 if base is None else self.state.registers[base]
        if isinstance(start, Relative):
            address: Value = Relative(start.origin, start.offset + displacement, start.exact)
        else:
            address = values.add(start, displacement & values.MASKS[8], 8)
        if index is None:
            return address
        scaled = self.state.registers[index] if scale == 1 else values.multiply(self.state.registers[index], scale, 8)
        return self._add(address, scaled, 8)

    def load(self, address: Value, size: int) -> Value:
        if isinstance(address, int):
            self._note(LOAD, address)
            if (known := self._space.contents(address, size)) is not None:
                return known
        elif not isinstance(address, Relative):
            return values.move(UNKNOWN, 0, size)
        elif address.origin is STACK and address.exact:
            return self.state.load(address.offset, size)
        loaded = Relative(Origin("loaded", address)) if _depth(address) < _DEEPEST_LOAD else UNKNOWN
        return values.move(loaded, 0, size)

    def _store(self, address: Value, size: int, value: Value) -> None:
        if isinstance(address, Relative) and address.origin is STACK and address.exact:
            self.state.store(address.offset, size, value)
            return
        self._note(LOAD, address)
        self.state.let_escape([value])
        self.overwrite(address, size)
        if not isinstance(address, Partial):
            self.events.append(Store(self._site, address, value))

    def overwrite(self, address: Value, size: int, taint: int = 0) -> None:
        for offset in stack_offsets(address):
            exact = isinstance(address, Relative) and address.exact
            self.state.overwrite(offset, offset + size if exact else FAR, taint if exact else 0)
        # The frame is younger than anything that an argument or a global points to.
        if isinstance(address, Partial) or (isinstance(address, Relative) and address.origin.kind == "result"):
            self.state.overwrite_escaped()

    def _note(self, kind: int, address: Value) -> None:
        if self._references is not None and isinstance(address, int) and self._space.section_at(address):
            self._references.setdefault((self._site, address), (self._site, kind, address))


def _forms_address(action: object, left: Operand) -> bool:
    return action is values.add or (action == "address" and isinstance(left, Memory) and left.base != PAGE)


def _depth(address: Value) -> int:
    return 1 + _depth(address.origin.key) if isinstance(address, Relative) and address.origin.kind == "loaded" else 0
