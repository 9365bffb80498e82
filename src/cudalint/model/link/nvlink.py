"""One run of nvlink: it merges its inputs' symbols, drops what the host does not need, and lays out the rest."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from cudalint.binary import Fatbin, ObjectFile
from cudalint.formats import linkage, payload
from cudalint.formats.cubin import Cubin
from cudalint.formats.device_code import Toolkit
from cudalint.formats.fatbin import Image
from cudalint.formats.linkage import DeviceSymbol, Linkage
from cudalint.model.link.device_symbols import is_built_in
from cudalint.model.link.host_info import HostInfo
from cudalint.support.graphs import reachable

CONSTANT_BYTES, STATIC_SHARED_BYTES, MOST_REGISTERS = 0x10000, 0xC000, 255
_LAST_SEEN_TO_KEEP_CONSTANTS = (12, 0)


class Unit:
    """One object's device code, as one run takes it."""

    def __init__(self, file: ObjectFile, fatbin: Fatbin, image: Image, is_optimised: bool) -> None:
        """`is_optimised`: nvlink takes its LTO-IR, for which `image` stands in."""
        self.file, self.fatbin, self.image, self.is_optimised = file, fatbin, image, is_optimised

    @cached_property
    def linkage(self) -> Linkage:
        code = self.fatbin.code(self.image)
        if isinstance(code, Cubin):
            return linkage.of_cubin(code)
        return linkage.of_ptx(code, payload.payload(self.fatbin.source, self.image).whole("a PTX image"))


class Mention(NamedTuple):
    """A symbol, as one unit defines or declares it."""

    unit: Unit
    name: str

    @property
    def symbol(self) -> DeviceSymbol:
        return self.unit.linkage.symbols[self.name]


class Clash(NamedTuple):
    kind: Literal["twice", "size", "space", "prototype"]
    first: Mention
    second: Mention


class Overflow(NamedTuple):
    """Too much memory of one kind."""

    variables: list[Mention]
    """Largest first."""

    @property
    def size(self) -> int:
        return sum(variable.symbol.size for variable in self.variables)


class Call(NamedTuple):
    kernel: Mention
    callee: Mention


class NvlinkRun:
    def __init__(self, units: Sequence[Unit], host_info: HostInfo, is_specific: bool, toolkit: Toolkit | None) -> None:
        """`is_specific`: it is for one architecture or family alone, as with sm_90a."""
        self.units, self._host_info, self._is_specific = units, host_info, is_specific
        self._drops_constants = toolkit is None or toolkit > _LAST_SEEN_TO_KEEP_CONSTANTS

    @cached_property
    def _mentions(self) -> Mapping[str, list[Mention]]:
        found: dict[str, list[Mention]] = {}
        for unit in self.units:
            for name, symbol in unit.linkage.symbols.items():
                if symbol.binding != "local" and not is_built_in(name):
                    found.setdefault(name, []).append(Mention(unit, name))
        return found

    @cached_property
    def _definitions(self) -> Mapping[str, Mention]:
        """A strong definition wins, and else the first weak one."""
        return {
            name: min(defined, key=lambda mention: mention.symbol.binding != "strong")
            for name, mentions in self._mentions.items()
            if (defined := [mention for mention in mentions if mention.symbol.binding != "undefined"])
        }

    @cached_property
    def clashes(self) -> list[Clash]:
        """These stop the merge, so they count even in code that would be dropped."""
        found = []
        for name, mentions in self._mentions.items():
            first = self._definitions.get(name, mentions[0])
            others = [mention for mention in mentions if mention != first]
            found += [Clash(kind, first, other) for other in others if (kind := _clash(first, other))]
        return found

    def _resolve(self, unit: Unit, names: Iterable[str]) -> Iterator[Mention]:
        for name in sorted(names):
            symbol = unit.linkage.symbols.get(name)
            if symbol and symbol.binding == "local":
                yield Mention(unit, name)
            elif name in self._definitions:
                yield self._definitions[name]

    def _named_by(self, mention: Mention) -> Iterator[Mention]:
        return self._resolve(mention.unit, mention.unit.linkage.references.get(mention.name, ()))

    def _called_by(self, function: Mention) -> Iterator[Mention]:
        own = function.unit.linkage
        yield from self._resolve(function.unit, own.calls.get(function.name, ()))
        for prototype in own.calls_by_pointer.get(function.name, ()):
            yield from self._pointer_targets.get(prototype, ())

    @cached_property
    def _pointer_targets(self) -> Mapping[str, list[Mention]]:
        found: dict[str, list[Mention]] = {}
        for unit in self.units:
            for prototype, names in unit.linkage.addresses_taken.items():
                found.setdefault(prototype, []).extend(m for m in self._resolve(unit, names) if m in self._kept)
        return {prototype: [m for m in targets if m.symbol.space == "function"] for prototype, targets in found.items()}

    @cached_property
    def _kept(self) -> Mapping[Mention, object]:
        everything = (mention for unit in self.units for mention in self._resolve(unit, unit.linkage.symbols))
        return reachable(filter(self._is_kept_unused, everything), self._named_by)

    def _is_kept_unused(self, mention: Mention) -> bool:
        match mention.symbol.space:
            case "kernel":
                return self._host_info.keeps_kernel(mention.name)
            case "function" | "__shared__":
                return False
        is_dropped = self._drops_constants or mention.unit.is_optimised
        return not is_dropped or self._host_info.keeps_variable(mention.name)

    @property
    def _kernels(self) -> list[Mention]:
        return [mention for mention in self._kept if mention.symbol.space == "kernel"]

    def constant_overflow(self) -> Overflow | None:
        found = _overflow(mention for mention in self._kept if mention.symbol.space == "__constant__")
        return found if found.size > CONSTANT_BYTES else None

    def shared_overflows(self) -> Iterator[tuple[Mention, Overflow]]:
        """Code for one architecture alone may fill all the shared memory of its GPU, and is not judged."""
        for kernel in () if self._is_specific else self._kernels:
            named = {
                mention for function in reachable([kernel], self._called_by) for mention in self._named_by(function)
            }
            found = _overflow(mention for mention in named if mention.symbol.space == "__shared__")
            if found.size > STATIC_SHARED_BYTES:
                yield kernel, found

    @cached_property
    def bounded_calls(self) -> list[Call]:
        """From each kernel with a limit on its registers, to the functions that were compiled apart from it."""
        return [
            Call(kernel, callee)
            for kernel in self._kernels
            if (kernel.symbol.register_limit or MOST_REGISTERS) < MOST_REGISTERS
            for callee in reachable([kernel], self._called_by)
            if callee.unit is not kernel.unit and not (callee.unit.is_optimised and kernel.unit.is_optimised)
        ]


def _overflow(variables: Iterable[Mention]) -> Overflow:
    return Overflow(sorted(variables, key=lambda variable: (-variable.symbol.size, variable.name)))


def _clash(first: Mention, second: Mention) -> Literal["twice", "size", "space", "prototype"] | None:
    one, other = first.symbol, second.symbol
    if one.binding == other.binding == "strong":
        return "twice"
    if first.unit.is_optimised and second.unit.is_optimised and "undefined" not in (one.binding, other.binding):
        return None
    if one.size and other.size and one.size != other.size and one.space != "__shared__":
        return "size"
    is_optimised = first.unit.is_optimised or second.unit.is_optimised
    if {one.space, other.space} == {"__device__", "__constant__"} and not is_optimised:
        return "space"
    return "prototype" if one.prototype and other.prototype and one.prototype != other.prototype else None
