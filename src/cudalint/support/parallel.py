"""Shares large work among the cores.

Most of it is Python's own, which threads cannot run side by side. A forked copy of the process already holds every
open file and every fact, so only results travel. Forking is a shortcut and no more: whatever a copy does not
deliver, because it failed or could not be made, is computed here, where its errors can be raised.
"""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress

from cudalint.support.context import current_run

_WORTH_A_FORK = 16 << 20
_MOST_WORKERS = 8
_BATCHES = 256


def in_parallel[Item, Result](
    work: Callable[[Item], Result],
    items: Sequence[Item],
    size: int,
    meanwhile: Callable[[], object] = lambda: None,
    activity: str = "Reading",
) -> list[Result]:
    """`map`. `size` is about how many bytes the work reads or unpacks. Results must be plain data.

    If there are workers, this process runs `meanwhile` before it joins them: work whose results cannot travel.
    """
    if size < _WORTH_A_FORK:
        return list(map(work, items))
    run = current_run()
    workers = min(_usable_cores(), run.jobs or _MOST_WORKERS, len(items), 1 + size // _WORTH_A_FORK)
    results = _shared_out(work, items, workers, meanwhile, activity) if workers > 1 and run.shortcuts else {}
    for index, item in enumerate(items):
        if index not in results:
            run.report(activity, len(results), len(items))
            results[index] = work(item)
    return [results[index] for index in range(len(items))]


def side_by_side[Item, Result](
    work: Callable[[Item], Result], sizes: Mapping[Item, int], activity: str
) -> dict[Item, Result]:
    """For work that may itself be shared out. An item gets one core, unless it outweighs all the others."""
    total = sum(sizes.values())
    small = sorted((item for item in sizes if 2 * sizes[item] <= total), key=lambda item: -sizes[item])

    def on_one_core(item: Item) -> Result:
        with _on_one_core():
            return work(item)

    results = in_parallel(on_one_core, small, sum(map(sizes.__getitem__, small)), activity=activity)
    done = dict(zip(small, results, strict=True))
    return {item: done[item] if item in done else work(item) for item in sizes}


@contextmanager
def _on_one_core() -> Iterator[None]:
    """For work beside which workers take the others."""
    run = current_run()
    jobs, run.jobs = run.jobs, 1
    try:
        yield
    finally:
        run.jobs = jobs


def _usable_cores() -> int:
    """A fork is safe only in a process that has no other thread, which only Linux can tell."""
    if sys.platform != "linux" or not os.path.isdir("/proc/self/task") or len(os.listdir("/proc/self/task")) > 1:
        return 1
    return len(os.sched_getaffinity(0))


def _shared_out[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], workers: int, meanwhile: Callable[[], object], activity: str
) -> dict[int, Result]:
    # Each byte in this pipe is the ticket for one batch, and goes to whoever is free.
    tickets, dispenser = os.pipe()
    count = min(len(items), _BATCHES)
    os.write(dispenser, bytes(range(count)))
    os.close(dispenser)

    def batches() -> Iterator[dict[int, Result]]:
        while ticket := os.read(tickets, 1):
            first, end = (number * len(items) // count for number in (ticket[0], ticket[0] + 1))
            yield {index: work(items[index]) for index in range(first, end)}

    from cudalint.support.workers import Worker

    results: dict[int, Result] = {}
    others: list[Worker[dict[int, Result]]] = []

    def collect(to_end: bool) -> None:
        for other in others:
            for batch in other.received(to_end):
                results.update(batch)

    with ExitStack() as cleanup:
        cleanup.callback(os.close, tickets)
        with suppress(OSError):
            for _ in range(workers - 1):
                others.append(cleanup.enter_context(closing(Worker(batches()))))
        with _on_one_core():
            meanwhile()
        # Taking in the others' results between batches leaves little to do at the end, when all would wait.
        for own in batches():
            results.update(own)
            collect(to_end=False)
            current_run().report(activity, len(results), len(items))
        collect(to_end=True)
    return results
