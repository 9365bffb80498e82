from collections.abc import Iterable, Iterator

from cudalint.binary import Binary, Unit
from cudalint.model.driver import offered_to_link
from cudalint.model.scene import Scene
from cudalint.rules.match import Match, listed


def check(scene: Scene) -> Iterator[Match]:
    for binary in (*scene.with_device_code, *scene.direct_needs):
        for link in binary.units:
            linked = [image.arch for image in link.images if image.kind == "cubin"]
            if link.inputs and link.has_kernels and (lost := _lost(link.inputs, linked)):
                failing = [
                    str(gpu)
                    for gpu in scene.settings.gpus
                    if not set(
                        scene.coverage(binary, gpu.capability).failing("inputs-too-new", "left-out")
                    ).isdisjoint(link.inputs)
                ]
                errors = {
                    error
                    for gpu in scene.settings.gpus
                    for coverage in [scene.coverage(binary, gpu.capability)]
                    for error in coverage.errors(coverage.failing("inputs-too-new", "left-out"))
                }
                yield _match("fails" if failing else "mismatch", binary, linked, lost, failing, errors)
    for pending in scene.links:
        units, linked = list(pending.device_objects), pending.linked_architectures
        if any(unit.has_kernels for unit in units) and (lost := _lost(units, linked)):
            yield _match("mismatch", pending.device_objects[lost[0]], linked, lost, (), ())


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
