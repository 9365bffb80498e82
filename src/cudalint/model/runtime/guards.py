"""Whether a function is sure to run, or some condition on the way to it may keep it from that."""

from typing import NamedTuple

from cudalint.binary import Module
from cudalint.hostcode.call_sites import CallSite, sites_in
from cudalint.hostcode.launches import own_address, symbols_among
from cudalint.model.runtime.liveness import Function, Liveness


class Guard(NamedTuple):
    is_absent: bool = False
    """Whether a way leads there on which nothing is tested."""
    taint: int = 0
    """Of what is tested."""
    from_outside: bool = False
    """Whether that way starts at an exported function, whose callers are not in view."""


def guard_of(liveness: Liveness, module: Module, function: int) -> Guard:
    seen = {(module, function)}
    pending = [(module, function)]
    taint, from_outside = 0, False
    for current in pending:
        owner, address = current
        users = liveness.users_of(owner, address)
        # The entry point hands `main` to the C library.
        if address in owner.space.constructors or (owner, owner.elf.header.entry) in users:
            return Guard(is_absent=True)
        if not users and owner.space.symbols_at(address) and liveness.live(owner, [address]):
            from_outside = True
        for user in sorted(users - seen, key=lambda user: user[1]):
            for site in _calls_to(current, user):
                if not site.is_unconditional:
                    taint |= site.guard_taint
                elif user not in seen:
                    seen.add(user)
                    pending.append(user)
    return Guard(from_outside, 0 if from_outside else taint, from_outside)


def _calls_to(callee: Function, caller: Function) -> list[CallSite]:
    (owner, address), (user, function) = callee, caller
    names = {owner.dynamic.symbols[number].name for number in owner.space.symbols_at(address)}
    return [
        site
        for site in sites_in(user.code.trace(function))
        if (user is owner and own_address(user.code, site.call.target) == address)
        or any(user.dynamic.symbols[number].name in names for number in symbols_among(site.call.target))
    ]
