"""Proves that the loader finds no definition for a symbol or a symbol version."""

from collections.abc import Iterator

from cudalint.model.installed.environment import Installed
from cudalint.model.installed.loads import Load, loads_of
from cudalint.model.installed.symbol_faults import faults_of
from cudalint.model.load import providers
from cudalint.model.load.misfits import Misfit, with_hider
from cudalint.model.scene import Scene
from cudalint.rules.match import Match
from cudalint.support.names import demangle, shorten

_WIDEST_SIGNATURE = 160


def check(scene: Scene) -> Iterator[Match]:
    alike: dict[object, list[tuple[Load, Misfit, str]]] = {}
    for load in loads_of(scene):
        for misfit in faults_of(scene, load):
            if case := _case(scene, load, misfit):
                user, supplier = (one and (scene.owner_of(one) or one) for one in (misfit.user, misfit.supplier))
                alike.setdefault((user, supplier), []).append((load, misfit, case))
    for found in alike.values():
        found.sort(key=lambda one: (one[2] in ("unused", "not-linked"), one[2] in ("release", "unlinked")))
        yield _match(scene, *found[0], [misfit for _, misfit, _ in found])


def _case(scene: Scene, load: Load, misfit: Misfit) -> str | None:
    supplier, process = misfit.supplier, load.process
    if not load.is_complete:
        # This machine's own libraries say nothing of those where it will run, and a host may define any symbol.
        is_given = supplier is not None and process.chains[supplier][0].reason != "it is a system library"
        is_telling = process.executable is not None or misfit.cause in ("version", "abi", "signature")
        return misfit.cause if is_given and is_telling and not scene.links_a_program else None
    if misfit.cause != "version" and not load.root.is_executable and (definer := _definer(load, misfit)):
        shares = load.owner and any(one.sources.share_symbols for one in (load.owner, definer) if not one.is_framework)
        return "not-linked" if load.is_essential and not shares else None
    if load.owner is None:
        is_loaded = load.is_essential or load.root.is_python_extension
        is_certain = load.root.is_executable or (is_loaded and misfit.cause != "unlinked")
        return misfit.cause if is_certain or misfit.cause == "version" else None
    if any(one.root in load.variants and _is_sound(scene, one) for one in loads_of(scene)):
        return None
    if supplier is None or scene.owner_of(supplier) is scene.owner_of(misfit.user):
        # A plugin takes its symbols from whatever opens it.
        return misfit.cause if load.root.is_python_extension and load.is_essential else None
    return "unused" if load.owner.is_nvidias else misfit.cause


def _is_sound(scene: Scene, load: Load) -> bool:
    return not load.absences and not faults_of(scene, load)


def _definer(load: Load, misfit: Misfit) -> Installed | None:
    """The package of a library that has all the symbols, and that the user is not linked to."""
    if load.owner is None:
        return None
    loaded = {module.soname for module in load.process.searched_by(misfit.user)}
    if misfit.supplier and providers.is_nvidia_library(misfit.supplier.soname):
        return None
    packages = [one for one in load.owner.environment.packages if one is load.owner or _may_be_first(load, one)]
    left, definer = set(misfit.symbols), None
    for package in packages:
        for module in package.modules:
            if module.soname not in loaded and (defined := {name for name in left if module.offers(name)}):
                left, definer = left - defined, definer or package
    return None if left else definer


def _may_be_first(load: Load, package: Installed) -> bool:
    return (
        package.is_framework
        or package.is_nvidias
        or (load.owner is not None and package.project in load.owner.required)
    )


def _match(scene: Scene, load: Load, first: Misfit, case: str, found: list[Misfit]) -> Match:
    if case == first.cause:
        first = with_hider(load.process, first)
        case, found = first.cause, [first, *found]
    users = [(user, "needs it") for user in dict.fromkeys(misfit.user for misfit in found)]
    suppliers = [(one, "lacks it") for one in dict.fromkeys(misfit.supplier for misfit in found) if one]
    owner = scene.owner_of(first.user)
    values: dict[str, object] = {
        "user": scene.title_of(first.user),
        "supplier": scene.title_of(first.supplier) if first.supplier else _definer(load, first),
        "wanted": shorten(demangle(first.symbols[0]), _WIDEST_SIGNATURE) if first.symbols else "",
        "detail": shorten(demangle(first.detail), _WIDEST_SIGNATURE),
        "abi": int("cxx11" in first.detail),
    }
    if owner:
        from cudalint.rules.remedies import for_misfit

        values["remedy"] = for_misfit(scene, load, owner, first.supplier)
    symbols = [name for misfit in found for name in misfit.symbols]
    subjects = [first.detail] if first.cause == "version" else []
    return Match(case, [*users, *suppliers], symbols, subjects, values)
