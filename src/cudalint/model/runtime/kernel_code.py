"""Whether two fatbins hold the same code for a kernel."""

from collections.abc import Iterable

from cudalint.binary.fatbin import Copy, Fatbin
from cudalint.formats.fatbin import Image
from cudalint.support.parallel import in_parallel

type Pair = tuple[Copy, Copy]
_Sample = tuple[Copy, Image]


def compare(pairs: Iterable[Pair]) -> dict[Pair, bool | None]:
    """True for the same code; None if the two share no target, or an image lacks the kernel."""
    verdicts: dict[Pair, bool | None] = dict.fromkeys(pairs)
    undecided = list(verdicts)
    # ptxas can allocate registers differently for the same PTX, depending on what else is in the file.
    for kind in ("cubin", "ptx"):
        samples = {pair: found for pair in undecided if (found := _samples(pair, kind))}
        digests = _digests(sample for found in samples.values() for sample in found)
        for pair, (one, other) in samples.items():
            if one in digests and other in digests:
                verdicts[pair] = digests[one] == digests[other]
        undecided = [pair for pair in undecided if not verdicts[pair]]
    return verdicts


def _samples(pair: Pair, kind: str) -> tuple[_Sample, _Sample] | None:
    """Their images of one kind, for the newest target that both have."""
    one, other = ({(i.arch, i.suffix): i for i in copy.fatbin.readable_images if i.kind == kind} for copy in pair)
    target = max(one.keys() & other.keys(), default=None)
    return ((pair[0], one[target]), (pair[1], other[target])) if target else None


def _digests(samples: Iterable[_Sample]) -> dict[_Sample, int]:
    wanted: dict[tuple[Fatbin, Image], set[str]] = {}
    for (fatbin, kernel), image in samples:
        wanted.setdefault((fatbin, image), set()).add(kernel)

    def digest(place: tuple[Fatbin, Image]) -> dict[str, int]:
        code = place[0].code(place[1])
        return {name: hash(code.portable_body(name)) for name in wanted[place] if name in code.kernels}

    digests = in_parallel(digest, list(wanted), sum(image.size for _, image in wanted))
    return {
        (Copy(fatbin, name), image): value
        for (fatbin, image), found in zip(wanted, digests, strict=True)
        for name, value in found.items()
    }
