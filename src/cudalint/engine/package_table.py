"""How each installed package fares on each GPU."""

from collections.abc import Iterator, Sequence

from cudalint.binary import Binary
from cudalint.cuda import Gpu
from cudalint.model.installed.environment import Installed
from cudalint.model.installed.loads import loads_of
from cudalint.model.scene import Scene
from cudalint.results.catalogue import page
from cudalint.results.findings import Diagnosis, PackageStatus, Status
from cudalint.support.patterns import path_parts
from cudalint.support.phrases import listed


def package_table(scene: Scene, diagnoses: Sequence[Diagnosis]) -> Iterator[PackageStatus]:
    """NVIDIA's libraries count with the packages that load them."""
    loaded: dict[Installed, set[str]] = {}
    for load in loads_of(scene):
        if load.owner and not load.owner.is_nvidias:
            loaded.setdefault(load.owner, set()).update(module.name for module in load.modules)
    faults = [one for one in diagnoses if one.finding.severity != "note"]
    for owner in sorted(loaded, key=lambda owner: owner.project):
        names = loaded[owner] | {binary.name for binary in owner.group.binaries}
        own = [one for one in faults if _culprit(one) in names]
        gpus: Sequence[Gpu | None] = scene.settings.gpus or [None]
        for gpu in gpus:
            here = [one for one in own if not one.gpus or gpu in one.gpus]
            label = f"{gpu.name}@{gpu.driver}" if gpu and gpu.driver else gpu.name if gpu else ""
            yield PackageStatus(owner.package.name, owner.package.version, label, *_status(scene, owner, gpu, here))


def _culprit(diagnosis: Diagnosis) -> str:
    """The driver is no file of a package, so the one that loads it stands in."""
    return diagnosis.finding.locations[diagnosis.finding.rule == "driver-mismatch"].path


def _status(scene: Scene, owner: Installed, gpu: Gpu | None, faults: Sequence[Diagnosis]) -> tuple[Status, str]:
    errors = [one for one in faults if one.finding.severity == "error"]
    if fatal := [one for one in errors if gpu is None or not _spares_the_rest(scene, owner, gpu, one)]:
        return "fails", _reasons(fatal)
    if limiting := errors + [one for one in faults if _limits(owner, one)]:
        return "partial", _reasons(limiting)
    if gpu is None:
        return "loads", ""
    coverages = [scene.coverage(binary, gpu) for binary in _with_device_code(scene, owner)]
    if any(coverage.has("native") for coverage in coverages):
        return "runs", ""
    if any(coverage.has("jit") for coverage in coverages):
        return "JIT", "has only PTX for it"
    return ("unknown", "") if any(coverage.has("unknown") for coverage in coverages) else ("runs", "")


def _spares_the_rest(scene: Scene, owner: Installed, gpu: Gpu, error: Diagnosis) -> bool:
    """Whether it is about some kernels only, while the package's largest library runs."""
    main = max(_with_device_code(scene, owner), key=lambda binary: binary.source.size, default=None)
    is_about_kernels = error.finding.rule in ("no-kernel-image", "ptx-too-new", "old-runtime-compiler")
    return is_about_kernels and main is not None and scene.coverage(main, gpu).runs


def _limits(owner: Installed, diagnosis: Diagnosis) -> bool:
    """A build for another CUDA or GPU, beside the one that the package picks, takes nothing from it."""
    finding = diagnosis.finding
    is_own = finding.locations[0].package == owner.package.name
    return is_own and bool(page(finding.rule).in_package_table) and not finding.case.endswith("variant")


def _with_device_code(scene: Scene, owner: Installed) -> list[Binary]:
    return [binary for binary in scene.with_device_code if scene.owner_of(binary) is owner]


def _reasons(faults: Sequence[Diagnosis]) -> str:
    def reason(diagnosis: Diagnosis) -> str:
        name = path_parts(diagnosis.finding.locations[0].path)[-1]
        rule = diagnosis.finding.rule
        try:
            return page(rule).in_package_table.format_map({**diagnosis.values, "name": name}) or rule
        except KeyError:  # Not every case of a rule has the values.
            return rule

    return listed(dict.fromkeys(map(reason, faults)), most=2)
