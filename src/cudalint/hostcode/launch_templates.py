"""A template's instances mostly differ only in the addresses that they name, so one of them is read for all."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from cudalint.hostcode.effects import NO_EFFECTS
from cudalint.hostcode.launch_patterns import FileFacts, Patterns, UnclearError
from cudalint.hostcode.launch_sizes import Sizes
from cudalint.hostcode.x86_64_listing import Listing

_WIDEST_LOAD = 16


class Outline(NamedTuple):
    stub: int
    """0 if it is not known."""
    sizes: Sizes
    has_alternative: bool = False


class Route(NamedTuple):
    """A launch of which callers may know more."""

    stub: int
    site: int
    ends: tuple[int, ...]
    """The address of each call that leads to it, outermost first, and then of the last instruction that tells of it."""


class Template:
    """One function that has been read, and that stands for those whose bytes are the same wherever it was read."""

    def __init__(self, file: FileFacts, listing: Listing, offsets: tuple[int, ...]) -> None:
        self._file = file
        self._listing = listing
        self._patterns = Patterns(file, listing)
        try:
            self._patterns.read(offsets)
            self._is_clear = True
        except UnclearError:
            self._is_clear = False

    @cached_property
    def _runs(self) -> list[range]:
        """The instructions that were looked at."""
        runs: list[range] = []
        for first, last in sorted([*self._listing.seen, *([site, site] for site in self._patterns.sites)]):
            if runs and first <= runs[-1].stop:
                runs[-1] = range(runs[-1].start, max(runs[-1].stop, last + 1))
            elif first <= last:
                runs.append(range(first, last + 1))
        return runs

    @cached_property
    def _fields(self) -> dict[int, tuple[int, int]]:
        return self._listing.fields(number for run in self._runs for number in run)

    @cached_property
    def _mask_and_bytes(self) -> tuple[int, int]:
        listing = self._listing
        mask = bytearray(len(listing.code))
        for run in self._runs:
            first, end = listing.offsets_of(run)
            mask[first:end] = b"\xff" * (end - first)
        for field, _ in self._fields.values():
            mask[field : field + 4] = bytes(4)
        kept = int.from_bytes(mask, "little")
        return kept, int.from_bytes(listing.code, "little") & kept

    def _named_in(self, body: bytes, start: int, number: int) -> int:
        """What an instruction names in a function that this one stands for."""
        if start == self._listing.start:
            return self._listing.named(number)
        if number not in self._fields:
            return (own := self._listing.named(number)) and own - self._listing.start + start
        field, end = self._fields[number]
        return start + end + int.from_bytes(body[field : field + 4], "little", signed=True)

    def stands_for(self, body: bytes, start: int) -> bool:
        mask, own_bytes = self._mask_and_bytes
        if int.from_bytes(body, "little") & mask != own_bytes:
            return False
        patterns, own = self._patterns, self._listing.named
        facts: tuple[tuple[Iterable[int], Callable[[int], object]], ...] = (
            (patterns.sites, self._file.names.get),
            (patterns.passed_calls, self._file.effects.of),
            (patterns.followed_calls, self._followed),
            (patterns.loads, self._loaded),
        )
        return all(
            fact(own(number)) == fact(theirs)
            for numbers, fact in facts
            for number in numbers
            if (theirs := self._named_in(body, start, number)) != own(number)
        )

    def _followed(self, target: int) -> object:
        _, name, body = self._file.code.callee(target)
        return name or (self._file.code.is_small(body) if self._file.effects.of(target) == NO_EFFECTS else body)

    def _loaded(self, address: int) -> bytes | None:
        space = self._file.code.space
        return space.read(address, _WIDEST_LOAD) if space.is_constant(address) else None

    def outlines_of(self, body: bytes, start: int) -> tuple[list[Outline], list[Route]] | None:
        if not self._is_clear:
            return None

        def stub(naming: int | None) -> int | None:
            """None where this function names a stub, and the other does not."""
            if naming is None:
                return 0
            target = self._named_in(body, start, naming)
            return self._file.stub_at(target, bool(self._listing.flow(naming))) or None

        opt_ins = [(stub(naming), size) for naming, size in self._patterns.opt_ins]
        outlines, routes = [], []
        for sizes, site, naming, end, needs_caller, has_alternative in self._patterns.launches:
            if (kernel := stub(naming)) is None:
                return None
            if opt_ins:
                allowed = _opt_ins_of(kernel, sizes, opt_ins)
                outlines += [Outline(kernel, sizes._replace(opt_in=size), has_alternative) for size in allowed]
            else:
                outlines.append(Outline(kernel, sizes, has_alternative))
            if needs_caller:
                shift = start - self._listing.start
                routes.append(Route(kernel, self._listing.address(site) + shift, (self._listing.address(end) + shift,)))
        return outlines, routes


def _opt_ins_of(stub: int, sizes: Sizes, opt_ins: list[tuple[int | None, int | None]]) -> set[int | None]:
    """Each that may be in force for the launch. A size that varies allows it, and None stands for no opt-in."""
    own = {sizes.shared if size is None else size for kernel, size in opt_ins if stub and kernel == stub}
    return own | {None} if not own or not all(kernel for kernel, _ in opt_ins) else own
