"""What a kernel needs on each GPU: the image that the driver takes there, and what that says."""

from collections.abc import Container, Iterable
from operator import attrgetter
from typing import NamedTuple

from cudalint.binary import Binary, Fatbin
from cudalint.cuda import Gpu
from cudalint.formats import sass
from cudalint.formats.cubin import Cubin
from cudalint.formats.device_code import DeviceCode, Habits, Resources
from cudalint.formats.fatbin import Image
from cudalint.formats.kernel_table import plain_kernels
from cudalint.formats.payload import borrowed_payload
from cudalint.model.driver.images import choose
from cudalint.support.context import current_run
from cudalint.support.parallel import in_parallel


class Needs(NamedTuple):
    resources: Resources = Resources()
    habits: Habits = Habits()


def links_of(binary: Binary) -> dict[Fatbin, Fatbin]:
    """The device link that each of its -dc fatbins went into."""
    return {part: link for link in binary.fatbins for part in link.inputs}


def code_holder(binary: Binary, fatbin: Fatbin) -> Fatbin:
    """The fatbin from which the driver takes this one's kernels."""
    link = current_run().once(links_of, binary).get(fatbin)
    return link if link and link.images else fatbin


def built_for(fatbin: Fatbin) -> list[Gpu]:
    return [Gpu(arch, f"sm_{arch}") for arch in sorted({image.arch for image in fatbin.readable_images})]


def image_for(fatbin: Fatbin, gpu: Gpu) -> Image | None:
    outcome = choose(fatbin.images, gpu.capability, None, fatbin.targets)
    return outcome.image if outcome.runs and outcome.image in fatbin.readable_images else None


def shows_habits(image: Image) -> bool:
    """Unoptimised and old machine code hides a kernel's habits, which its PTX still shows."""
    return image.kind != "cubin" or (not image.debug and image.arch >= sass.FIRST_WIDE_ARCH)


def needs_in(
    fatbin: Fatbin, image: Image, kernels: Iterable[str], given_shared: Container[str] = ()
) -> dict[str, Needs]:
    """Only what a launch can be refused for, so that many kernels have the same.

    `given_shared` are kernels that no launch is known to leave without dynamic shared memory.
    """
    if image.kind == "cubin" and shows_habits(image):
        cubin = Cubin(borrowed_payload(fatbin.source, image))
        plain = plain_kernels(cubin, given_shared) if current_run().shortcuts else {}
        return {
            kernel: Needs(plain[kernel]) if kernel in plain else _needs_of(kernel, cubin, cubin)
            for kernel in kernels
            if kernel in plain or kernel in cubin.kernels
        }
    same = (other for other in fatbin.readable_images if other.kind == "ptx" and other.arch == image.arch)
    code, ptx = fatbin.code(image), fatbin.code(image if shows_habits(image) else next(same, image))
    return {kernel: _needs_of(kernel, code, ptx) for kernel in kernels if kernel in code.kernels}


def _needs_of(kernel: str, code: DeviceCode, showing_habits: DeviceCode) -> Needs:
    resources = code.resources(kernel)._replace(parameters=(), parameter_bytes=0, reserved_shared=0, constant=0, code=0)
    return Needs(resources, showing_habits.habits(kernel) if kernel in showing_habits.kernels else Habits())


def read_digests(fatbins: Iterable[Fatbin]) -> None:
    """On all cores."""
    unread = [fatbin for fatbin in fatbins if "digests" not in vars(fatbin)]
    size = sum(image.size for fatbin in unread for image in fatbin.readable_images) // 4
    for fatbin, digests in zip(unread, in_parallel(attrgetter("digests"), unread, size), strict=True):
        fatbin.digests = digests
