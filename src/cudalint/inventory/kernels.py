"""A binary's kernels: the targets that each is built for, what it costs there, and those that its host code exports."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from fnmatch import translate
from typing import NamedTuple

from cudalint.binary import Binary, Fatbin, Module
from cudalint.cuda.limits import largest_block_with
from cudalint.formats import elf, payload
from cudalint.formats.cubin import Cubin
from cudalint.formats.fatbin import Image
from cudalint.formats.kernel_table import kernel_table
from cudalint.inventory.families import NO_KERNEL, UNREAD, family_of
from cudalint.inventory.records import Family, Kernel, KernelResources
from cudalint.support.errors import InputError
from cudalint.support.names import demangle
from cudalint.support.parallel import in_parallel

_Contents = tuple[list[tuple[str, int, KernelResources | None]], int]
"""An image's kernels, each with its bytes of code; and the bytes of all its code and data."""


class KernelFilter:
    def __init__(self, patterns: Sequence[str] = (), targets: Sequence[str] = ()) -> None:
        """A pattern matches anywhere in a name, in any case. `*` is also C++, so it may match itself."""
        choices = [choice for text in patterns for choice in (".*?" + re.escape(text), translate(f"*{text}*"))]
        self.names = re.compile("|".join(choices), re.IGNORECASE | re.DOTALL) if choices else None
        self._targets = targets

    def wants_name(self, name: str) -> bool:
        return self.names is None or bool(self.names.match(name) or self.names.match(demangle(name)))

    def wants_target(self, target: str) -> bool:
        """`sm_90` stands for `sm_90a` too."""
        return not self._targets or target in self._targets or target.rstrip("af") in self._targets

    @property
    def wants_every_target(self) -> bool:
        return not self._targets


class _Share(NamedTuple):
    """What one fatbin adds."""

    kernels: list[Kernel]
    stored: Counter[str]
    """By family, as is `code`."""
    code: Counter[str]


def in_target_order(image: Image) -> tuple[bool, str, int, str]:
    return image.kind != "cubin", image.kind, image.arch, image.suffix


def list_kernels(binary: Binary, wanted: KernelFilter, with_families: bool) -> tuple[list[Kernel], list[Family]]:
    """Without `with_families`, no kernel gets its family either."""
    fatbins = [*binary.fatbins, *binary.embedded]
    # A linked image also holds what it took from cudadevrt.
    runtimes = (fatbin for fatbin in binary.fatbins if fatbin.is_device_runtime)
    foreign = {name for fatbin in runtimes if fatbin.sample for name in fatbin.kernels_in(fatbin.sample)}
    reader = _Reader(wanted, with_families, foreign, inputs={*binary.fatbins} - {*binary.loaded_fatbins})
    size = sum(image.size for fatbin in fatbins for image in fatbin.images)
    order = {image.target: in_target_order(image) for fatbin in fatbins for image in fatbin.images}
    kernels: dict[str, Kernel] = {}
    stored, code = Counter[str](), Counter[str]()
    for share in in_parallel(reader.share_of, fatbins, size, activity=f"Reading the kernels of {binary.name}"):
        stored.update(share.stored)
        code.update(share.code)
        for kernel in share.kernels:
            if (known := kernels.setdefault(kernel["name"], kernel)) is not kernel:
                known["targets"] = sorted({*known["targets"], *kernel["targets"]}, key=order.__getitem__)
                known["resources"] += [row for row in kernel["resources"] if row not in known["resources"]]
                known["resources"].sort(key=lambda row: order[row["target"]])
    members = Counter(kernel["family"] for kernel in kernels.values())
    families = [
        Family(family=name, kernels=members[name], stored_bytes=size, code_bytes=code[name])
        for name, size in stored.most_common()
    ]
    return sorted(kernels.values(), key=lambda one: (one["demangled"].removeprefix("void "), one["name"])), families


