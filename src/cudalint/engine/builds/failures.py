"""From the failures in a build's output to the commands and files on this machine."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import NamedTuple

from cudalint.binary import Binary
from cudalint.config.settings import Settings
from cudalint.engine.builds.judge import StepJudge, has_its_inputs, one_for_each_cause
from cudalint.engine.workspace import Workspace
from cudalint.formats.build_files import build_root_of, build_roots_below, read_build
from cudalint.formats.build_files.graph import BuildGraph, Step
from cudalint.formats.build_log import Failure
from cudalint.formats.link_command import LinkCommand, links_in_line
from cudalint.inputs.exclusion import Exclusion
from cudalint.inputs.records import InputFile
from cudalint.inputs.walk import SITE_FOLDERS, Walker
from cudalint.model.builds.step_scene import Logged, Unbuilt
from cudalint.results.findings import Diagnosis, Finding, Skipped
from cudalint.support.errors import InputError, UsageError

_SOURCE = re.compile(r"(?<![^\s'\"=])[^\s'\"=]+\.(?:cu|cpp|cc|cxx)\b(?!\.)")
# nvcc names the object of a source that it compiles and links in one go after that source.
_TEMPORARY_OBJECT = re.compile(r"tmpxft_[0-9a-f_]+-\d+_(.+)\.o")


class Causes(NamedTuple):
    findings: list[Finding]
    without_cause: list[Failure]
    limits: list[Skipped]


class FailedBuild:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._graph_at = cache(self._read_graph)
        self._built_in = cache(self._read_folder)
        self._limits: list[Skipped] = []

    def judge(self, failures: Iterable[Failure]) -> Causes:
        judged = {failure: self._judge(failure) for failure in failures}
        diagnoses = one_for_each_cause(diagnosis for found in judged.values() for diagnosis in found)
        without_cause = [failure for failure, found in judged.items() if not found]
        limits = dict.fromkeys([*self._limits, *self._workspace.skipped.values()])
        return Causes([diagnosis.worded() for diagnosis in diagnoses], without_cause, list(limits))

    def _judge(self, failure: Failure) -> list[Diagnosis]:
        folders = [folder for folder in map(os.path.realpath, (*failure.folders, ".")) if os.path.isdir(folder)]
        if found := self._find_step(failure, folders):
            graph, step = found
            with suppress(InputError):
                failure = failure._replace(target=step.output, command=step.command())
            return self._judge_in(step.folder, failure, graph) or []
        verdicts = (self._judge_in(folder, failure, None) for folder in dict.fromkeys(folders))
        return next((diagnoses for diagnoses in verdicts if diagnoses is not None), [])

    def _judge_in(self, folder: str, failure: Failure, graph: BuildGraph | None) -> list[Diagnosis] | None:
        """None if the step's files are not in this folder."""
        built = partial(self._built_in, graph.root if graph else folder)
        judge = partial(
            StepJudge(self._workspace, Settings(), graph, built, _shown).judge, notices_new_flags=not failure.by_make
        )
        sources = [path for name in _SOURCE.findall(failure.command) if os.path.isfile(path := _at(folder, name))]
        output = _at(folder, failure.target or "a.out")
        if missing := failure.undefined_in_compilation:
            return judge(output, None, Logged(in_compilation=missing)) if graph or sources else None
        if not failure.command:
            users = self._users(failure, folder, sources)
            return judge(output, None, Logged(users)) if users else None
        try:
            commands = links_in_line(failure.command, "" if _shown(folder) == "." else _shown(folder))
        except UsageError as error:
            self._limits.append(Skipped(_shown(output), f"its link was not judged: {error}", unreadable=False))
            return None
        diagnoses = None
        for command in filter(has_its_inputs, commands):
            # A file keeps the name under which it is first opened, and the command's may have detours.
            for path in (given.name for given in command.inputs if not given.is_library):
                self._read(path)
            users = self._users(failure, folder, sources, command)
            own_output = output if graph or not command.output else os.path.realpath(command.output)
            diagnoses = [*(diagnoses or ()), *judge(own_output, command, Logged(users))]
        return diagnoses

    def _users(
        self, failure: Failure, folder: str, sources: list[str], command: LinkCommand | None = None
    ) -> dict[str, Binary]:
        """What nvlink missed, as far as the link's own files cannot show it."""
        stems = {os.path.splitext(os.path.basename(path))[0]: Unbuilt(path, _shown(path)) for path in sources}
        users: dict[str, Binary | None] = {}
        for name, user in failure.undefined_in_link.items():
            if temporary := _TEMPORARY_OBJECT.fullmatch(os.path.basename(user)):
                users[name] = stems.get(temporary[1])
            elif command is None or any(source.endswith(".cu") for source in command.sources):
                path = _at(folder, user.partition(":")[0])  # An archive's member follows a colon.
                users[name] = self._read(path) if os.path.isfile(path) else None
        return {name: user for name, user in users.items() if user}

    def _find_step(self, failure: Failure, folders: list[str]) -> tuple[BuildGraph, Step] | None:
        """`cmake --build` and setuptools do not say where they build. Of several folders, the latest used is meant."""
        entered = [*folders, *([os.path.dirname(failure.target)] if os.path.isabs(failure.target) else ())]
        for root in filter(None, map(build_root_of, entered)):
            if (graph := self._graph_at(root)) and (step := _failed_step(graph, failure)):
                return graph, step
        if failure.by_make and failure.command and failure.folders:
            return None
        steps = [(graph, step) for graph in self._nearby if (step := _failed_step(graph, failure))]
        unfinished = [(graph, step) for graph, step in steps if not graph.has_run(step)]
        return max(unfinished, key=lambda found: _last_activity(*found), default=None)

    @cached_property
    def _nearby(self) -> list[BuildGraph]:
        return list(filter(None, map(self._graph_at, build_roots_below(os.getcwd()))))

    def _read_graph(self, root: str) -> BuildGraph | None:
        try:
            return read_build(root)
        except InputError as error:
            self._limits.append(Skipped(_shown(error.path), error.cause, unreadable=False))
            return None

    def _read_folder(self, folder: str) -> list[Binary]:
        tree = Walker(Exclusion(SITE_FOLDERS), []).walk(folder)
        return list(filter(None, (self._read(file.path) for file in tree.binaries)))

    def _read(self, path: str) -> Binary | None:
        return self._workspace.input(InputFile(path, _shown(path)), foreign_is_error=False)


def _failed_step(graph: BuildGraph, failure: Failure) -> Step | None:
    # Ninja lists all of a step's outputs.
    for target in (failure.target, *failure.target.split()):
        if step := graph.steps.get(graph.path(target)):
            return step
    if failure.target or failure.command:
        return None
    # nvlink's message alone was pasted.
    users = {graph.path(user.partition(":")[0]) for user in failure.undefined_in_link.values()}
    ready = (link for link in graph.unfinished_links() if users.intersection(link.inputs) and not graph.awaited(link))
    return next(ready, None)


def _last_activity(graph: BuildGraph, step: Step) -> int:
    paths = (os.path.dirname(step.output), *step.linked_inputs)
    return max(graph.modified(path) or 0 for path in paths)


def _at(folder: str, name: str) -> str:
    return os.path.normpath(os.path.join(folder, name))


def _shown(path: str) -> str:
    relative = os.path.relpath(path)
    return path if relative.startswith(os.pardir) else relative
