"""The Python interface, which the command line is a thin layer over."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Unpack

from cudalint.analysis import analyse, analyse_link
from cudalint.config import load_config
from cudalint.errors import UsageError
from cudalint.findings import Analysis, Skipped
from cudalint.fingerprints import identity
from cudalint.inputs.records import Progress
from cudalint.options import Options, Plan, Source, StrPath, make_plan
from cudalint.report.records import Report
from cudalint.triage import triage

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
    plan = make_plan(Source({"paths": paths, **options}), _config(config))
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
    plan = make_plan(Source(options), _config(config))
    return run_link([os.fspath(argument) for argument in command], plan, write_baseline)


def run_check(plan: Plan, write_baseline: StrPath | None, progress: Progress | None) -> Report:
    if not plan.paths and not plan.allow_empty:
        raise UsageError(f"nothing to check: {NO_PATHS}")
    return _report(lambda: _analyse_what_is_built(plan, progress), plan, write_baseline)


def run_link(command: Sequence[str], plan: Plan, write_baseline: StrPath | None) -> Report:
    return _report(lambda: analyse_link(command, plan.settings), plan, write_baseline)


def _config(path: StrPath | None) -> Source | None:
    return None if path is None else load_config(os.fspath(path))


def _analyse_what_is_built(plan: Plan, progress: Progress | None) -> Analysis:
    if not plan.allow_empty:
        return analyse(plan.paths, plan.settings, progress)
    from glob import iglob

    built = [path for path in plan.paths if os.path.lexists(path) or any(iglob(path, recursive=True))]
    analysis = analyse(built, plan.settings, progress) if built else Analysis((), (), ())
    absent = [Skipped(path, "not built yet", unreadable=False) for path in sorted({*plan.paths} - {*built})]
    return analysis._replace(skipped=(*absent, *analysis.skipped))


def _report(run_analysis: Callable[[], Analysis], plan: Plan, new_baseline: StrPath | None) -> Report:
    if new_baseline is None and plan.baseline is None:
        return triage(run_analysis(), plan, None)

    from cudalint.baseline import Baseline, read_baseline, write_baseline

    if new_baseline is None:
        baseline = read_baseline(str(plan.baseline))  # First, so that a bad file does not cost a long scan.
        return triage(run_analysis(), plan, baseline)

    analysis = run_analysis()
    report = triage(analysis, plan._replace(severity={}), None)
    if report.unreadable or not report.inputs:
        # A baseline of part of a build would drop the entries of the rest.
        return triage(analysis, plan, None)
    baseline = Baseline(map(identity, report.findings))
    write_baseline(os.fspath(new_baseline), baseline)
    return triage(analysis, plan, baseline)
