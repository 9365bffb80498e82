"""Judges one step of a build. Each has a scene of its own, as its inputs meet nothing else in the folder."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial

from cudalint.binary import Binary
from cudalint.config.settings import Settings
from cudalint.engine.link_scene import link_scene
from cudalint.engine.running import run_rules
from cudalint.engine.workspace import Workspace
from cudalint.formats.build_files.graph import BuildGraph, Step
from cudalint.formats.link_command import LinkCommand
from cudalint.inputs.records import InputFile
from cudalint.inputs.walk import SITE_FOLDERS, is_named_like_binary
from cudalint.model.builds.step_scene import Logged, StepScene, Surroundings, Unbuilt
from cudalint.model.scene import Scene
from cudalint.results.catalogue import page, rule_names
from cudalint.results.findings import Diagnosis, Location, Skipped
from cudalint.support.patterns import split_member

_RELOCATABLE = re.compile(r"\s(?:-dc|--device-c|(?:-rdc|--relocatable-device-code)[= ]true)\s")
_FAILS = "cannot be linked"


class StepJudge:
    def __init__(
        self,
        workspace: Workspace,
        settings: Settings,
        graph: BuildGraph | None,
        built: Callable[[], Iterable[Binary]],
        shown: Callable[[str], str],
    ) -> None:
        """`built` gives the folder's binaries, and `shown` the report's name for a path."""
        self._workspace = workspace
        self._settings = settings._replace(gpus=(), driver=None, rules=_rules_on_links(settings))
        self._graph = graph
        self._built = built
        self._shown = shown
        self.limits: list[Skipped] = []

    def judge(
        self, output: str, command: LinkCommand | None, logged: Logged, notices_new_flags: bool = True
    ) -> list[Diagnosis]:
        """The errors that stop the step which makes `output`."""
        of_link, limits = link_scene([command] if command else [], self._workspace, self._settings)
        self.limits += limits
        surroundings = Surroundings(
            Unbuilt(output, self._shown(output)),
            prerequisites=cache(partial(self._prerequisites, output)),
            others=cache(lambda: [*self._built(), *self._read(_in_project(command.library_paths if command else ()))]),
            outdated_object=self._outdated_object,
            notices_new_flags=self._graph.notices_new_flags if self._graph else notices_new_flags,
        )
        errors = _errors(StepScene(of_link, surroundings, logged))
        fatal = [diagnosis for diagnosis in errors if diagnosis.finding.symptom.kind == "link-error"]
        # A shared library that lacks a symbol is mended in its own target, not in the one that fails to link to it.
        libraries = Scene(self._settings, [], [], (program.process for program in of_link.programs), [])
        own = {_cause(diagnosis): diagnosis for diagnosis in _errors(libraries)} if fatal else {}
        outputs = [self._shown(output)] if command else []
        return [_stopping(own.get(_cause(diagnosis), diagnosis), outputs) for diagnosis in fatal]

    def _read(self, paths: Iterable[str]) -> list[Binary]:
        files = (InputFile(path, self._shown(path)) for path in paths if os.path.isfile(path))
        return list(filter(None, (self._workspace.input(file, foreign_is_error=False) for file in files)))

    def _prerequisites(self, output: str) -> list[Binary]:
        """Those of its link; for an object, those of the link that it is for."""
        if self._graph is None or output not in self._graph.steps:
            return []
        step = self._graph.steps[output]
        if not step.linked_inputs:
            step = next((user for user in self._graph.steps.values() if output in user.inputs), step)
        return self._read(filter(is_named_like_binary, self._graph.inputs_below(step)))

    def _outdated_object(self, part: Binary) -> str:
        step = self._compilation_of(part)
        return self._shown(step.output) if step and _RELOCATABLE.search(step.command()) else ""

    def _compilation_of(self, part: Binary) -> Step | None:
        steps = self._graph.steps if self._graph else {}
        step, member = steps.get(os.path.realpath(part.path)), split_member(part.name)[1]
        if step and member and step.linked_inputs:
            return next((steps.get(path) for path in step.inputs if os.path.basename(path) == member), None)
        return step


def _errors(scene: Scene) -> list[Diagnosis]:
    return [diagnosis for diagnosis in run_rules(scene) if diagnosis.finding.severity == "error"]


def has_its_inputs(command: LinkCommand) -> bool:
    named = [given.name for given in command.inputs if not given.is_library]
    return all(map(os.path.isfile, (*named, *command.sources)))


def one_for_each_cause(diagnoses: Iterable[Diagnosis], known: Iterable[Diagnosis] = ()) -> list[Diagnosis]:
    """A faulty library stops every link that takes it, and may have been reported by itself."""
    reported = set(map(_cause, known))
    causes: dict[object, list[Diagnosis]] = {}
    for diagnosis in diagnoses:
        if (cause := _cause(diagnosis)) not in reported:
            causes.setdefault(cause, []).append(diagnosis)
    return [
        _stopping(first, [place.path for other in others for place in other.finding.locations if place.role == _FAILS])
        for first, *others in causes.values()
    ]


def _cause(diagnosis: Diagnosis) -> object:
    finding = diagnosis.finding
    return finding.rule, finding.symbols, tuple(place.path for place in finding.locations if place.role != _FAILS)


def _stopping(diagnosis: Diagnosis, outputs: Sequence[str]) -> Diagnosis:
    finding = diagnosis.finding
    named = {place.path for place in finding.locations}
    more = (Location(output, _FAILS) for output in dict.fromkeys(outputs) if output not in named)
    return diagnosis._replace(finding=finding._replace(locations=(*finding.locations, *more)))


def _rules_on_links(settings: Settings) -> frozenset[str]:
    selected = (name for name in rule_names() if settings.rules is None or name in settings.rules)
    return frozenset(name for name in selected if any(c.symptom == "link-error" for c in page(name).cases.values()))


def _in_project(folders: Iterable[str]) -> Iterator[str]:
    """The libraries in those of a link's -L folders that lie below the working folder, and are not installed."""
    project = os.path.join(os.getcwd(), "")
    for folder in map(os.path.realpath, folders):
        if os.path.join(folder, "").startswith(project) and not any(site in folder for site in SITE_FOLDERS):
            with suppress(OSError):
                names = sorted(name for name in os.listdir(folder) if name.endswith((".a", ".so")))
                yield from (os.path.join(folder, name) for name in names)
