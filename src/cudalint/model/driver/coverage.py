"""Which of a file's kernels run on a GPU. The rules, `inspect` and `diff` all ask here.

A large library has thousands of fatbins but few lists of images, so one outcome serves all that share a list. Whether
a fatbin has anything to lose is asked of as few as the question allows.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

from cudalint import cuda
from cudalint.binary import Binary, Fatbin
from cudalint.cuda import Driver
from cudalint.formats.fatbin import Image
from cudalint.model.driver.images import Cause, Outcome, Status, outcomes
from cudalint.support.context import current_run

Support = Literal["native", "jit", "partial", "no", "unknown"]


class Share(NamedTuple):
    outcome: Outcome
    """That of the first fatbin."""
    fatbins: list[Fatbin]
    """Cheapest to read first."""

    @property
    def counts(self) -> bool:
        """One without kernels or variables never does, whether it loads or not."""
        return any(fatbin.counts for fatbin in self.fatbins)

    @property
    def is_embedded(self) -> bool:
        return self.fatbins[0].role == "embedded"

    def taken_images(self) -> Iterator[Image]:
        first, image = self.fatbins[0], self.outcome.image
        if image in first.images:
            yield from (fatbin.images[first.images.index(image)] for fatbin in self.fatbins if fatbin.counts)
        elif image and self.counts:
            yield image


class Coverage(NamedTuple):
    capability: int
    shares: list[Share]

    def where(self, holds: Callable[[Outcome], object]) -> Iterator[Share]:
        return (share for share in self.shares if holds(share.outcome) and share.counts)

    def has(self, *statuses: Status) -> bool:
        return any(self.where(lambda outcome: outcome.status in statuses))

    @property
    def runs(self) -> bool:
        """Whether anything does."""
        return self.has("native", "jit")

    def failures(self, *causes: Cause) -> list[Share]:
        """For one of these causes, or for any."""
        return list(self.where(lambda outcome: outcome.status == "fails" and (not causes or outcome.cause in causes)))

    def failing(self, *causes: Cause) -> list[Fatbin]:
        return [fatbin for share in self.failures(*causes) for fatbin in share.fatbins if fatbin.counts]

    @property
    def nothing_runs(self) -> bool:
        """Whether every fatbin with kernels is known to fail. Code that it loads by itself cannot make up for that."""
        registered = [share for share in self.shares if not share.is_embedded]
        if all(share.outcome.status != "fails" for share in self.shares):
            return False
        for shares, matters in ((registered, _has_kernels), (self.shares, _has_kernels), (self.shares, _counts)):
            if any(matters(share) for share in shares if share.outcome.status != "fails"):
                return False
            if any(map(matters, shares)):
                return True
        return False

    @property
    def support(self) -> Support | None:
        """None where no kernel or variable depends on the GPU."""
        if self.has("fails") and self.runs:
            return "partial"
        ranked: dict[Status, Support] = {"unknown": "unknown", "fails": "no", "jit": "jit", "native": "native"}
        return next((support for status, support in ranked.items() if self.has(status)), None)

    def oldest_driver(self, runtime_floor: int | None) -> int | None:
        images = {share.outcome.image for share in self.where(lambda outcome: outcome.runs) if share.outcome.image}
        floors = [runtime_floor, cuda.branch_for_gpu(self.capability)]
        for image in images:
            if image.kind == "ptx":
                floors.append(cuda.branch_for_ptx(image.version))
            if image.stream.codec == "zstd":
                floors.append(cuda.branch_for_zstd())
            if image.concatenated:
                floors.append(cuda.branch_for_concatenated())
        return max(filter(None, floors)) if images and None not in floors else None


def _has_kernels(share: Share) -> bool:
    return any(fatbin.counts and fatbin.has_kernels for fatbin in share.fatbins)


def _counts(share: Share) -> bool:
    return share.counts


def coverage(binary: Binary, capability: int, driver: Driver | None = None, embedded: bool = True) -> Coverage:
    """Without `embedded`, the file's data is not searched for more code."""
    return current_run().once(_coverage, binary, capability, driver, embedded)


def _coverage(binary: Binary, capability: int, driver: Driver | None, embedded: bool) -> Coverage:
    shares = []
    for first, *others in alike_fatbins(binary, embedded):
        found = outcomes(first, capability, driver)
        shares += [Share(outcome, [part, *others]) for part, outcome in found.items()]
    return Coverage(capability, shares)


def alike_fatbins(binary: Binary, embedded: bool = True) -> list[list[Fatbin]]:
    """What the driver will be asked to load, in lists that fare alike on every GPU."""
    once = current_run().once
    return [*once(_registered_alike, binary), *(once(_embedded_alike, binary) if embedded else ())]


def _registered_alike(binary: Binary) -> list[list[Fatbin]]:
    return _grouped(binary.loaded_fatbins)


def _embedded_alike(binary: Binary) -> list[list[Fatbin]]:
    return _grouped(binary.embedded)


def _grouped(fatbins: Iterable[Fatbin]) -> list[list[Fatbin]]:
    alike: dict[object, list[Fatbin]] = {}
    for fatbin in sorted(fatbins, key=lambda fatbin: fatbin.container.size):
        is_linked = fatbin.inputs or fatbin.input_ids or fatbin.role == "relocatable" or fatbin.container.damage
        storage = tuple([(image.stream.codec, image.concatenated) for image in fatbin.images])
        alike.setdefault(fatbin if is_linked else (fatbin.targets, storage, fatbin.is_bare), []).append(fatbin)
    return list(alike.values())
