"""Questions about directed graphs, such as those of calls."""

from collections.abc import Callable, Hashable, Iterable
from graphlib import CycleError, TopologicalSorter


def reachable[Node: Hashable](
    roots: Iterable[Node], successors: Callable[[Node], Iterable[Node]]
) -> dict[Node, list[Node]]:
    """The roots and all that they lead to, nearest first, each with its successors."""
    graph: dict[Node, list[Node]] = {}
    pending = list(roots)
    for node in pending:
        if node not in graph:
            graph[node] = list(successors(node))
            pending += graph[node]
    return graph


def has_cycle[Node: Hashable](graph: dict[Node, list[Node]]) -> bool:
    try:
        TopologicalSorter(graph).prepare()
    except CycleError:
        return True
    return False
