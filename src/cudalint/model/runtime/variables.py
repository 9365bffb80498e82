"""Device variables of which the host sets one copy while kernels read another."""

from collections import Counter

from cudalint.binary import Fatbin, Module
from cudalint.binary.fatbin import is_private
from cudalint.model.runtime.program import Program


def split_within(module: Module) -> list[str]:
    """Without -rdc, each source file has its own copy of a variable, and the host sets it through its own shadow."""
    fatbins = [fatbin for fatbin in module.fatbins if fatbin.role == "whole" and not fatbin.damage and fatbin.sample]
    copies = Counter(name for fatbin in fatbins for name in fatbin.registration.variables)
    repeated = {name for name, count in copies.items() if count > 1 and not is_private(name)}
    seen: set[str] = set()
    # A header's table has its initial value in every fatbin, so the smallest one can tell.
    for fatbin in sorted(fatbins, key=lambda fatbin: fatbin.container.size) if repeated else ():
        if unseen := (repeated & fatbin.registration.variables.keys()) - seen:
            variables = fatbin.code(fatbin.readable_images[0]).variables
            repeated -= {name for name in unseen if name in variables and variables[name].initialised}
            seen |= unseen
    shadows = {
        address: (fatbin, name)
        for fatbin in (fatbins if repeated else ())
        for name, address in fatbin.registration.variables.items()
        if name in repeated
    }
    if not shadows:
        return []
    named_by_host = {
        shadow
        for site, _, shadow in module.code.references_to(shadows)
        if module.space.function_at(site) not in module.registering_functions
    }
    doubtful = {shadows[a][1] for a in named_by_host} & {shadows[a][1] for a in shadows.keys() - named_by_host}
    set_in_vain: set[str] = set()
    read_unset: set[str] = set()
    for address, (fatbin, name) in shadows.items():
        used = _used_by_kernels(fatbin, name) if name in doubtful else None
        if used is not None and used != (address in named_by_host):
            (read_unset if used else set_in_vain).add(name)
    return sorted(set_in_vain & read_unset)


def _used_by_kernels(fatbin: Fatbin, name: str) -> bool | None:
    """None for a variable with an initial value, which needs no setting."""
    # PTX names the variables that it uses; machine code has only offsets.
    code = fatbin.code(max(fatbin.readable_images, key=lambda image: (image.kind == "ptx", image.arch)))
    variable = code.variables.get(name)
    return None if variable is None or variable.initialised else code.uses(name)


def sharing_a_shadow(program: Program, module: Module) -> dict[Module, list[str]]:
    """Its variables that it registers under another module's shadow, in that module's runtime, by that module."""
    found: dict[Module, list[str]] = {}
    interposed = program.process.interposed(module) if module.object_ids else {}
    for shadow, copies in module.shadows.items() if interposed else ():
        for winner, theirs in filter(None, map(interposed.get, module.space.symbols_at(shadow))):
            if winner.object_ids and program.runtimes.shared_by(module, winner) and theirs.value in winner.shadows:
                found.setdefault(winner, []).extend(name for _, name in copies)
    return found
