from collections.abc import Iterable, Iterator

from cudalint.binary import Binary, Unit
from cudalint.model.driver import offered_to_link
from cudalint.model.linker import Link
from cudalint.model.scene import Scene
from cudalint.phrases import listed, version_text
from cudalint.rules.match import Match

# The calling convention of sm_90 changed with this release.
_FIRST_STABLE_SM_90 = (12, 0)


def check(scene: Scene) -> Iterator[Match]:
    for link in scene.links:
        found: dict[str, dict[Binary, Unit]] = {}
        units = {unit: file for unit, file in link.device_objects.items() if not unit.is_device_runtime}
        for unit, file in units.items():
            if case := _case(link, unit, units):
                found.setdefault(case, {})[file] = unit
        for case, files in found.items():
            releases = {file: version_text(unit.toolkit) for file, unit in files.items() if unit.toolkit}
            places = [(file, f"was compiled by CUDA {releases[file]}" if file in releases else "") for file in files]
            values = {
                "compiler": listed(sorted(set(releases.values()))),
                "linker": version_text(link.toolkit) if link.toolkit else "",
            }
            yield Match(case, places, values=values)


def _case(link: Link, unit: Unit, units: Iterable[Unit]) -> str | None:
    if link.command is None:
        # Whichever nvlink comes must be as new as the newest object.
        old = _has_old_sm_90(unit, [90]) and any((other.toolkit or (0, 0)) >= _FIRST_STABLE_SM_90 for other in units)
        return "old-beside-new" if old else None
    if not link.runs_nvlink or link.architectures == []:
        return None
    architectures = link.architectures or [image.arch for image in unit.images]
    if not link.command.link_time_optimisation:
        offered = [offered_to_link(unit, arch) for arch in architectures]
        if any(image and image.kind == "lto" for image in offered):
            return "lto"
    if link.toolkit and unit.toolkit:
        if unit.toolkit > link.toolkit and any(offered_to_link(unit, arch) for arch in architectures):
            return "too-new"
        if link.toolkit >= _FIRST_STABLE_SM_90 and _has_old_sm_90(unit, architectures):
            return "too-old"
    return None


def _has_old_sm_90(unit: Unit, architectures: list[int]) -> bool:
    has_cubin = 90 in architectures and any(image.kind == "cubin" and image.arch == 90 for image in unit.images)
    return has_cubin and unit.toolkit is not None and unit.toolkit < _FIRST_STABLE_SM_90
