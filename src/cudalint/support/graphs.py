"""Questions about directed graphs, such as those of calls."""

from collections.abc import Callable, Hashable, Iterable, Mapping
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


def leading_to[Node: Hashable](ends: Iterable[Node], graph: Mapping[Node, Iterable[Node]]) -> set[Node]:
    """The nodes from which one step or more leads to an end."""
    before: dict[Node, list[Node]] = {}
    for node, successors in graph.items():
        for following in successors:
            before.setdefault(following, []).append(node)
    last_steps = (node for end in ends for node in before.get(end, ()))
    return set(reachable(last_steps, lambda node: before.get(node, ())))


def has_cycle[Node: Hashable](graph: dict[Node, list[Node]]) -> bool:
    try:
        TopologicalSorter(graph).prepare()
    except CycleError:
        return True
    return False
