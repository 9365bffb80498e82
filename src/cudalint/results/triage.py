"""From an analysis to a report: selection, ignores, the baseline, levels and fingerprints."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from cudalint.results.causes import one_for_each_cause
from cudalint.results.findings import SEVERITIES, Analysis, Diagnosis, Finding, Severity
from cudalint.results.fingerprints import fingerprint, identity
from cudalint.results.ignores import Ignore, symbols_not_ignored
from cudalint.results.report import Report

if TYPE_CHECKING:
    from cudalint.results.baseline import Baseline


class Policy(NamedTuple):
    """What a project makes of its findings."""

    rules: frozenset[str] | None = None
    """None for all."""
    ignores: tuple[Ignore, ...] = ()
    severity: Mapping[str, Severity] = {}
    fail_on: Severity = "error"
    allow_empty: bool = False
    paths: tuple[str, ...] = ()
    """What was named, for the file patterns of ignores."""

    def selects(self, rule: str) -> bool:
        return self.rules is None or rule in self.rules


def triage(analysis: Analysis, policy: Policy, baseline: Baseline | None, by_cause: bool = True) -> Report:
    """Without `by_cause`, each installed file keeps its own finding, as a baseline needs."""
    found = _with_fingerprints(item for item in analysis.diagnoses if policy.selects(item.finding.rule))
    not_ignored = _narrow(found, lambda finding: symbols_not_ignored(finding, policy.ignores, policy.paths))
    new = _narrow(not_ignored, baseline.new_symbols) if baseline else not_ignored
    # Words and lines come now, so that they are those of a new kernel and not of one that was accepted.
    findings = analysis.add_source_lines(
        [diagnosis.worded() for diagnosis in (one_for_each_cause(new) if by_cause else new)]
    )
    # Levels are overridden last, so that a change to them in the config does not void the baseline.
    leveled = [finding._replace(severity=policy.severity.get(finding.rule, finding.severity)) for finding in findings]
    stale = baseline.stale() if baseline and analysis.inputs else []
    return Report(
        findings=tuple(sorted(leveled, key=lambda finding: SEVERITIES.index(finding.severity))),
        inputs=analysis.inputs,
        skipped=analysis.skipped,
        ignored=len(found) - len(not_ignored),
        baselined=len(not_ignored) - len(new),
        stale=tuple(entry for entry in stale if policy.selects(entry.rule)),
        fail_on=policy.fail_on,
        allow_empty=policy.allow_empty,
        dependencies=analysis.dependencies,
        packages=analysis.packages,
    )


def _with_fingerprints(diagnoses: Iterable[Diagnosis]) -> list[Diagnosis]:
    occurrences: Counter[object] = Counter()
    marked = []
    for diagnosis in diagnoses:
        finding = diagnosis.finding
        entry = identity(finding)
        key = entry._replace(severity="note")
        marked.append(diagnosis._replace(finding=finding._replace(fingerprint=fingerprint(entry, occurrences[key]))))
        occurrences[key] += 1
    return marked


def _narrow(diagnoses: list[Diagnosis], remaining: Callable[[Finding], tuple[str, ...] | None]) -> list[Diagnosis]:
    kept = []
    for diagnosis in diagnoses:
        finding = diagnosis.finding
        if (symbols := remaining(finding)) is not None:
            accepted = finding.accepted_symbols + len(finding.symbols) - len(symbols)
            kept.append(diagnosis._replace(finding=finding._replace(symbols=symbols, accepted_symbols=accepted)))
    return kept
