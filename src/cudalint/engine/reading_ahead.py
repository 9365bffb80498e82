"""Gathers, on all cores, the costly facts that every check needs."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import call
from typing import Any

from cudalint.binary import Binary, Module
from cudalint.engine.running import selected_checks
from cudalint.model.installed.loads import loads_of
from cudalint.model.installed.symbol_faults import faults_of
from cudalint.model.scene import Scene
from cudalint.support.parallel import in_parallel


def read_ahead(scene: Scene) -> None:
    """The inputs come first. Meanwhile this process loads them, which tells what else has to be read."""

    def unread() -> list[Binary]:
        return [binary for binary in scene.depended_on if not binary.is_read]

    def find_misfits() -> None:
        if "undefined-symbol" in selected_checks(scene):
            for load in loads_of(scene):
                faults_of(scene, load)

    def load() -> None:
        scene.bind_symbols()
        if not unread():
            find_misfits()

    _read(scene.binaries, [], meanwhile=load)
    _read(unread(), scene.must_load if scene.settings.gpus else [], meanwhile=find_misfits)


def _read(binaries: Sequence[Binary], searched: Sequence[Binary], meanwhile: Callable[[], object]) -> None:
    """`searched` are those whose data is to be searched for device code."""
    for binary in binaries:
        binary.is_read = True
    size = sum(binary.source.size for binary in {*binaries, *searched} if binary.fatbins) // 2
    fatbins = [fatbin for binary in binaries for fatbin in binary.fatbins]
    modules = [binary for binary in binaries if isinstance(binary, Module)]
    pieces = [(module, piece) for module in modules for piece in module.launching_code]
    jobs: list[Callable[[], Any]] = [partial(getattr, binary, "containers_in_data") for binary in searched]
    jobs += [fatbin.costly_facts for fatbin in fatbins]
    jobs += [partial(module.null_launchers_in, piece) for module, piece in pieces]
    results = iter(in_parallel(call, jobs, size, meanwhile))
    for binary in searched:
        binary.containers_in_data = next(results)
    for fatbin in fatbins:
        fatbin.adopt(next(results))
    for module, piece in pieces:
        module.known_null_launchers[piece] = next(results)
