"""Why a GPU refuses a launch, in the order in which the runtime and the driver look."""

from collections.abc import Iterator, Mapping
from math import prod
from typing import NamedTuple, Protocol

from cudalint.cuda import Gpu, limits
from cudalint.formats.device_code import Habits, Resources
from cudalint.hostcode.launch_sizes import Sides, Sizes

INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONFIGURATION = 1, 2, 9
ILLEGAL_ADDRESS, OUT_OF_RESOURCES, LAUNCH_FAILURE, TOO_LARGE_TO_COOPERATE, INVALID_CLUSTER = 700, 701, 719, 720, 912
UNLIMITED = 1 << 32
_KERNEL_CONDITION = "the kernel gets that far; a condition in it comes first"


class Refusal(NamedTuple):
    rule: str
    case: str
    error: int
    values: Mapping[str, object] = {}
    doubt: str = ""


class Permissions(Protocol):
    """What the program has allowed a kernel, anywhere. Asking takes a search of all its code."""

    def dynamic_shared(self) -> int | None:
        """The most; UNLIMITED if that is not known, and None without an opt-in."""

    def large_clusters(self) -> bool: ...

    def deep_stack(self) -> bool: ...


def refusal(sizes: Sizes, needs: Resources, habits: Habits, gpu: Gpu, allowed: Permissions) -> Refusal | None:
    steps = (
        _dimensions(sizes),
        _block(sizes, needs, gpu),
        _shared_memory(sizes, needs, gpu, allowed),
        _cluster(sizes, needs, gpu, allowed),
        _residence(sizes, needs, gpu),
        _frame(needs, gpu),
        _while_running(sizes, habits, allowed),
    )
    return next((found for step in steps for found in step), None)


def refusal_of_any_kernel(sizes: Sizes) -> Refusal | None:
    """On any GPU."""
    return next(_dimensions(sizes), None)


def _least(sides: Sides) -> int:
    return prod(1 if side is None else side for side in sides)


def _text(sides: Sides) -> str:
    words = ["n" if side is None else f"{side:,}" for side in sides]
    while len(words) > 1 and words[-1] == "1":
        words.pop()
    return " x ".join(words)


def _dimensions(sizes: Sizes) -> Iterator[Refusal]:
    if _least(sizes.block) > limits.MAX_THREADS:
        yield Refusal("launch-limit", "threads", INVALID_CONFIGURATION, {"given": _text(sizes.block)})
    for what, sides, most in (("block", sizes.block, limits.MAX_BLOCK), ("grid", sizes.grid, limits.MAX_GRID)):
        for axis, side, limit in zip("xyz", sides, most, strict=True):
            if side is not None and not 0 < side <= limit:
                values = {"what": what, "given": _text(sides), "axis": axis, "limit": f"{limit:,}"}
                yield Refusal("launch-limit", "side", INVALID_CONFIGURATION, values)


def _block(sizes: Sizes, needs: Resources, gpu: Gpu) -> Iterator[Refusal]:
    threads = _least(sizes.block)
    values = {"given": _text(sizes.block), "threads": threads}
    if needs.max_threads and threads > needs.max_threads:
        yield Refusal("launch-limit", "bounds", INVALID_VALUE, {**values, "limit": needs.max_threads})
    # A block of one thread stands for the required one.
    is_other = any(
        side not in (None, wanted) for side, wanted in zip(sizes.block, needs.required_block or (), strict=False)
    )
    if needs.required_block and is_other and threads > 1:
        yield Refusal("launch-limit", "required", INVALID_VALUE, {**values, "limit": _text(needs.required_block)})
    if needs.registers and threads > (fitting := limits.threads_that_fit(needs.registers, gpu.capability)):
        available = f"{limits.registers_for_block(gpu.capability):,}"
        values |= {"registers": needs.registers, "limit": fitting, "available": available}
        yield Refusal("launch-registers", "registers", OUT_OF_RESOURCES, values)


