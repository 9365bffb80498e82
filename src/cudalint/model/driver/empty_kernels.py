"""Kernels whose body an architecture guard left out, or replaced by a stand-in that only prints, traps or asserts."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import NamedTuple

from cudalint.binary import Binary, Fatbin
from cudalint.formats.device_code import IdleBody
from cudalint.formats.fatbin import Image
from cudalint.support.parallel import in_parallel

_OLDEST_READ_ARCH = 50  # Kepler's machine code is not read.


class StandIn(NamedTuple):
    kernel: str
    body: IdleBody
    image: Image
    real: Image | None
    """An image that has a real body for it, if any does."""


class _Bodies(NamedTuple):
    idle: Mapping[str, IdleBody]
    real: frozenset[str]


def compiled_fatbins(binary: Binary) -> list[Fatbin]:
    """A linked cubin holds the same code as its inputs, which are smaller to unpack."""
    return [
        fatbin for fatbin in binary.fatbins if fatbin.has_kernels and not any(part.images for part in fatbin.inputs)
    ]


def stand_ins(chosen: Iterable[tuple[Fatbin, Image]]) -> dict[tuple[Fatbin, Image], list[StandIn]]:
    """For each of these images. A kernel that is just empty for every GPU is left out: that is how it was written."""
    by_fatbin: dict[Fatbin, list[Image]] = {}
    for fatbin, image in dict.fromkeys(chosen):
        if image in fatbin.readable_images and _is_read(image):
            by_fatbin.setdefault(fatbin, []).append(image)
    sizes = {fatbin: sum(image.size for image in images) for fatbin, images in by_fatbin.items()}
    fatbins = sorted(sizes, key=sizes.__getitem__, reverse=True)
    found = in_parallel(lambda fatbin: _in_fatbin(fatbin, by_fatbin[fatbin]), fatbins, sum(sizes.values()))
    return {
        (fatbin, image): ones
        for fatbin, by_image in zip(fatbins, found, strict=True)
        for image, ones in zip(by_fatbin[fatbin], by_image, strict=True)
    }


def _is_read(image: Image) -> bool:
    return image.kind == "ptx" or image.arch >= _OLDEST_READ_ARCH


def _in_fatbin(fatbin: Fatbin, chosen: list[Image]) -> list[list[StandIn]]:
    @cache
    def bodies_in(image: Image) -> _Bodies:
        code = fatbin.borrowed_code(image)
        return _Bodies(idle := code.idle_kernels, code.kernel_names().difference(idle))

    return [_stand_ins(fatbin, image, bodies_in) for image in chosen]


def _stand_ins(fatbin: Fatbin, chosen: Image, bodies_in: Callable[[Image], _Bodies]) -> list[StandIn]:
    idle = bodies_in(chosen).idle
    # One that takes no arguments and does nothing is a probe, such as the one that CUB puts in every file.
    waiting = {name for name, body in idle.items() if body != IdleBody("nothing", ignores_arguments=False)}
    real: dict[str, Image] = {}
    for image in _other_images(fatbin, chosen):
        if waiting - real.keys():
            real = dict.fromkeys(waiting & bodies_in(image).real, image) | real
    return [
        StandIn(name, idle[name], chosen, real.get(name))
        for name in sorted(waiting)
        if name in real or (idle[name].does != "nothing" and idle[name].ignores_arguments)
    ]


def _other_images(fatbin: Fatbin, chosen: Image) -> list[Image]:
    """A guard has a lower or an upper bound, so the newest and the oldest come first."""
    others = [image for image in fatbin.readable_images if (image.arch, image.suffix) != (chosen.arch, chosen.suffix)]
    by_age = sorted(filter(_is_read, others), key=lambda image: (image.arch, image.kind == "cubin"))
    return list(dict.fromkeys([*by_age[-1:], *by_age]))
