"""The Python interface, which the command line is a thin layer over."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Unpack

from cudalint.config.files import load_config
from cudalint.config.options import Options, StrPath
from cudalint.config.plan import OptionValues, Plan, make_plan
from cudalint.engine.analysis import analyse, analyse_link
from cudalint.inputs.globs import exists
from cudalint.results.findings import Analysis, Skipped
from cudalint.results.fingerprints import identity
from cudalint.results.report import Report
from cudalint.results.triage import Policy, triage
from cudalint.support.context import Progress, new_run
from cudalint.support.errors import UsageError

if TYPE_CHECKING:
    from cudalint.results.baseline import Baseline

NO_PATHS = "name the binaries, folders or packages to check, or set `paths` in cudalint.toml"


def check(
    paths: StrPath | Iterable[StrPath] | None = None,
    *,
    config: StrPath | None = None,
    write_baseline: StrPath | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Report:
    """Check binaries, folders and packages, without running or loading them.

    A config file is read only if `config` names one. A wrong option raises `UsageError`.
    An input that cannot be read raises nothing: it is in `Report.skipped`, and `Report.ok` is false.
    """
    plan = make_plan(OptionValues({"paths": paths, **options}), _config(config))
    return run_check(plan, write_baseline, progress)


def check_link(
    command: Sequence[StrPath],
    *,
    config: StrPath | None = None,
    write_baseline: StrPath | None = None,
    **options: Unpack[Options],
) -> Report:
    """Judge a link command, given as its list of arguments, without running it."""
    if isinstance(command, str):
        raise UsageError("the command must be a list of arguments; shlex.split makes one")
    plan = make_plan(OptionValues(options), _config(config))
    return run_link([os.fspath(argument) for argument in command], plan, write_baseline)


def run_check(plan: Plan, write_baseline: StrPath | None, progress: Progress | None) -> Report:
    if not plan.paths and not plan.policy.allow_empty:
        raise UsageError(f"nothing to check: {NO_PATHS}")
    return _report(_analyse_what_is_built(plan), plan, write_baseline, progress)


def run_link(command: Sequence[str], plan: Plan, write_baseline: StrPath | None) -> Report:
    return _report(analyse_link(command, plan.settings), plan, write_baseline, None)


def _config(path: StrPath | None) -> OptionValues | None:
    return None if path is None else load_config(os.fspath(path))


@contextmanager
def _analyse_what_is_built(plan: Plan) -> Iterator[Analysis]:
    absent = {path for path in plan.paths if plan.policy.allow_empty and not exists(path)}
    with analyse([path for path in plan.paths if path not in absent], plan.settings) as analysis:
        not_built = [Skipped(path, "not built yet", unreadable=False) for path in sorted(absent)]
        yield analysis._replace(skipped=(*not_built, *analysis.skipped))


def _report(
    pending: AbstractContextManager[Analysis], plan: Plan, new_baseline: StrPath | None, progress: Progress | None
) -> Report:
    baseline = None
    if plan.baseline is not None and new_baseline is None:
        from cudalint.results.baseline import read_baseline

        baseline = read_baseline(plan.baseline)  # First, so that a bad file does not cost a long scan.
    with new_run(plan.jobs, progress), pending as analysis:
        if new_baseline is not None:
            baseline = _write_baseline(analysis, plan.policy, os.fspath(new_baseline))
        return triage(analysis, plan.policy, baseline)


def _write_baseline(analysis: Analysis, policy: Policy, path: str) -> Baseline | None:
    from cudalint.results.baseline import Baseline, write_baseline

    report = triage(analysis, policy._replace(severity={}), None, by_cause=False)
    if report.unreadable or not report.inputs:
        return None  # A baseline of part of a build would drop the entries of the rest.
    baseline = Baseline(map(identity, report.findings))
    write_baseline(path, baseline)
    return baseline
