"""A quick look at every launch of a large x86-64 file, which tells the functions that are worth tracing.

An outline knows at least the constants that a trace would, and names at least its kernel.
"""

import math
from collections.abc import Container, Iterable, Iterator, Sequence

from cudalint.hostcode.code import HostCode
from cudalint.hostcode.launch_patterns import FileFacts
from cudalint.hostcode.launch_sizes import SET_ATTRIBUTE, sizes_of
from cudalint.hostcode.launch_templates import Outline, Route, Template
from cudalint.hostcode.launches import own_address
from cudalint.hostcode.routes import Leg, launch_along, leg_to
from cudalint.hostcode.tracker import MERE_WRAPPER
from cudalint.hostcode.x86_64_listing import Listing
from cudalint.support.parallel import in_parallel

_COST, _CALLER_COST = 100, 400  # For each byte, against unpacking one.

_Found = tuple[int, list[Outline] | None, list[Route]]
"""The function that holds some launches, their outlines, and those of which callers may know more."""


def outlines(
    code: HostCode, sites: dict[int, list[int]], stubs: Container[int], path_bytes: float = math.inf
) -> dict[int, list[Outline] | None]:
    """For each function of `launch_sites`, also as its callers see it. None for one that only a trace can tell.

    `path_bytes` bounds the length of all the ways from callers that are tracked. With 0, nothing is.
    """
    reader = _Reader(FileFacts(code, stubs, may_track=path_bytes > 0))
    found: dict[int, list[Outline] | None] = {function: [] for function in sites}
    batch = reader.in_functions(_with_setters(code, sites))
    while batch:
        for function, outlined, _ in batch:
            known = found[function]
            found[function] = None if outlined is None or known is None else known + outlined
        routes: dict[int, list[Route]] = {}
        for function, _, further in batch:
            for route in further if found[function] is not None else ():
                routes.setdefault(code.space.function_at(route.ends[0]), []).append(route)
        calls = code.calls_near(routes) if path_bytes else {}
        needed = {callee: _path_bytes(code, calls.get(callee, ()), routes[callee]) for callee in routes}
        for callee in sorted(routes, key=needed.__getitem__):
            if path_bytes and needed[callee] <= path_bytes:
                path_bytes -= needed[callee]
            else:
                found.update(dict.fromkeys(code.space.function_at(route.site) for route in routes.pop(callee)))
        batch = reader.in_callers(routes, (site for callee in routes for site in calls[callee]))
    return found


def _path_bytes(code: HostCode, calls: Sequence[int], routes: list[Route]) -> int:
    """About how much code lies on the ways from each of these calls along each of these routes."""

    def up_to(ends: Iterable[int]) -> int:
        return sum(end - code.space.function_at(end) for end in ends)

    return len(routes) * up_to(calls) + len(calls) * sum(up_to(route.ends) for route in routes)


def _with_setters(code: HostCode, launching: dict[int, list[int]]) -> dict[int, list[int]]:
    """The same functions, also with the offsets at which they may set a kernel's attribute."""
    sites = {function: offsets.copy() for function, offsets in launching.items()}
    setting = code.sites_near(code.entries_of(SET_ATTRIBUTE))
    through_wrappers = code.sites_near(code.ways_to_call(_wrappers_among(code, setting.keys() - sites.keys())))
    for function, offsets in (*setting.items(), *through_wrappers.items()):
        if function in sites:
            sites[function] += offsets
    return sites


def _wrappers_among(code: HostCode, functions: Iterable[int]) -> Iterator[int]:
    """Without optimisation, the runtime's C++ overloads are functions of their own."""
    return (function for function in functions if code.space.size_of(function) <= MERE_WRAPPER)


class _Reader:
    def __init__(self, file: FileFacts) -> None:
        self._file = file
        self._code = file.code
        self._legs: dict[int, Leg | None] = {}

    def in_functions(self, sites: dict[int, list[int]]) -> list[_Found]:
        alike: dict[tuple[int, ...], list[int]] = {}
        for function, offsets in sites.items():
            alike.setdefault((self._code.space.size_of(function), *offsets), []).append(function)
        size = _COST * sum(key[0] for key in alike)
        found = in_parallel(lambda key: list(self._read(alike[key], key[1:])), list(alike), size, activity="Tracing")
        return [one for group in found for one in group]

    def _read(self, functions: list[int], offsets: tuple[int, ...]) -> Iterator[_Found]:
        templates: list[Template] = []
        for function in functions:
            body = self._code.bytes_of(function)
            template = next((one for one in templates if one.stands_for(body, function)), None)
            if template is None:
                templates.append(template := Template(self._file, Listing(body, function), offsets))
            outlined, routes = template.outlines_of(body, function) or (None, [])
            yield function, outlined, routes

    def in_callers(self, routes: dict[int, list[Route]], calls: Iterable[int]) -> list[_Found]:
        """Takes the routes by the function in which each starts so far, and the places that may call those."""
        sites = self._code.by_function(calls)
        size = _CALLER_COST * sum(map(self._code.space.size_of, sites))
        found = in_parallel(
            lambda caller: list(self._in_caller(caller, sites[caller], routes)), list(sites), size, activity="Tracing"
        )
        return [one for group in found for one in group]

    def _in_caller(self, caller: int, offsets: list[int], routes: dict[int, list[Route]]) -> Iterator[_Found]:
        listing = Listing(self._code.bytes_of(caller), caller)
        for call in sorted({listing.number_at(caller + offset) for offset in offsets}):
            callee = self._code.callee(listing.named(call))[2] if listing.flow(call) else 0
            if callee in routes:
                first = leg_to(listing, call)
                for route in routes[callee]:
                    if caller not in map(self._code.space.function_at, route.ends):
                        yield self._along(route._replace(ends=(listing.address(call), *route.ends)), first)

    def _along(self, route: Route, first: Leg | None) -> _Found:
        file, function = self._file, self._code.space.function_at(route.site)
        legs = list(filter(None, (first, *map(self._leg, route.ends[1:]))))
        is_whole = len(legs) == len(route.ends)
        launch = launch_along(file.code, file.effects, legs, route.site, file.stubs) if is_whole else None
        if launch is None:
            return function, None, []
        stub = route.stub or own_address(file.code, launch.kernel)
        outline = Outline(stub if stub in file.stubs else 0, sizes_of(launch.configuration))
        return function, [outline], [route] if launch.needs_caller else []

    def _leg(self, end: int) -> Leg | None:
        if end not in self._legs:
            function = self._code.space.function_at(end)
            listing = Listing(self._code.bytes_of(function), function)
            self._legs[end] = leg_to(listing, listing.number_at(end))
        return self._legs[end]
