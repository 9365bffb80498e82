"""From paths to findings: opens the inputs, builds the models, and runs the rules."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING

from cudalint.binary import Binary
from cudalint.config.settings import Settings
from cudalint.engine.links import judge_unfinished_links, links_of
from cudalint.engine.loading import processes_of
from cudalint.engine.not_checked import checked_file, limits_of
from cudalint.engine.reading_ahead import read_ahead
from cudalint.engine.running import run_rules
from cudalint.engine.source_lines import add_source_lines
from cudalint.engine.workspace import Workspace
from cudalint.inputs import discover
from cudalint.inputs.records import InputFile, Inputs
from cudalint.model.groups import Group
from cudalint.model.scene import Scene
from cudalint.results.findings import Analysis, Diagnosis, PackageStatus, Skipped
from cudalint.support.context import current_run
from cudalint.support.errors import InputError

if TYPE_CHECKING:
    from cudalint.engine.builds.failures import Causes
    from cudalint.formats.build_log import Failure


@contextmanager
def analyse(paths: Sequence[str], settings: Settings) -> Iterator[Analysis]:
    with discover(paths, settings.exclude) as inputs, closing(Workspace(inputs.names)) as workspace:
        yield _judge(workspace, lambda: (_file_scene(inputs, workspace, settings), inputs.skipped))


@contextmanager
def analyse_link(words: Sequence[str], settings: Settings) -> Iterator[Analysis]:
    from cudalint.engine.link_scene import link_scene
    from cudalint.formats.link_command import parse_all

    commands = parse_all(words)
    with closing(Workspace({})) as workspace:
        yield _judge(workspace, partial(link_scene, commands, workspace, settings))


def analyse_failures(failures: Sequence[Failure]) -> Causes:
    """Why these commands of a build failed, as far as their files are there to tell."""
    from cudalint.engine.builds.failures import FailedBuild

    with closing(Workspace({})) as workspace:
        return _without_bad_files(workspace, lambda: FailedBuild(workspace).judge(failures))


def _judge(workspace: Workspace, build: Callable[[], tuple[Scene, list[Skipped]]]) -> Analysis:
    def attempt() -> Analysis:
        scene, skipped = build()
        read_ahead(scene)
        diagnoses = run_rules(scene)
        failing_links, unjudged_links = judge_unfinished_links(scene, workspace, diagnoses)
        checked = [checked_file(scene, binary) for binary in scene.binaries]
        skipped = [*skipped, *workspace.skipped.values(), *unjudged_links, *limits_of(scene)]
        dependencies = tuple(module.name for module in scene.dependencies)
        return Analysis(
            (*failing_links, *diagnoses),
            tuple(checked),
            tuple(dict.fromkeys(skipped)),
            dependencies,
            packages=_package_table(scene, diagnoses),
        )

    analysis = _without_bad_files(workspace, attempt)
    binaries = {binary.name: binary for binary in workspace.binaries}
    return analysis._replace(add_source_lines=partial(add_source_lines, binaries=binaries))


def _package_table(scene: Scene, diagnoses: Sequence[Diagnosis]) -> tuple[PackageStatus, ...]:
    if not scene.environments:
        return ()
    from cudalint.engine.package_table import package_table

    return tuple(package_table(scene, diagnoses))


def _without_bad_files[Result](workspace: Workspace, attempt: Callable[[], Result]) -> Result:
    """Facts are read lazily, so a file can turn out to be bad at any point. Then the rest is judged without it."""
    while True:
        try:
            result = attempt()
            workspace.require_unchanged()
        except InputError as error:
            workspace.drop(error)
        else:
            return result


def _file_scene(inputs: Inputs, workspace: Workspace, settings: Settings) -> Scene:
    total = len(inputs.named) + sum(len(collection.files) for collection in inputs.collections)
    done = iter(range(total))

    def read(files: Sequence[InputFile], are_named: bool) -> list[Binary]:
        workspace.expect(files)
        binaries = []
        for file in files:
            current_run().report("Reading", next(done, total), total)
            binaries.append(workspace.input(file, foreign_is_error=are_named))
        return list(dict.fromkeys(filter(None, binaries)))

    named = read(inputs.named, are_named=True)
    groups = [Group(collection, read(collection.files, are_named=False)) for collection in inputs.collections]
    preloaded = read([InputFile(path, path) for path in settings.preload], are_named=True)
    processes = processes_of(named, groups, preloaded, workspace, settings)
    return Scene(settings, named, groups, processes, links_of(named, settings))
