"""Follows values through a function's registers and stack slots, on any processor.

Each block runs on what holds on every way into it, until nothing changes. A branch whose condition is known goes one
way only. A call to a small function that is given a place in the frame is followed, since unoptimised code builds
even a dim3 that way.
"""

import math
from collections.abc import Set
from functools import cache
from heapq import heappop, heappush
from typing import NamedTuple, Protocol

from cudalint.hostcode.address_space import AddressSpace
from cudalint.hostcode.behaviours import PROFILERS, Behaviour, behaviour_of
from cudalint.hostcode.evaluation import Evaluator
from cudalint.hostcode.flow import Block, FlowGraph
from cudalint.hostcode.instructions import CALL, GOT_CALL, Instruction, Processor
from cudalint.hostcode.state import FAR, NO_COMPARISON, State, stack_offsets
from cudalint.hostcode.traces import Call, Trace, Visit
from cudalint.hostcode.values import STACK, UNKNOWN, Origin, Relative, Value

ARGUMENTS = 8
_STACK_ARGUMENTS = 8
DEEPEST_CALL = 12
MERE_WRAPPER = 64
"""Bytes. Without optimisation, std::forward and the runtime's C++ overloads are functions of that size."""
_MOST_STEPS = 2_000_000
"""A few seconds of work. The longest functions that nvcc writes, its constructors, take a fortieth of that."""
_TAKES_A_STRUCTURE = ("cudaLaunchKernelExC",)


class Functions(Protocol):
    """What the tracker must know of a file."""

    space: AddressSpace
    processor: Processor

    def graph(self, function: int) -> FlowGraph: ...

    def callee(self, target: Value) -> tuple[Value, str, int]:
        """A call's target without the PLT, its well-known name if any, and its body in this file or else 0."""

    def is_small(self, function: int) -> bool: ...

    def thunk_register(self, function: int) -> int | None:
        """The register that it jumps through, if it is a retpoline."""


def blank_state(processor: Processor) -> State:
    registers: list[Value] = [UNKNOWN] * processor.register_count
    registers[processor.stack_pointer] = Relative(STACK)
    return State(registers, {}, NO_COMPARISON, FAR)


def entry_state(processor: Processor) -> State:
    return _entry_state(processor).copy()


@cache
def _entry_state(processor: Processor) -> State:
    state = blank_state(processor)
    for number, register in enumerate(processor.arguments):
        state.registers[register] = Relative(Origin("argument", number))
    for number in range(_STACK_ARGUMENTS):
        argument = Origin("argument", len(processor.arguments) + number)
        state.store(processor.return_address_bytes + 8 * number, 8, Relative(argument))
    return state


