"""Proves that two sides of a launch give a kernel's parameter different sizes."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from cudalint.binary import Fatbin
from cudalint.model.launch import argument_sizes
from cudalint.model.launch.argument_sizes import Difference
from cudalint.model.launch.subjects import own_files
from cudalint.model.scene import Scene
from cudalint.rules.match import Match, Place

if TYPE_CHECKING:
    from cudalint.model.link.linker import Link

_PICKED = "the kernel is launched on both; a library may use it on only one"


def check(scene: Scene) -> Iterator[Match]:
    for file in own_files(scene, "kernel-argument-layout"):
        fatbins = [fatbin for fatbin in file.fatbins if fatbin.role != "linked" and fatbin.counts and not fatbin.damage]
        reported: set[str] = set()
        for _, one, other, found in argument_sizes.between_images(fatbins):
            match = _match("images", [(file, "has both images")], found, {"first": one.target, "second": other.target})
            yield match._replace(doubt="" if file.kind == "executable" or not scene.in_package(file) else _PICKED)
            reported.update(difference.kernel for difference in found)
        if found := [one for one in argument_sizes.against_host(file, fatbins) if one.kernel not in reported]:
            yield _match("host", [(file, "holds both sides")], found, {})
        for link in file.fatbins:
            if found := _stale(link, link.inputs):
                yield _match("stale-link", [(file, "holds an old device link")], found, {})
    for link_to_come in scene.links:
        yield from _in_link(link_to_come)


def _in_link(link: Link) -> Iterator[Match]:
    for file in link.device_link_objects:
        for linked in file.fatbins:
            for other in link.objects:
                if found := _stale(linked, [part for part in other.fatbins if part.module_id in linked.input_ids]):
                    yield _match("stale-link", [(file, "is an old device link"), (other, "is newer")], found, {})


def _stale(link: Fatbin, parts: list[Fatbin]) -> list[Difference]:
    sound = (part for part in parts if part.counts and not part.damage and not link.damage)
    return [difference for part in sound for difference in argument_sizes.against_link(link, part)]


def _match(case: str, places: Sequence[Place], found: list[Difference], values: dict[str, object]) -> Match:
    first = min(found)
    values |= {"position": first.position, "size": first.one, "other_size": first.other}
    return Match(case, places, [difference.kernel for difference in found], values=values)
