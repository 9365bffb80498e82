"""What a verdict could not take into account. Each such limit makes the check partial."""

from collections.abc import Iterator

from cudalint.binary import Binary
from cudalint.formats.debug_sections import has_too_many_entries
from cudalint.model.installed.loads import loads_of
from cudalint.model.installed.symbol_faults import faults_of
from cudalint.model.launch.subjects import own_files
from cudalint.model.runtime.runtimes import DRIVER
from cudalint.model.scene import Scene
from cudalint.results.catalogue import rule_names
from cudalint.results.findings import CheckedFile, Skipped
from cudalint.support.names import phrase
from cudalint.support.phrases import counted, listed


def limits_of(scene: Scene) -> Iterator[Skipped]:
    kinds = (_of_files, _missing_libraries, _left_to_the_host, _undecided_gpus, _untraced_launches, _unread_parameters)
    found = [limit for kind in kinds for limit in kind(scene)]
    return (Skipped(name, reason, unreadable=False) for name, reason in found)


def _of_files(scene: Scene) -> Iterator[tuple[str, str]]:
    without_fatbins = (binary for binary in scene.binaries if not binary.fatbins and binary.kind != "pe")
    for binary in (*scene.with_device_code, *without_fatbins):
        if binary.limits:
            yield scene.shown_as(binary), binary.limits


def _missing_libraries(scene: Scene) -> Iterator[tuple[str, str]]:
    """Nothing tells what a library holds that was not found."""
    missing: dict[str, set[str]] = {}
    judged = _with_all_known(scene)
    for program, module in scene.modules():
        # The driver belongs to the machine that runs the program, and is not expected on the one that checks it.
        if (names := set(program.process.missing.get(module, ())) - {DRIVER}) and module not in judged:
            missing.setdefault(scene.shown_as(module), set()).update(names)
    for user, names in missing.items():
        yield user, f"needs {listed(sorted(names), most=12)}: not found; -L adds a folder to search"


def _with_all_known(scene: Scene) -> set[Binary]:
    """The modules for which a missing library is a finding, or else no matter of CUDA."""
    if not any(program.process.search.is_complete for program in scene.programs):
        return set()
    complete = {module for load in loads_of(scene) if load.is_complete for module in load.modules}
    return complete | set(filter(scene.is_installed, scene.group_of))


def _left_to_the_host(scene: Scene) -> Iterator[tuple[str, str]]:
    for load in loads_of(scene):
        if load.root in scene.named and load.root.is_python_extension and not load.is_complete:
            unlinked = [name for one in faults_of(scene, load) if one.cause == "unlinked" for name in one.symbols]
            if unlinked:
                yield load.root.name, f"nothing that it links to defines {phrase(unlinked)}; --preload adds a library"


def _undecided_gpus(scene: Scene) -> Iterator[tuple[str, str]]:
    for gpu in scene.settings.gpus:
        for binary in scene.must_load:
            coverage = scene.coverage(binary, gpu)
            unknown = list(coverage.where(lambda outcome: outcome.status == "unknown"))
            if unknown and all(share.is_embedded for share in unknown):
                yield scene.shown_as(binary), "links device code at run time, which cannot be checked before"
            elif unknown:
                yield binary.name, f"cannot tell whether all its kernels run on {gpu}"


def _untraced_launches(scene: Scene) -> Iterator[tuple[str, str]]:
    rules = scene.settings.rules
    running = [rule for rule in rule_names() if rule.startswith("launch-") and (rules is None or rule in rules)]
    if not running:
        return
    from cudalint.model.launch.refused import verdicts

    for file, (_, unread) in verdicts(scene, running[0]).items():
        if unread:
            functions = counted(unread, "function")
            yield file.name, f"the launches of {functions} were not traced; --extend-select launch takes the time"


def _unread_parameters(scene: Scene) -> Iterator[tuple[str, str]]:
    rule, rules = "kernel-argument-layout", scene.settings.rules
    for file in own_files(scene, rule) if rules is None or rule in rules else ():
        if has_too_many_entries(file.elf):
            yield file.name, "its debug information is too large to compare the sizes of its kernels' parameters"


def checked_file(scene: Scene, binary: Binary) -> CheckedFile:
    """Its data is searched for device code only where that was needed, or no other was seen."""
    asked = scene.settings.gpus or scene.settings.driver or not (scene.has_kernels or scene.dependencies)
    embedded = len(binary.embedded) if asked else 0
    return CheckedFile(binary.name, binary.kind, len(binary.fatbins) + embedded, len(binary.kernels), embedded)
