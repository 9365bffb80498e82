"""Work that is put off until it is needed, or shared among threads."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = (
    4  # Each holds an unpacked image, and Python's own share of the work does not run in parallel.
)

if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property:
        """Python 3.11's own holds one lock for all instances, which would make the threads take turns."""

        def __init__(self, compute: Callable[[Any], Any]) -> None:
            self._compute = compute
            self.__doc__ = compute.__doc__

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            value = instance.__dict__[self._compute.__name__] = self._compute(instance)
            return value


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`map`, on several threads. It pays where `work` mostly reads and unpacks, which frees the interpreter."""
    results: dict[int, Result] = {}
    failures: list[BaseException] = []
    waiting = iter(range(len(items)))

    def drain() -> None:
        try:
            for index in waiting:
                if failures:
                    return
                results[index] = work(items[index])
        except BaseException as failure:
            failures.append(failure)

    helpers = min(os.cpu_count() or 1, _MOST_THREADS, len(items) // 4) - 1
    threads = [threading.Thread(target=drain, daemon=True) for _ in range(helpers)]
    for thread in threads:
        thread.start()
    drain()
    for thread in threads:
        thread.join()
    if failures:
        raise failures[0]
    return [results[index] for index in range(len(items))]


__all__ = ["cached_property", "in_parallel"]
