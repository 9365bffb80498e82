"""On which GPUs a binary runs, and from which driver on.

A large library has thousands of units but few lists of targets, so one unit answers for all that share its
list. That spares reading the host code, which would take longer than everything else in `inspect`.
"""

from collections.abc import Iterator

from cudalint import platform
from cudalint.binary import Binary, Unit
from cudalint.binary.unit import is_private
from cudalint.inventory.records import GpuSupport, Support
from cudalint.model.driver import Outcome, choose, outcomes
from cudalint.platform import Gpu


class GpuMatrix:
    def __init__(self, binary: Binary) -> None:
        alike: dict[object, list[Unit]] = {}
        self._linked: list[Unit] = []
        for unit in binary.loaded_units:
            if unit.inputs or unit.input_ids or unit.role == "relocatable":
                self._linked.append(unit)
            else:
                targets = tuple((*image[:4], image.stream.codec, image.concatenated) for image in unit.images)
                alike.setdefault(targets, []).append(unit)
        groups = [sorted(units, key=lambda unit: unit.container.size) for units in alike.values()]
        self.samples = [unit for units in groups for unit in _first_with_code(units)]
        """The cheapest unit with kernels or variables for each list of targets."""
        self._damaged = any(unit.container.damage for unit in binary.units)

    def _outcomes(self, capability: int) -> Iterator[Outcome]:
        yield from (choose(unit.images, capability, None) for unit in self.samples)
        for unit in self._linked:
            yield from (outcome for part, outcome in outcomes(unit, capability, None).items() if part.counts)

    def rows(self, runtime_floor: int | None) -> list[GpuSupport]:
        """Nothing, for a binary in which no kernel or variable depends on the GPU."""
        rows = []
        for gpu in (*platform.known_gpus(), *platform.tegra_gpus(), platform.future_gpu()):
            found = list(self._outcomes(gpu.capability))
            statuses = {outcome.status for outcome in found} | ({"unknown"} if self._damaged else set())
            if not statuses:
                return []
            rows.append(
                GpuSupport(
                    capability=gpu.capability,
                    name=gpu.name,
                    generation=platform.generation_of(gpu.capability) or "newer",
                    tegra=platform.is_tegra(gpu.capability),
                    status=_support(statuses),
                    oldest_driver=_oldest_driver(gpu, found, runtime_floor),
                )
            )
        return rows


def _first_with_code(units: list[Unit]) -> Iterator[Unit]:
    for unit in units:
        code = unit.code(unit.sample) if unit.sample else None
        if unit.images and (code is None or code.kernels or not all(map(is_private, code.variables))):
            yield unit
            return


def _support(statuses: set[str]) -> Support:
    if "fails" in statuses and statuses & {"native", "jit"}:
        return "partial"
    if "unknown" in statuses:
        return "unknown"
    return "no" if "fails" in statuses else "jit" if "jit" in statuses else "native"


def _oldest_driver(gpu: Gpu, found: list[Outcome], runtime_floor: int | None) -> int | None:
    images = {outcome.image for outcome in found if outcome.runs and outcome.image}
    floors = [runtime_floor, platform.branch_for_gpu(gpu.capability)]
    for image in images:
        if image.kind == "ptx":
            floors.append(platform.branch_for_ptx(image.version))
        if image.stream.codec == "zstd":
            floors.append(platform.branch_for_zstd())
        if image.concatenated:
            floors.append(platform.branch_for_concatenated())
    return max(filter(None, floors)) if images and None not in floors else None