class Tracker:
    def __init__(
        self,
        functions: Functions,
        through: Set[int] = frozenset(),
        alone: bool = False,
        references: bool = False,
        handlers: bool = True,
    ) -> None:
        self._functions = functions
        self._processor = functions.processor
        self._through = through
        """The functions to follow, whatever their size."""
        self._alone = alone
        """Whether to follow no call, and take none for a well-known function."""
        self._wants_references = references
        self._wants_handlers = handlers
        self._steps = 0
        self._most_steps: float = _MOST_STEPS

    def trace(self, function: int, graph: FlowGraph | None = None, most_steps: float = math.inf) -> Trace:
        self._most_steps = min(most_steps, _MOST_STEPS)
        trace = self._run(function, graph or self._functions.graph(function), entry_state(self._processor), ())
        trace.steps = self._steps
        return trace

    def _run(self, function: int, graph: FlowGraph, start: State, callers: tuple[int, ...]) -> Trace:
        trace = Trace(function)
        if not graph.blocks:
            trace.complete = False
            return trace
        frame = _Frame(trace, graph, start.registers[self._processor.stack_pointer], (*callers, function))
        self._settle(frame, {graph.entry: start}, trace.visits)
        # What only an exception or a failure reaches must not blur what is known of the rest.
        for orphan in graph.order if self._wants_handlers and not callers else ():
            if orphan not in trace.visits and orphan not in trace.handlers and trace.complete:
                self._settle(frame._replace(is_handler=True), {orphan: self._handler_state()}, trace.handlers)
        if trace.exit:
            trace.result = trace.exit.registers[self._processor.result]
        return trace

    def _handler_state(self) -> State:
        state = blank_state(self._processor)
        state.registers[self._processor.stack_pointer] = Relative(STACK, -FAR)
        return state

    def _settle(self, frame: _Frame, entries: dict[int, State], visits: dict[int, Visit]) -> None:
        trace, graph = frame.trace, frame.graph
        pending = [(graph.order[start], start) for start in entries]
        waiting = set(entries)
        while pending:
            start = heappop(pending)[1]
            waiting.remove(start)
            self._steps += len(graph.blocks[start].instructions)
            if self._steps > self._most_steps:
                trace.complete = False
                return
            state = entries[start].copy()
            visits[start] = visit = self._visit(frame, graph.blocks[start], state)
            trace.first_successors.setdefault(start, visit.successors)
            for following in visit.successors:
                if frame.is_handler and following in trace.visits:
                    continue
                if following not in entries:
                    entries[following] = state.copy() if len(visit.successors) > 1 else state
                elif not entries[following].absorb(state, self._processor.stack_pointer):
                    continue
                if following not in waiting:
                    waiting.add(following)
                    heappush(pending, (graph.order[following], following))

    def _visit(self, frame: _Frame, block: Block, state: State) -> Visit:
        evaluator = Evaluator(self._functions.space, state, frame.trace.references if self._wants_references else None)
        for site, instruction in block.instructions:
            evaluator.execute(site, instruction)
            if instruction.flow == "call" and not self._call(frame, evaluator, site, instruction):
                return Visit(evaluator.events, (), False, 0)
        site, last = block.instructions[-1]
        successors, taint = block.successors, 0
        if last.flow == "branch":
            holds = None if self._alone else state.flags.outcome(last.condition)
            successors = successors if holds is None else successors[:1] if holds else successors[1:]
            taint = state.flags.taint if holds is None else 0
        inside = tuple(following for following in successors if following in frame.graph.blocks)
        in_frame = state.registers[self._processor.stack_pointer] != frame.stack_pointer
        returns = last.flow == "return"
        if last.flow == "jump" and block.ends_in_computed_jump:
            case = evaluator.target_of(site, last)
            if isinstance(case, int) and case in inside and not self._alone:
                successors = inside = (case,)
            else:
                inside += tuple(frame.graph.orphans)
        if len(inside) < len(successors) or (last.flow == "jump" and not successors and not (inside and in_frame)):
            # A jump to elsewhere is a tail call. With the frame still there, it leads to cold code, which throws.
            leaving = Evaluator(self._functions.space, state.copy(), frame.trace.references)
            leaving.events = evaluator.events
            returns = self._call(frame, leaving, site, last) and not in_frame
            state = leaving.state
        if returns and not frame.is_handler:
            if frame.trace.exit is None:
                frame.trace.exit = state.copy()
            else:
                frame.trace.exit.absorb(state, self._processor.stack_pointer)
        return Visit(evaluator.events, inside, returns, taint)

    def _call(self, frame: _Frame, evaluator: Evaluator, site: int, instruction: Instruction) -> bool:
        """False if it does not return."""
        state, processor = evaluator.state, self._processor
        target = evaluator.target_of(site, instruction)
        if isinstance(target, int) and (register := self._functions.thunk_register(target)):
            target = state.registers[register]
        if self._wants_references:
            self._note_call(frame.trace, site, target)
        target, name, body = (target, "", 0) if self._alone else self._functions.callee(target)
        if name in PROFILERS:
            return True
        pushed = processor.return_address_bytes if instruction.flow != "call" else 0
        top = min(stack_offsets(state.registers[processor.stack_pointer]), default=-FAR) + pushed
        passed = [state.registers[register] for register in processor.arguments]
        passed += [state.load(top + 8 * number, 8) for number in range(ARGUMENTS - len(passed))]
        call = Call(site, target, name, tuple(passed), state=state.copy() if name in _TAKES_A_STRUCTURE else None)
        preserved = [state.registers[register] for register in processor.preserved]
        result: Value | None
        if inner := self._follow(frame, body, call, state, top):
            call, returns, result = call._replace(inner=inner), inner.exit is not None, inner.result
            after = inner.exit or state
            if after.escaped >= top:
                state.escaped = after.escaped
            else:  # Other code has seen its frame, and so perhaps whatever it was given.
                state.let_escape([*passed, *state.pointers_in(top, _STACK_ARGUMENTS)])
            state.slots = {offset: value for offset, value in after.slots.items() if offset >= top}
        else:
            behaviour = behaviour_of(name)
            _apply(behaviour, evaluator, passed, top)
            returns, result = behaviour.returns, behaviour.result
        evaluator.events.append(call)
        state.registers[:] = [UNKNOWN] * processor.register_count
        for register, value in zip(processor.preserved, preserved, strict=True):
            state.registers[register] = value
        state.registers[processor.result] = Relative(Origin("result", body)) if result is None else result
        state.flags = NO_COMPARISON
        return returns

    def _note_call(self, trace: Trace, site: int, target: Value) -> None:
        if isinstance(target, int):
            trace.references[site, target] = site, CALL, target
        elif isinstance(target, Relative) and target.origin.kind == "symbol":
            for got_entry in self._functions.space.got_entries_of(target.origin.key):
                trace.references[site, got_entry] = site, GOT_CALL, got_entry

    def _follow(self, frame: _Frame, body: int, call: Call, state: State, top: int) -> Trace | None:
        if not body or call.name or body in frame.callers or self._steps > _MOST_STEPS // 2:
            return None
        if body not in self._through:
            gets_a_place = any(stack_offsets(value) for value in call.arguments[: len(self._processor.arguments)])
            is_worth_it = gets_a_place or self._functions.space.size_of(body) <= MERE_WRAPPER
            if not is_worth_it or len(frame.callers) > DEEPEST_CALL or not self._functions.is_small(body):
                return None
        entry = state.copy()
        entry.registers[self._processor.stack_pointer] = Relative(STACK, top - self._processor.return_address_bytes)
        inner = self._run(body, self._functions.graph(body), entry, frame.callers)
        return inner if inner.complete else None


class _Frame(NamedTuple):
    trace: Trace
    graph: FlowGraph
    stack_pointer: Value
    """At the function's entry."""
    callers: tuple[int, ...]
    """The functions that are being followed, this one last."""
    is_handler: bool = False


def _apply(behaviour: Behaviour, evaluator: Evaluator, passed: list[Value], top: int) -> None:
    state = evaluator.state
    if behaviour.outputs is None:
        state.let_escape([*passed, *state.pointers_in(top, _STACK_ARGUMENTS)])
        state.overwrite_escaped()
        return
    length = behaviour.output_bytes if behaviour.length_argument is None else passed[behaviour.length_argument]
    for number in behaviour.outputs:
        evaluator.overwrite(passed[number], length if isinstance(length, int) else FAR, behaviour.taint)
