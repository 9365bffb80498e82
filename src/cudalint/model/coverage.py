"""Which of a file's kernels run on a GPU."""

from __future__ import annotations

from typing import NamedTuple

from cudalint.binary import Binary, Unit
from cudalint.model.driver import Cause, Outcome, outcomes
from cudalint.platform import Driver


class Coverage(NamedTuple):
    outcomes: dict[Unit, Outcome]
    """For each unit that counts. One without kernels or variables never does, whether it loads or not."""

    def failing(self, *causes: Cause) -> list[Unit]:
        """For one of these causes, or for any."""
        failed = ((unit, outcome) for unit, outcome in self.outcomes.items() if outcome.status == "fails")
        return [unit for unit, outcome in failed if not causes or outcome.cause in causes]

    @property
    def running(self) -> list[Unit]:
        return [unit for unit, outcome in self.outcomes.items() if outcome.runs]

    @property
    def nothing_runs(self) -> bool:
        """Whether every unit with kernels is known to fail."""
        deciding = [unit for unit in self.outcomes if unit.has_kernels] or list(self.outcomes)
        return bool(deciding) and all(self.outcomes[unit].status == "fails" for unit in deciding)

    def errors(self, units: list[Unit]) -> tuple[int, ...]:
        return tuple(sorted({self.outcomes[unit].error for unit in units}))


def coverage(binary: Binary, capability: int, driver: Driver | None) -> Coverage:
    units = (unit for unit in binary.loaded_units if unit.inputs or unit.counts)
    found = (item for unit in units for item in outcomes(unit, capability, driver).items())
    return Coverage({part: outcome for part, outcome in found if part.counts})
