"""Which stubs a function leads to, through any number of calls."""

from collections.abc import Collection, Iterable

from cudalint.hostcode.code import HostCode


def stubs_reached_from(code: HostCode, functions: Iterable[int], stubs: Collection[int]) -> dict[int, set[int]]:
    """Only for those that reach any. The graph is walked once for all: a large library asks for thousands."""
    roots = set(functions)
    named_by: dict[int, list[int]] = {}
    seen, pending = set(roots), list(roots)
    while pending:
        caller = pending.pop()
        for callee in code.functions_named_by(caller):
            named_by.setdefault(callee, []).append(caller)
            if callee not in seen and callee not in stubs:
                seen.add(callee)
                pending.append(callee)
    # A set of stubs is the bits of a number, so that a function can pass on thousands of them in one step.
    found = [stub for stub in named_by if stub in stubs]
    reaches = {stub: 1 << bit for bit, stub in enumerate(found)}
    changed = dict.fromkeys(found)
    while changed:
        callees, changed = changed, {}
        for callee in callees:
            for caller in named_by.get(callee, ()):
                if reaches[callee] & ~reaches.get(caller, 0):
                    reaches[caller] = reaches.get(caller, 0) | reaches[callee]
                    changed[caller] = None
    return {
        root: {stub for stub, bit in zip(found, reversed(f"{reaches[root]:b}"), strict=False) if bit == "1"}
        for root in roots
        if root in reaches
    }