class _Reader(NamedTuple):
    wanted: KernelFilter
    with_families: bool
    foreign: set[str]
    inputs: set[Fatbin]
    """Of device links, which settle what these leave open."""

    def share_of(self, fatbin: Fatbin) -> _Share:
        wanted, share = self.wanted, _Share([], Counter(), Counter())
        kernels = {name: self._kernel_named(name) for name in fatbin.registration.kernels}
        if wanted.names and kernels and not any(kernels.values()) and fatbin.role == "whole":
            return share
        is_final = fatbin not in self.inputs
        for image in sorted(fatbin.images, key=in_target_order):
            if not wanted.wants_target(target := image.target):
                continue
            if (contents := _contents(fatbin, image)) is None:
                share.stored[UNREAD] += image.stored_size
                continue
            for name, _, resources in contents[0]:
                if kernel := kernels[name] if name in kernels else kernels.setdefault(name, self._kernel_named(name)):
                    if target not in kernel["targets"]:
                        kernel["targets"].append(target)
                    if resources and is_final:
                        kernel["resources"].append(resources)
            if self.with_families:
                _add_bytes(share, image, contents, kernels, is_final)
        if wanted.names:
            del share.stored[NO_KERNEL], share.stored[UNREAD]
        share.kernels.extend(one for one in kernels.values() if one and (one["targets"] or wanted.wants_every_target))
        return share

    def _kernel_named(self, name: str) -> Kernel | None:
        if name in self.foreign or not self.wanted.wants_name(name):
            return None
        family = family_of(name) if self.with_families else ""
        return {"name": name, "demangled": demangle(name), "family": family, "targets": [], "resources": []}


def _add_bytes(
    share: _Share, image: Image, contents: _Contents, kernels: Mapping[str, Kernel | None], is_final: bool
) -> None:
    """Names, tables and compression are shared out among the families in proportion to their code."""
    found, whole = contents
    weights = Counter[str]()
    for name, size, _ in found:
        if kernel := kernels[name]:
            weights[kernel["family"]] += size
    if image.kind == "cubin" and is_final:
        share.code.update(weights)
    parts = {family: image.stored_size * weight // (whole or 1) for family, weight in weights.items()}
    share.stored.update(parts)
    share.stored[NO_KERNEL] += image.stored_size - sum(parts.values())


def _contents(fatbin: Fatbin, image: Image) -> _Contents | None:
    try:
        return _kernels_in(fatbin, image) if image in fatbin.readable_images else None
    except InputError:
        if fatbin.role != "embedded":
            raise
        return None  # A program may finish or decode such code before it loads it.


def _kernels_in(fatbin: Fatbin, image: Image) -> _Contents:
    if image.kind == "ptx":
        from cudalint.formats.ptx import Ptx

        sizes = Ptx(payload.payload(fatbin.source, image), None).kernel_sizes
        return [(name, size, None) for name, size in sizes.items()], image.size
    table = kernel_table(Cubin(payload.borrowed_payload(fatbin.source, image)))
    target, arch = image.target, image.arch
    found: list[tuple[str, int, KernelResources | None]] = []
    for name, (registers, stack, shared, constant, parameters, bounds, code) in table.kernels:
        resources: KernelResources = {
            "target": target,
            "registers": registers,
            "stack_bytes": stack,
            "shared_bytes": shared,
            "constant_bytes": constant,
            "user_constant_bytes": table.user_constants,
            "parameter_bytes": parameters,
            "launch_bounds": bounds,
            "largest_block": largest_block_with(registers, bounds, arch),
            "code_bytes": code,
        }
        found.append((name, code, resources))
    return found, table.other_bytes + sum(size for _, size, _ in found)


def exported_kernels(binary: Binary) -> list[str]:
    """The kernels whose host stubs a shared library offers to other modules."""
    if not isinstance(binary, Module) or binary.is_executable or not binary.fatbins:
        return []
    symbols, stubs = binary.dynamic.symbols, binary.stubs
    at_stubs = symbols.pick(number for number, address in enumerate(symbols.values) if address in stubs)
    exported = (symbol for symbol in at_stubs.values() if symbol.visible and symbol.kind == elf.STT_FUNC)
    return sorted({name for symbol in exported if symbol.defined for _, name in stubs[symbol.value]})
