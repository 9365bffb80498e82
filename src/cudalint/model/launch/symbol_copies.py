"""A file's calls of cudaMemcpyToSymbol and its kin."""

from typing import NamedTuple

from cudalint.binary.host_file import HostFile
from cudalint.hostcode.call_sites import NamedCall, calls_of
from cudalint.model.launch import effort
from cudalint.model.scene import Scene
from cudalint.support.context import current_run

SYMBOL_ARGUMENT = {
    "cudaMemcpyToSymbol": 0,
    "cudaMemcpyToSymbolAsync": 0,
    "cudaMemcpyFromSymbol": 1,
    "cudaMemcpyFromSymbolAsync": 1,
    "cudaGetSymbolAddress": 1,
    "cudaGetSymbolSize": 1,
}


class SymbolCopies(NamedTuple):
    calls: list[NamedCall]
    unread: set[int]
    """The functions that had to be left out."""


def symbol_copies(scene: Scene, file: HostFile) -> SymbolCopies:
    return current_run().once(_symbol_copies, scene, file)


def _symbol_copies(scene: Scene, file: HostFile) -> SymbolCopies:
    calls: list[NamedCall] = []
    unread: set[int] = set()
    file.code.expect_many_searches()
    file.code.callers_of(*SYMBOL_ARGUMENT)  # One search for all.
    for name, position in SYMBOL_ARGUMENT.items():
        budget = effort.budget_of(scene, file, effort.COPY_STEPS)
        calls += calls_of(file.code, [name], [position], budget)
        unread |= budget.left_out
    return SymbolCopies(calls, unread)