def _shared_memory(sizes: Sizes, needs: Resources, gpu: Gpu, allowed: Permissions) -> Iterator[Refusal]:
    if not sizes.shared:
        return
    total, has = needs.shared + sizes.shared, limits.limits_of(gpu)

    def refused(case: str, limit: int) -> Refusal:
        given = f"{sizes.shared:,} bytes of dynamic" + (f" and {needs.shared:,} of static" if needs.shared else "")
        values = {"given": given, "dynamic": sizes.shared, "limit": f"{limit:,}"}
        return Refusal("launch-shared-memory", case, INVALID_VALUE, values)

    if has and total > has.block_shared:
        yield refused("past-gpu", has.block_shared)
    opt_in = sizes.opt_in
    if opt_in is None and total > limits.DEFAULT_SHARED and (opt_in := allowed.dynamic_shared()) is None:
        yield refused("no-opt-in", limits.DEFAULT_SHARED)
    if opt_in is not None and sizes.shared > opt_in:
        yield refused("past-opt-in", opt_in)
    # The runtime refuses such an opt-in, which leaves the default in force.
    if has and sizes.opt_in and needs.shared + sizes.opt_in > has.block_shared and total > limits.DEFAULT_SHARED:
        yield refused("opt-in-past-gpu", has.block_shared - needs.shared)


def _cluster(sizes: Sizes, needs: Resources, gpu: Gpu, allowed: Permissions) -> Iterator[Refusal]:
    cluster = needs.cluster or sizes.cluster
    if cluster is None or not (blocks := _least(cluster)):
        return
    if any(side and part and side % part for side, part in zip(sizes.grid, cluster, strict=True)):
        values = {"given": _text(sizes.grid), "limit": _text(cluster)}
        yield Refusal("launch-limit", "cluster-grid", INVALID_CLUSTER, values)
    has = limits.limits_of(gpu)
    most = min(needs.max_cluster or UNLIMITED, has.cluster if has else UNLIMITED)
    if blocks > most:
        yield Refusal("launch-limit", "cluster-size", INVALID_CLUSTER, {"given": _text(cluster), "limit": most})
    if blocks > limits.PORTABLE_CLUSTER and not allowed.large_clusters():
        yield Refusal("launch-limit", "cluster-opt-in", INVALID_CLUSTER, {"given": _text(cluster)})


def _residence(sizes: Sizes, needs: Resources, gpu: Gpu) -> Iterator[Refusal]:
    if sizes.cooperative and (has := limits.limits_of(gpu)):
        most = has.resident_blocks(_least(sizes.block), needs.registers or 1, needs.shared + (sizes.shared or 0))
        if _least(sizes.grid) > most:
            values = {"given": _text(sizes.grid), "limit": f"{most:,}"}
            yield Refusal("launch-cooperative", "not-resident", TOO_LARGE_TO_COOPERATE, values)


def _frame(needs: Resources, gpu: Gpu) -> Iterator[Refusal]:
    frame, has = needs.stack or 0, limits.limits_of(gpu)
    if frame >= limits.MAX_FRAME:
        yield Refusal("launch-stack", "frame", INVALID_VALUE, {"given": f"{frame:,}"})
    if has and has.memory and (reserve := frame * has.threads * has.multiprocessors) > has.memory:
        values = {"given": f"{frame:,}", "reserve": reserve // 10**9, "limit": has.memory // 10**9}
        yield Refusal("launch-stack", "reserve", OUT_OF_MEMORY, values)


def _while_running(sizes: Sizes, habits: Habits, allowed: Permissions) -> Iterator[Refusal]:
    if habits.uses_dynamic_shared and sizes.shared == 0:
        doubt = "" if habits.uses_dynamic_shared == "always" else _KERNEL_CONDITION
        yield Refusal("launch-shared-memory", "no-bytes", ILLEGAL_ADDRESS, doubt=doubt)
    if habits.syncs_grid and sizes.cooperative is False:
        doubt = "" if habits.syncs_grid == "always" else _KERNEL_CONDITION
        yield Refusal("launch-cooperative", "not-cooperative", LAUNCH_FAILURE, doubt=doubt)
    if habits.recurses and not allowed.deep_stack():
        yield Refusal("launch-stack", "recursion", ILLEGAL_ADDRESS)
