"""The kernel launches in a function, with what is known of their sizes.

`k<<<grid, block, shared>>>(x)` becomes `if (!__cudaPushCallConfiguration(grid, block, shared, stream)) k(x);`.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from typing import Literal, NamedTuple

from cudalint.hostcode import values
from cudalint.hostcode.call_sites import CallSite, Place, sites_in
from cudalint.hostcode.code import HostCode
from cudalint.hostcode.static_runtime import GET_KERNEL, PUSH
from cudalint.hostcode.stubs import LAUNCH_KERNEL, stub_behind
from cudalint.hostcode.traces import Call, Event, Trace
from cudalint.hostcode.values import (
    FROM_ARGUMENT,
    FROM_PUSH,
    STACK,
    UNKNOWN,
    Origin,
    Partial,
    Relative,
    Value,
    options_of,
)

COOPERATIVE, EXTENDED = "cudaLaunchCooperativeKernel", "cudaLaunchKernelExC"
LAUNCH_FUNCTIONS = (PUSH, LAUNCH_KERNEL, COOPERATIVE, EXTENDED)
type Dimensions = tuple[Value, Value, Value]

# Offsets in cudaLaunchConfig_t and cudaLaunchAttribute, from driver_types.h.
_GRID, _BLOCK, _SHARED, _ATTRIBUTES, _ATTRIBUTE_COUNT = 0, 12, 24, 40, 48
_ATTRIBUTE_BYTES, _ATTRIBUTE_VALUE = 72, 8
_COOPERATIVE_ATTRIBUTE, _CLUSTER_ATTRIBUTE = 2, 4
_MOST_ATTRIBUTES = 32


class Configuration(NamedTuple):
    grid: Dimensions
    block: Dimensions
    shared: Value
    cooperative: bool | None = False
    cluster: Dimensions | None = None
    """None if the launch gives none."""

    @property
    def needs_caller(self) -> bool:
        # A grid nearly always follows from a function's arguments, and that from the size of the program's input.
        return any(values.taint_of(value) & FROM_ARGUMENT for value in (*self.block, self.shared))


class Launch(NamedTuple):
    site: CallSite
    kernel: Value
    """Its stub's address or symbol, or what is known of the pointer through which it is launched."""
    how: Literal["stub", "pointer", "address"]
    """`<<<>>>` on a kernel's name or on a pointer, both of which call the stub; or a runtime function that takes it."""
    configuration: Configuration

    @property
    def needs_caller(self) -> bool:
        return self.configuration.needs_caller or bool(values.taint_of(self.kernel) & FROM_ARGUMENT)


def launches_in(code: HostCode, trace: Trace, stubs: Container[int]) -> Iterator[Launch]:
    for site in sites_in(trace):
        _, _, name, arguments, _, state = site.call
        if name == PUSH:
            yield Launch(site, *_kernel_after(code, site.path[-1], stubs), configuration_of(name, arguments))
        elif name in (LAUNCH_KERNEL, COOPERATIVE) and not _is_a_stubs_own(site, stubs):
            yield Launch(site, arguments[0], "address", configuration_of(name, arguments))
        elif name == EXTENDED and state:
            yield Launch(site, arguments[1], "address", extended_configuration(arguments[0], state.load))


def configuration_of(name: str, arguments: Sequence[Value]) -> Configuration:
    """For the launch functions that take it as arguments."""
    if name == PUSH:
        return Configuration(dim3_of(*arguments[0:2]), dim3_of(*arguments[2:4]), arguments[4])
    return Configuration(dim3_of(*arguments[1:3]), dim3_of(*arguments[3:5]), arguments[6], name == COOPERATIVE)


def _is_a_stubs_own(site: CallSite, stubs: Container[int]) -> bool:
    """The second half of a `<<<>>>`, in a stub or inlined."""
    is_popped = any(values.taint_of(size) & FROM_PUSH for size in site.call.arguments[1:5])
    return is_popped or any(place.trace.function in stubs for place in site.path)


