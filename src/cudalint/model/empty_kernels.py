"""Kernels whose body an architecture guard left out."""

from __future__ import annotations

from cudalint.binary import Binary, Unit
from cudalint.formats.fatbin import Image
from cudalint.model.driver import choose
from cudalint.parallel import in_parallel
from cudalint.platform import Driver

_OLDEST_READ_ARCH = 50  # Kepler's machine code is not read, and so shows no body.


def compiled_out(binary: Binary, capability: int, driver: Driver | None) -> set[str]:
    """The kernels that only return or trap on this GPU, and have a body for another."""
    # A linked cubin holds the same code as its inputs, which are smaller to unpack.
    compiled = (unit for unit in binary.units if not any(part.images for part in unit.inputs))
    chosen = {
        unit: image
        for unit in sorted(compiled, key=lambda unit: unit.container.size)
        if unit.has_kernels and (image := choose(unit.images, capability, driver, unit.targets).image)
        if image in unit.readable_images and _other_images(unit, image)
    }
    size = sum(image.size for image in chosen.values())
    empty = in_parallel(lambda unit: set(unit.code(chosen[unit]).empty_kernels), list(chosen), size)
    # A header's kernel is the same in every unit, so the smallest can answer for all.
    seen: set[str] = set()
    suspects = {}
    for unit, names in zip(chosen, empty, strict=True):
        if names := names - seen:
            suspects[unit] = names
            seen |= names
    size = sum(chosen[unit].size for unit in suspects)
    found = in_parallel(lambda unit: _with_body(unit, chosen[unit], suspects[unit]), list(suspects), size)
    return set().union(*found)


def _other_images(unit: Unit, chosen: Image) -> list[Image]:
    """A guard has a lower or an upper bound, so the newest and the oldest come first."""
    others = [image for image in unit.readable_images if (image.arch, image.suffix) != (chosen.arch, chosen.suffix)]
    others = [image for image in others if image.kind == "ptx" or image.arch >= _OLDEST_READ_ARCH]
    by_age = sorted(others, key=lambda image: (image.arch, image.kind == "cubin"))
    return list(dict.fromkeys([*by_age[-1:], *by_age]))


def _with_body(unit: Unit, chosen: Image, kernels: set[str]) -> set[str]:
    found: set[str] = set()
    for image in _other_images(unit, chosen):
        if found != kernels:
            code = unit.code(image)
            found |= kernels.intersection(code.kernels).difference(code.empty_kernels)
    return found
