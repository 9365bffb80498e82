"""Whether two units hold the same code for a kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from cudalint.binary.unit import Copy, Unit
from cudalint.formats.device_code import DeviceCode
from cudalint.formats.fatbin import Image
from cudalint.lazy import in_parallel

Pair = tuple[Copy, Copy]
_Sample = tuple[Copy, Image]


def compare(pairs: Iterable[Pair]) -> dict[Pair, bool | None]:
    """True for the same code; None if the two share no target, or an image lacks the kernel."""
    verdicts: dict[Pair, bool | None] = dict.fromkeys(pairs)
    undecided = {pair: samples for pair in verdicts if (samples := _samples(pair))}
    readers: list[Callable[[DeviceCode, str], bytes]] = [
        lambda code, kernel: code.body(kernel),
        lambda code, kernel: code.portable_body(kernel),
    ]
    for read in readers:
        digests = _digests((sample for samples in undecided.values() for sample in samples), read)
        for pair, (one, other) in undecided.items():
            if one in digests and other in digests:
                verdicts[pair] = digests[one] == digests[other]
        undecided = {pair: samples for pair, samples in undecided.items() if verdicts[pair] is False}
    return verdicts


def _samples(pair: Pair) -> tuple[_Sample, _Sample] | None:
    """Their images for the newest target that both have."""
    one, other = (
        {(i.kind == "cubin", i.arch, i.suffix): i for i in copy.unit.readable_images} for copy in pair
    )
    target = max(one.keys() & other.keys(), default=None)
    return ((pair[0], one[target]), (pair[1], other[target])) if target else None


def _digests(samples: Iterable[_Sample], read: Callable[[DeviceCode, str], bytes]) -> dict[_Sample, int]:
    wanted: dict[tuple[Unit, Image], set[str]] = {}
    for (unit, kernel), image in samples:
        wanted.setdefault((unit, image), set()).add(kernel)

    def digest(place: tuple[Unit, Image]) -> dict[_Sample, int]:
        unit, image = place
        code = unit.code(image)
        return {
            (Copy(unit, name), image): hash(read(code, name))
            for name in wanted[place]
            if name in code.kernels
        }

    return {sample: value for found in in_parallel(digest, list(wanted)) for sample, value in found.items()}
