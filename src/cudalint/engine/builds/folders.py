"""The links that the build folders among a check's inputs have yet to make."""

import os
from collections.abc import Iterator, Sequence
from functools import partial

from cudalint.config.settings import Settings
from cudalint.engine.builds.judge import StepJudge, has_its_inputs, one_for_each_cause
from cudalint.engine.workspace import Workspace
from cudalint.formats.build_files import read_build
from cudalint.formats.build_files.graph import BuildGraph, Step
from cudalint.formats.link_command import links_in_line
from cudalint.inputs.exclusion import Exclusion
from cudalint.model.builds.step_scene import Logged
from cudalint.model.groups import Group
from cudalint.results.findings import Diagnosis, Skipped
from cudalint.support.context import current_run
from cudalint.support.errors import InputError, UsageError
from cudalint.support.phrases import counted, listed


class BuildFolder:
    def __init__(self, root: str, group: Group, workspace: Workspace, settings: Settings) -> None:
        self._root = root
        self._group = group
        self._workspace = workspace
        self._settings = settings
        self.limits: list[Skipped] = []

    def judge(self, known: Sequence[Diagnosis]) -> list[Diagnosis]:
        """The errors that stop its links, but for those that are `known` from the files themselves."""
        try:
            graph = read_build(self._root)
        except InputError as error:
            self._not_judged(error.path, f"{error.cause}; its links were not judged")
            return []
        built = partial(filter, lambda binary: _is_below(binary.path, self._root), self._group.binaries)
        judge = StepJudge(self._workspace, self._settings, graph, built, self._shown)
        excluded = Exclusion(self._settings.exclude, [self._group.collection.name])
        links = [
            link
            for link in graph.unfinished_links()
            if _is_below(link.output, self._group.collection.root) and self._shown(link.output) not in excluded
        ]
        awaited = {link.output: graph.awaited(link) for link in links}
        diagnoses: list[Diagnosis] = []
        for done, link in enumerate(links):
            current_run().report("Judging links", done, len(links))
            if not awaited[link.output] and not any(self._shown(path) in excluded for path in link.linked_inputs):
                diagnoses += self._judge_link(link, judge)
        self.limits += judge.limits
        self._note_waiting(graph, {output: path for output, path in awaited.items() if path and path not in awaited})
        return one_for_each_cause(diagnoses, known)

    def _judge_link(self, link: Step, judge: StepJudge) -> Iterator[Diagnosis]:
        try:
            commands = links_in_line(link.command(), self._shown(link.folder))
        except (UsageError, InputError) as error:
            if link.is_link:
                self._not_judged(link.output, f"its link was not judged: {error}")
            return
        if link.is_link and not commands:
            self._not_judged(link.output, "its link was not judged: the command is not one that cudalint knows")
        # A later command of a chain needs the output of an earlier one.
        for command in filter(has_its_inputs, commands):
            yield from judge.judge(link.output, command, Logged())

    def _note_waiting(self, graph: BuildGraph, awaited: dict[str, str]) -> None:
        """A build that stopped cannot be told from one whose compiler failed. Targets never begun are left out."""
        begun = [output for output in awaited if _is_begun_with_cuda(graph, graph.steps[output])]
        if begun:
            files = listed(dict.fromkeys(self._shown(awaited[output]) for output in begun))
            reason = f"{counted(len(begun), 'link')} cannot be judged without an up-to-date {files}"
            self._not_judged(self._root, f"{reason}; if the build fails there, pipe it into `cudalint explain -`")

    def _not_judged(self, path: str, reason: str) -> None:
        self.limits.append(Skipped(self._shown(path), reason, unreadable=False))

    def _shown(self, path: str) -> str:
        collection = self._group.collection
        if not _is_below(path, collection.root):
            return path
        return os.path.normpath(os.path.join(collection.name, os.path.relpath(path, collection.root)))


def _is_below(path: str, folder: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def _is_begun_with_cuda(graph: BuildGraph, link: Step) -> bool:
    # A compiler lists the headers that it has read before it writes the object.
    traces = (path + suffix for path in link.inputs if path.endswith(".o") for suffix in ("", ".d"))
    if not any(map(graph.modified, traces)):
        return False
    steps = (graph.steps[path] for path in graph.inputs_below(link) if path in graph.steps)
    return any(source.endswith(".cu") for step in steps for source in step.inputs)
