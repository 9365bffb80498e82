"""Takes the inventory of binaries."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from cudalint import cuda
from cudalint.binary import Binary, Fatbin, Module
from cudalint.binary.fatbin import source_file_of
from cudalint.binary.host_file import HostFile
from cudalint.binary.package_file import package_around
from cudalint.binary.pe import PeFile
from cudalint.formats import elf
from cudalint.formats.fatbin import Image
from cudalint.inputs import discover
from cudalint.inputs.records import Package
from cudalint.inventory.kernels import KernelFilter, exported_kernels, in_target_order, list_kernels
from cudalint.inventory.reading import read_each
from cudalint.inventory.records import (
    BinaryEntry,
    FatbinEntry,
    GpuSupport,
    ImageEntry,
    Inventory,
    Linkage,
    LinkState,
    PackageEntry,
    Target,
    problems,
)
from cudalint.model.driver import driver_floor
from cudalint.model.driver.coverage import alike_fatbins, coverage
from cudalint.support.context import current_run, new_run
from cudalint.support.phrases import version_text

_MOST_SAMPLES = 64
_CubinRows = dict[object, list[GpuSupport]]
"""Where bare cubins run. A package may have many thousands, of a few targets."""


class Detail(NamedTuple):
    """The parts that take long on a large library."""

    symbols: bool = False
    fatbins: bool = False
    kernels: bool = False
    families: bool = False
    kernel_filter: KernelFilter = KernelFilter()


def take_inventory(paths: Sequence[str], detail: Detail, exclude: Sequence[str] = ()) -> Inventory:
    run = current_run()
    cubin_rows: _CubinRows = {}
    with new_run(run.jobs, run.progress), discover(paths, exclude) as inputs:
        entries = list(read_each(inputs, lambda binary, package: _describe(binary, package, detail, cubin_rows)))
    around = dict.fromkeys(package_around(entry["path"]) for entry in entries)
    packages = [PackageEntry(path=path, bytes=os.path.getsize(path)) for path in around if path]
    return Inventory(binaries=entries, skipped=problems(inputs.skipped), packages=packages)


def _describe(binary: Binary, package: Package | None, detail: Detail, cubin_rows: _CubinRows) -> BinaryEntry:
    samples = _samples(binary)
    # Unpacking an image of every fatbin takes too long, and a release shows in the targets that it is given.
    sampled = samples[:_MOST_SAMPLES] + [fatbin for fatbin in binary.fatbins if fatbin.role == "relocatable"][:16]
    fatbins = [*binary.fatbins, *binary.embedded]
    toolkits = sorted({fatbin.toolkit for fatbin in sampled or binary.fatbins[:1] if fatbin.toolkit})
    libraries = _cuda_libraries(binary)
    runtime_library = next((name for name in libraries if "cudart" in name.lower()), None)
    major = max([driver_floor.runtime_major(binary) or 0, *(major for major, _ in toolkits)])
    runtime_floor = cuda.branch_for_runtime(major)
    if binary.kind == "cubin":
        key = (fatbins[0].targets, fatbins[0].counts, runtime_floor)
        gpus = cubin_rows[key] = cubin_rows.get(key) or _gpu_rows(binary, runtime_floor)
    else:
        gpus = _gpu_rows(binary, runtime_floor)
    entry = BinaryEntry(
        path=binary.name,
        package=package.name if package else None,
        kind=binary.kind,
        machine=_machine(binary),
        bytes=binary.source.size,
        fatbins=len(fatbins),
        embedded=len(binary.embedded),
        toolkits=list(map(version_text, toolkits)),
        runtime=_linkage(binary, runtime_library),
        runtime_library=runtime_library,
        cuda_libraries=libraries,
        device_link=_link_state(binary),
        debug=any(image.debug for fatbin in sampled for image in fatbin.images),
        oldest_driver=min(filter(None, (gpu["oldest_driver"] for gpu in gpus)), default=None)
        if gpus
        else runtime_floor,
        sass=_targets_with_code(binary, samples, "cubin"),
        ptx=_targets_with_code(binary, samples, "ptx"),
        targets=_sizes([image for fatbin in fatbins for image in fatbin.images]),
        gpus=gpus,
    )
    if detail.symbols:
        entry["kernel_count"] = len(binary.kernels)
        entry["exported_kernels"] = exported_kernels(binary)
    if detail.fatbins:
        entry["units"] = [_fatbin_entry(fatbin) for fatbin in fatbins]
    if detail.kernels or detail.families:
        kernels, families = list_kernels(binary, detail.kernel_filter, detail.families)
        if detail.kernels:
            entry["kernels"] = kernels
        if detail.families:
            entry["families"] = families
    return entry


def _samples(binary: Binary) -> list[Fatbin]:
    """For each list of targets, the cheapest compiled fatbin with kernels or variables."""
    compiled = (fatbins for fatbins in alike_fatbins(binary) if fatbins[0].role in ("whole", "embedded"))
    firsts = (next((fatbin for fatbin in fatbins if fatbin.images and fatbin.counts), None) for fatbins in compiled)
    return [fatbin for fatbin in firsts if fatbin]


def _gpu_rows(binary: Binary, runtime_floor: int | None) -> list[GpuSupport]:
    """Nothing, for a binary in which no kernel or variable depends on the GPU."""
    is_damaged = any(fatbin.container.damage for fatbin in binary.fatbins)
    rows = []
    for gpu in (*cuda.known_gpus(), *cuda.tegra_gpus(), cuda.future_gpu()):
        found = coverage(binary, gpu.capability)
        status = "unknown" if is_damaged and found.support != "partial" else found.support
        if status is None:
            return []
        rows.append(
            GpuSupport(
                capability=gpu.capability,
                name=gpu.name,
                generation=cuda.generation_of(gpu.capability) or "newer",
                tegra=cuda.is_tegra(gpu.capability),
                status=status,
                oldest_driver=found.oldest_driver(runtime_floor),
            )
        )
    return rows


def _machine(binary: Binary) -> str | None:
    if isinstance(binary, PeFile):
        return binary.headers.machine if binary.has_device_code else None
    host = next((part for part in binary.parts if isinstance(part, HostFile)), None)
    return elf.HOSTS.get(host.machine) if host else None


def _cuda_libraries(binary: Binary) -> list[str]:
    needed = binary.dynamic.needed if isinstance(binary, Module) else []
    if isinstance(binary, PeFile) and binary.has_device_code:
        needed = binary.headers.imports
    return sorted({name for name in needed if cuda.cuda_library(name)})


def _linkage(binary: Binary, runtime_library: str | None) -> Linkage:
    if runtime_library:
        return "shared"
    is_static = (
        binary.has_static_runtime
        if isinstance(binary, Module)
        else isinstance(binary, PeFile) and binary.has_device_code
    )
    return "static" if is_static else "none"


def _link_state(binary: Binary) -> LinkState:
    linked = {module_id for fatbin in binary.fatbins for module_id in fatbin.input_ids}
    waiting = {
        fatbin.module_id for fatbin in binary.fatbins if fatbin.role == "relocatable" and not fatbin.is_device_runtime
    }
    if waiting - linked - {""}:
        return "pending" if binary.kind in ("object", "archive") else "missing"
    return "linked" if waiting or (linked and binary.kind == "object") else "none"


def _targets_with_code(binary: Binary, samples: list[Fatbin], kind: str) -> list[str]:
    """Not those of nvcc's empty link stub. Of a device link's inputs, only the PTX adds a target."""
    fatbins = samples + [fatbin for fatbin in binary.loaded_fatbins if fatbin.inputs or fatbin.role == "relocatable"]
    if kind == "ptx":
        fatbins += [part for fatbin in binary.loaded_fatbins for part in fatbin.inputs if not part.is_device_runtime]
    images = [image for fatbin in fatbins or binary.fatbins for image in fatbin.images if image.kind == kind]
    return list(dict.fromkeys(image.target for image in sorted(images, key=in_target_order)))


def _sizes(images: list[Image]) -> list[Target]:
    alike: dict[tuple[bool, str, int, str], list[Image]] = {}
    for image in images:
        alike.setdefault(in_target_order(image), []).append(image)
    return [
        Target(
            target=group[0].target,
            kind=group[0].kind,
            images=len(group),
            stored_bytes=sum(image.stored_size for image in group),
            unpacked_bytes=sum(image.size for image in group),
        )
        for _, group in sorted(alike.items())
    ]


def _fatbin_entry(fatbin: Fatbin) -> FatbinEntry:
    recorded = next((image.source_file for image in fatbin.images if image.source_file), None)
    return FatbinEntry(
        file=fatbin.source.name,
        offset=fatbin.container.offset,
        role=fatbin.role,
        source_file=source_file_of(fatbin.module_id) if fatbin.module_id and not recorded else recorded,
        images=[
            ImageEntry(
                target=image.target,
                kind=image.kind,
                version=version_text(image.version),
                compression=image.stream.codec,
                debug=image.debug,
                stored_bytes=image.stored_size,
                unpacked_bytes=image.size,
            )
            for image in fatbin.images
        ],
    )
