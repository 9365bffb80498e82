"""Shows NVIDIA libraries that load, but are not the release that their user was made for."""

import os
from collections.abc import Iterator

from cudalint import cuda
from cudalint.binary import Module
from cudalint.cuda.data import tables
from cudalint.model.installed.environment import Installed
from cudalint.model.installed.loads import Load, loads_of
from cudalint.model.installed.releases import release_of, release_text
from cudalint.model.installed.symbol_faults import faults_of
from cudalint.model.scene import Scene
from cudalint.rules.match import Match


def check(scene: Scene) -> Iterator[Match]:
    judged: set[tuple[object, Module]] = set()
    # One that lacks a symbol is reported for that.
    lacking = {misfit.supplier for load in loads_of(scene) for misfit in faults_of(scene, load)}
    for load in loads_of(scene):
        for user in load.modules:
            owner = scene.owner_of(user)
            for library in load.process.dependencies[user]:
                if library in lacking or (owner or user, library) in judged or not cuda.cuda_library(library.soname):
                    continue
                judged.add((owner or user, library))
                match = _other_half(scene, load, user, library)
                if match is None and owner and not owner.is_nvidias:
                    match = _unasked(scene, load, owner, user, library)
                if match:
                    yield match


def _other_half(scene: Scene, load: Load, user: Module, library: Module) -> Match | None:
    """The libraries of one product call each other's private functions, and lie in one folder."""
    first, second = cuda.cuda_library(user.soname), cuda.cuda_library(library.soname)
    if not first or not second or first.is_driver or first.wheel != second.wheel:
        return None
    folder = os.path.dirname(os.path.realpath(user.path))
    own = load.process.search.open(os.path.join(folder, library.soname))
    releases = release_of(scene, user)[:3], release_of(scene, library)[:3]
    if own is library or (all(releases) and releases[0] == releases[1]) or not (own or all(releases)):
        return None
    from cudalint.rules.remedies import leave_out

    places = [(user, _role(releases[0])), (library, _role(releases[1]))]
    return Match("halves", places, values={"remedy": leave_out(load, library)})


def _role(release: tuple[int, ...]) -> str:
    return f"is release {release_text(release)}" if release else ""


def _unasked(scene: Scene, load: Load, owner: Installed, user: Module, library: Module) -> Match | None:
    from cudalint.rules import remedies

    known = cuda.cuda_library(library.soname)
    pin = remedies.pin_for(owner, known) if known else None
    if not known or not pin:
        return None
    supplier, shadowed = scene.owner_of(library), remedies.shadowed_by(scene, load, library)
    release = release_of(scene, library)
    if release and release[:2] < pin.oldest[:2]:
        case = tables()["release_checks"].get(known.name, "older-perhaps")
    elif shadowed and (not release or release[:3] != release_of(scene, shadowed)[:3]):
        case = "shadowed-by-newer" if release else "shadowed"
    else:
        return None
    values = {
        "user": owner,
        "name": library.soname,
        "release": release_text(release),
        "requirement": pin,
        "remedy": remedies.install(owner, pin),
    }
    if shadowed or (supplier and remedies.displaced_by(supplier, library)):
        values["remedy"] = remedies.for_misfit(scene, load, owner, library)
    places = [(user, "loads it"), (library, _role(release)), *([(shadowed, "is passed over")] if shadowed else ())]
    return Match(case, places, subjects=[library.soname], values=values)