def dim3_of(x_and_y: Value, z: Value) -> Dimensions:
    return *values.halves(x_and_y), values.move(z, 0, 4)


def own_address(code: HostCode, value: Value) -> int:
    """Where a function or variable that the loader may bind lies in this file, or 0."""
    if isinstance(value, Relative) and value.origin.kind == "symbol" and isinstance(value.origin.key, int):
        return code.space.own_address(value.origin.key) if value == Relative(value.origin) else 0
    return value if isinstance(value, int) else 0


def _kernel_after(code: HostCode, push: Place, stubs: Container[int]) -> tuple[Value, Literal["stub", "pointer"]]:
    """The kernel's arguments are computed between the push and the stub, and may take calls of their own."""
    pointer: Value | None = None
    for event in _events_after(push):
        if not isinstance(event, Call):
            named = event.value  # An inlined stub begins by storing its own address.
        elif event.name in (LAUNCH_KERNEL, GET_KERNEL):
            named = event.arguments[event.name == GET_KERNEL]
        elif body := own_address(code, event.target):
            stub = stub_behind(code, body, stubs)
            named = event.target if stub == body else stub
        else:
            is_import = isinstance(event.target, Relative) and event.target.origin.kind == "symbol"
            pointer = event.target if pointer is None and not is_import and not event.name else pointer
            continue
        if own_address(code, named) in stubs:
            return named, "stub"
    return (UNKNOWN, "stub") if pointer is None else (pointer, "pointer")


def _events_after(push: Place) -> Iterator[Event]:
    """In the order in which they may come, up to the next push."""
    trace, block, call = push
    visits = trace.visits if block in trace.visits else trace.handlers
    seen, pending = {block}, [block]
    for start in pending:
        events = visits[start].events
        if start == block:
            events = events[[event.site for event in events].index(call.site) + 1 :]
        for event in events:
            if isinstance(event, Call) and event.name == PUSH:
                break
            yield event
        else:
            following = [one for one in visits[start].successors if one not in seen and one in visits]
            seen.update(following)
            pending += following


def extended_configuration(config: Value, load: Callable[[int, int], Value]) -> Configuration:
    """What a cudaLaunchConfig_t says. `load` takes a place in the frame, and a size."""

    def field(structure: Value, offset: int, size: int = 4) -> Value:
        if isinstance(structure, Relative) and structure.origin is STACK and structure.exact:
            return load(structure.offset + offset, size)
        return Partial(0, 0, FROM_ARGUMENT) if values.leads_to_argument(structure) else UNKNOWN

    def dim3(structure: Value, offset: int) -> Dimensions:
        return field(structure, offset), field(structure, offset + 4), field(structure, offset + 8)

    launch = Configuration(dim3(config, _GRID), dim3(config, _BLOCK), field(config, _SHARED, 8))
    count, attributes = field(config, _ATTRIBUTE_COUNT), field(config, _ATTRIBUTES, 8)
    unsure = launch._replace(cooperative=None, cluster=(UNKNOWN, UNKNOWN, UNKNOWN))
    if not isinstance(count, int) or count > _MOST_ATTRIBUTES:
        return unsure
    for start in range(0, count * _ATTRIBUTE_BYTES, _ATTRIBUTE_BYTES):
        kind, value = field(attributes, start), field(attributes, start + _ATTRIBUTE_VALUE)
        if not isinstance(kind, int):
            return unsure
        if kind == _CLUSTER_ATTRIBUTE:
            launch = launch._replace(cluster=dim3(attributes, start + _ATTRIBUTE_VALUE))
        elif kind == _COOPERATIVE_ATTRIBUTE:
            launch = launch._replace(cooperative=bool(value) if isinstance(value, int) else None)
    return launch


def symbols_among(value: Value) -> set[int]:
    """The dynamic symbols that a value may be."""
    origins: list[Origin] = [one.origin for one in options_of(value) if isinstance(one, Relative)]
    return {origin.key for origin in origins if origin.kind == "symbol" and isinstance(origin.key, int)}
