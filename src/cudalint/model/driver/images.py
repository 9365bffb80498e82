"""Which image the driver takes for a GPU, or which error it gives.

For each fatbin it takes a cubin that fits; else it compiles PTX for that GPU or an older one, if it knows the PTX's
ISA version. If a device-linked fatbin has no cubin that fits, it links again from the fatbin's inputs, leaving out
those that have nothing for the GPU.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from cudalint import cuda
from cudalint.binary import Fatbin
from cudalint.binary.fatbin import Targets, targets_in
from cudalint.cuda import Driver
from cudalint.formats.fatbin import Image

NO_KERNEL_IMAGE, INVALID_PTX, PTX_TOO_NEW, LINK_FAILED, NOT_FOUND = 209, 218, 222, 300, 500

Status = Literal["native", "jit", "unknown", "fails"]
Cause = Literal["", "no-image", "ptx-too-new", "inputs-too-new", "undefined-symbol", "left-out", "concatenated"]


class Outcome(NamedTuple):
    status: Status
    image: Image | None = None
    """The image that is taken, or the PTX that is too new. None where the driver links again."""
    cause: Cause = ""
    error: int = 0
    """The CUDA error that a launch gets."""
    symbols: tuple[str, ...] = ()
    """For "undefined-symbol", those symbols."""

    @property
    def runs(self) -> bool:
        return self.status in ("native", "jit")


_NO_IMAGE = Outcome("fails", None, "no-image", NO_KERNEL_IMAGE)


def choose(images: Sequence[Image], capability: int, driver: Driver | None, targets: Targets = ()) -> Outcome:
    """What the driver does with one container. Without a driver, one that is new enough is assumed.

    `targets` are those of the images, for a caller that has them at hand.
    """
    index, status = _choose(targets or targets_in(images), capability, driver)
    if (
        driver
        and index is not None
        and images[index].concatenated
        and not (known := cuda.driver_reads_concatenated(driver))
    ):
        plain = choose([image for image in images if not image.concatenated], capability, driver)
        failure = Outcome("fails", None, "concatenated", NO_KERNEL_IMAGE)
        return plain if plain.runs else Outcome("unknown") if known is None else failure
    if status != "fails":
        return Outcome(status, None if index is None else images[index])
    if index is None:
        return _NO_IMAGE
    return Outcome(status, images[index], "ptx-too-new", PTX_TOO_NEW)


@lru_cache(maxsize=4096)
def _choose(targets: Targets, capability: int, driver: Driver | None) -> tuple[int | None, Status]:
    """Cached, since the thousands of fatbins in a library have only a few lists of targets among them."""
    unsure = False
    too_new = None
    best_first = sorted(enumerate(targets), key=lambda item: (item[1][0] == "cubin", *item[1][1:3]), reverse=True)
    for index, (kind, arch, suffix, version) in best_first:
        if kind == "cubin":
            if fits := cuda.cubin_runs_on(arch, suffix, capability):
                return index, "native"
        elif kind == "ptx":
            if fits := cuda.ptx_runs_on(arch, suffix, capability):
                if fits := driver is None or cuda.driver_reads_ptx(driver, version):
                    return index, "jit"
                too_new = index if too_new is None else too_new
        else:
            fits = False if kind == "lto" else None
        unsure = unsure or fits is None
    return (None, "unknown") if unsure else (too_new, "fails")


def outcomes(fatbin: Fatbin, capability: int, driver: Driver | None) -> dict[Fatbin, Outcome]:
    """The fate of one of `Binary.loaded_fatbins`; for a device link, that of each input, as they can differ."""
    own = choose(fatbin.images, capability, driver, fatbin.targets)
    if fatbin.container.damage:
        return {fatbin: Outcome("unknown")}
    if own is _NO_IMAGE and fatbin.is_bare and fatbin.images[0].kind == "ptx":
        return {fatbin: own._replace(error=INVALID_PTX)}
    if not fatbin.inputs:
        awaits_link = fatbin.role in ("relocatable", "embedded") and any(
            image.kind == "lto" and image.arch <= capability for image in fatbin.images
        )
        # Inputs in another file are out of view, and LTO-IR becomes a cubin in the device link.
        return {fatbin: Outcome("unknown") if not own.runs and (awaits_link or fatbin.input_ids) else own}
    if own.runs and own.image:
        return {part: _in_linked_image(fatbin, own, own.image, part) for part in fatbin.inputs}
    if own.status == "unknown":
        return dict.fromkeys(fatbin.inputs, own)
    return _link_again(fatbin, capability, driver)


def offered_to_link(fatbin: Fatbin, arch: int) -> Image | None:
    """The image that nvlink takes from a -dc object when it links for an architecture."""
    plain = [image._replace(suffix="") if image.arch == arch else image for image in fatbin.images]
    chosen = choose(plain, arch, None).image
    if chosen is None:
        return next((image for image in fatbin.images if image.kind == "lto" and image.arch <= arch), None)
    return fatbin.images[plain.index(chosen)]


def _in_linked_image(link: Fatbin, outcome: Outcome, image: Image, part: Fatbin) -> Outcome:
    """nvlink only warns about an input that lacks its architecture, and writes a cubin without it."""
    offered = offered_to_link(part, image.arch)
    if not part.images or (offered and offered.kind != "ptx") or not link.kernels_in(image).isdisjoint(part.kernels):
        return outcome
    return Outcome("fails", None, "left-out", NOT_FOUND) if part.kernels else outcome


def _link_again(link: Fatbin, capability: int, driver: Driver | None) -> dict[Fatbin, Outcome]:
    chosen = {part: choose(part.images, capability, driver) for part in link.inputs}
    taken = {part: outcome.image for part, outcome in chosen.items() if outcome.runs and outcome.image}
    if not any(part.images for part in link.inputs):
        return dict.fromkeys(chosen, _NO_IMAGE)
    for part, outcome in chosen.items():
        if outcome.status == "unknown" or outcome.cause == "ptx-too-new":
            return dict.fromkeys(chosen, outcome)
        if driver and outcome.status == "native" and not part.is_device_runtime:
            branch = cuda.branch_for_toolkit(part.toolkit) if part.toolkit else None
            if branch is None:
                return dict.fromkeys(chosen, Outcome("unknown"))
            if branch > driver.branch:
                return dict.fromkeys(chosen, Outcome("fails", None, "inputs-too-new", NO_KERNEL_IMAGE))
    # With every input there, an undefined symbol has nothing to do with the GPU.
    partial = len(taken) < len(chosen) and len(link.inputs) == len(link.input_ids)
    if partial and (missing := _undefined_among(taken)):
        return dict.fromkeys(chosen, Outcome("fails", None, "undefined-symbol", LINK_FAILED, missing))
    left_out = Outcome("fails", None, "no-image", NOT_FOUND)
    return {part: outcome if part in taken else left_out for part, outcome in chosen.items()}


def _undefined_among(inputs: Mapping[Fatbin, Image]) -> tuple[str, ...]:
    from cudalint.model.link.device_symbols import unresolved

    return tuple(name for name, found in unresolved(inputs, with_device_runtime=True).items() if found.fatal)
