"""The sizes that each side of a launch gives a kernel's parameters."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from cudalint.binary import Fatbin
from cudalint.binary.host_file import HostFile
from cudalint.formats.cubin import Cubin
from cudalint.formats.debug_sections import ENTRIES, has_too_many_entries
from cudalint.formats.fatbin import Image
from cudalint.formats.kernel_table import parameters_by_kernel
from cudalint.formats.payload import borrowed_payload
from cudalint.model.launch.kernel_needs import read_digests
from cudalint.support.context import current_run
from cudalint.support.parallel import in_parallel

_INNER_STUB = "__device_stub_"


class Difference(NamedTuple):
    kernel: str
    position: int
    """Of the first parameter that differs, from 1."""
    one: int
    other: int


def difference(kernel: str, ones: Iterable[int | None], others: Iterable[int | None]) -> Difference | None:
    pairs = enumerate(zip(ones, others, strict=False), 1)
    return next(
        (Difference(kernel, at, one, other) for at, (one, other) in pairs if one and other and one != other), None
    )


def sizes_in(fatbin: Fatbin, image: Image) -> dict[str, tuple[int, ...]]:
    if image.kind == "cubin":
        return parameters_by_kernel(Cubin(borrowed_payload(fatbin.source, image)))
    code = fatbin.code(image)
    return {kernel: code.resources(kernel).parameters for kernel in code.kernels}


def differences(one: dict[str, tuple[int, ...]], other: dict[str, tuple[int, ...]]) -> list[Difference]:
    return list(filter(None, (difference(name, one[name], other[name]) for name in sorted(one.keys() & other.keys()))))


def between_images(fatbins: list[Fatbin]) -> Iterator[tuple[Fatbin, Image, Image, list[Difference]]]:
    """For each fatbin, the first two images that disagree."""
    several = [fatbin for fatbin in fatbins if len({image.arch for image in fatbin.readable_images}) > 1]
    if current_run().shortcuts:
        read_digests(several)
        several = list(filter(_may_disagree, several))
    size = sum(image.size for fatbin in several for image in fatbin.readable_images)
    for fatbin, found in zip(several, in_parallel(_first_disagreement, several, size), strict=True):
        if found:
            yield fatbin, *found


def _may_disagree(fatbin: Fatbin) -> bool:
    """PTX for an architecture that has a cubin too was compiled in the same pass."""
    digests = fatbin.digests
    only_ptx = {image.arch for image in fatbin.readable_images} - {image.arch for image in digests}
    return bool(only_ptx) or len({frozenset(digest.parameters.items()) for digest in digests.values()}) > 1


def _first_disagreement(fatbin: Fatbin) -> tuple[Image, Image, list[Difference]] | None:
    first, *others = {image.arch: image for image in reversed(fatbin.readable_images)}.values()
    sizes = sizes_in(fatbin, first)
    for image in others:
        if found := differences(sizes, sizes_in(fatbin, image)):
            return first, image, found
    return None


def against_link(link: Fatbin, part: Fatbin) -> list[Difference]:
    """Between a -dc fatbin and the device link that should have been made from it."""
    for linked in link.readable_images:
        for image in (image for image in part.readable_images if image.arch == linked.arch):
            return differences(
                sizes_in(part, image), current_run().recent((sizes_in, link, linked), partial(sizes_in, link, linked))
            )
    return []


def against_host(file: HostFile, fatbins: Iterable[Fatbin]) -> list[Difference]:
    """Only where the host's code was compiled with -g."""
    if ENTRIES not in file.elf.by_name or has_too_many_entries(file.elf):
        return []
    from cudalint.formats.dwarf_parameters import parameter_sizes

    holders = {name: fatbin for fatbin in fatbins for name in fatbin.registration.kernels if fatbin.readable_images}
    # A static kernel has another name on the host, but its inner stub has the device's.
    kernels = {spelling: name for name in holders for spelling in (name, _INNER_STUB + name)}
    declared = parameter_sizes(file.elf, kernels) if kernels else {}
    found = {}
    for spelling in sorted(declared, key=lambda spelling: holders[kernels[spelling]].container.offset):
        kernel = kernels[spelling]
        code = holders[kernel].code(holders[kernel].readable_images[0])
        on_device = code.resources(kernel).parameters if kernel in code.kernels else ()
        for on_host in (sizes for sizes in declared[spelling] if len(sizes) == len(on_device)):
            if differing := difference(kernel, on_host, on_device):
                found[kernel] = differing
    return list(found.values())
