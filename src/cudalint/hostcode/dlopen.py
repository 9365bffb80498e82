"""The libraries that a file opens by constant names."""

from collections.abc import Mapping
from typing import NamedTuple

from cudalint.hostcode import values
from cudalint.hostcode.call_sites import sites_in, trace_following
from cudalint.hostcode.code import HostCode

_RTLD_NOLOAD, _RTLD_DEEPBIND, _RTLD_GLOBAL = 0x4, 0x8, 0x100


class Opening(NamedTuple):
    name: str
    is_global: bool
    deep_binding: bool
    function: int
    is_unconditional: bool
    """Within its function, if the calls before it succeed."""


def openings(code: HostCode, names: Mapping[int, str]) -> list[Opening]:
    """For these strings, by address. In the order of their functions and, within each, in that of the calls."""
    found = []
    for function in sorted({code.space.function_at(site) for site, _, _ in code.references_to(names)}):
        for site in sites_in(trace_following(code, function, names.__contains__)):
            address, flags = site.call.arguments[0], values.move(site.call.arguments[1], 0, 4)
            if site.call.name != "dlopen" or not isinstance(address, int) or not isinstance(flags, int):
                continue
            if address in names and not flags & _RTLD_NOLOAD:
                modes = bool(flags & _RTLD_GLOBAL), bool(flags & _RTLD_DEEPBIND)
                found.append(Opening(names[address], *modes, function, site.is_unconditional))
    return list(dict.fromkeys(found))
