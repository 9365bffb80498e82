from collections.abc import Iterable, Iterator

from cudalint.binary import Binary, Unit
from cudalint.model.driver import offered_to_link, outcomes
from cudalint.model.scene import Scene
from cudalint.phrases import listed
from cudalint.rules.match import Match, load_errors


def check(scene: Scene) -> Iterator[Match]:
    for binary in scene.depended_on:
        for link in binary.units:
            if link.inputs and link.images and link.has_kernels:
                yield from _finished_link(scene, binary, link)
    for pending in scene.links:
        units, linked = list(pending.device_objects), pending.linked_architectures
        if any(unit.has_kernels for unit in units) and (lost := _lost(units, linked)):
            yield _match("mismatch", pending.device_objects[lost[0]], linked, lost, (), ())


def _finished_link(scene: Scene, binary: Binary, link: Unit) -> Iterator[Match]:
    linked = [image.arch for image in link.images if image.kind == "cubin"]
    failures: dict[str, set[int]] = {}
    linked_again = False
    for gpu in scene.settings.gpus:
        found = outcomes(link, gpu.capability, scene.settings.driver)
        found = {unit: outcome for unit, outcome in found.items() if unit.counts}
        if errors := {o.error for o in found.values() if o.cause in ("inputs-too-new", "left-out")}:
            failures[str(gpu)] = errors
        linked_again |= any(o.status == "native" and o.image not in link.images for o in found.values())
    lost = _lost(link.inputs, linked)
    if lost or failures or linked_again:
        own = lost or [unit for unit in link.inputs if not unit.is_device_runtime]
        errors = load_errors(binary, set().union(*failures.values()))
        yield _match("fails" if failures else "mismatch", binary, linked, own, failures, errors)


def _lost(inputs: Iterable[Unit], linked: list[int]) -> list[Unit]:
    """The inputs of which the link takes no cubin, for any of its architectures, though they have some."""
    return [
        unit
        for unit in (inputs if linked else ())
        if not unit.is_device_runtime
        and any(image.kind == "cubin" for image in unit.images)
        and not any(offered_to_link(unit, arch) for arch in linked)
    ]


def _match(
    case: str, file: Binary, linked: list[int], lost: list[Unit], gpus: Iterable[str], errors: Iterable[int]
) -> Match:
    compiled = dict.fromkeys(image.target for unit in lost for image in unit.images if image.kind == "cubin")
    values = {"linked": listed(f"sm_{arch}" for arch in linked), "compiled": listed(compiled)}
    return Match(case, [(file, "")], subjects=gpus, values=values, errors=errors)
