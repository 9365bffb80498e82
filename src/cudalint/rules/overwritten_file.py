"""Shows the binaries that two installed packages own, and which of them won."""

from collections.abc import Iterator

from cudalint.binary import Binary
from cudalint.inputs.records import Package
from cudalint.model.installed.loads import loads_of, uses_cuda
from cudalint.model.installed.symbol_faults import faults_of
from cudalint.model.scene import Scene
from cudalint.rules.match import Match


def check(scene: Scene) -> Iterator[Match]:
    winners = [one for environment in scene.environments for one in environment.packages if one.package.displaced]
    for winner in winners:
        from cudalint.rules.remedies import restore

        by_path = {binary.path: binary for binary in winner.group.binaries}
        by_loser: dict[Package, list[Binary]] = {}
        for path, loser in winner.package.displaced:
            by_loser.setdefault(loser, []).extend([by_path[path]] if path in by_path else ())
        for loser, files in by_loser.items():
            rest = [one for one in winner.environment.packages if one is winner or one.package.record == loser.record]
            if not files or not any(uses_cuda(module) for one in rest for module in one.modules):
                continue
            # Where a symbol is lacking, that finding names this cause.
            if not any(misfit.supplier in files for load in loads_of(scene) for misfit in faults_of(scene, load)):
                values = {"winner": winner, "loser": loser, "remedy": restore(winner, loser)}
                yield Match("overwritten", [(file, "") for file in files], subjects=[loser.name], values=values)
