"""From an analysis to a report: selection, ignores, the baseline, levels and fingerprints."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from cudalint.binary.opening import open_binary
from cudalint.errors import InputError
from cudalint.findings import SEVERITIES, Analysis, Finding
from cudalint.fingerprints import fingerprint, identity
from cudalint.ignores import symbols_not_ignored
from cudalint.names import phrase
from cudalint.options import Plan
from cudalint.patterns import split_member
from cudalint.report.records import Report
from cudalint.sources import add_source_lines

if TYPE_CHECKING:
    from cudalint.baseline import Baseline


def triage(analysis: Analysis, plan: Plan, baseline: "Baseline | None") -> Report:
    def is_selected(rule: str) -> bool:
        return plan.settings.rules is None or rule in plan.settings.rules

    found = _with_fingerprints(finding for finding in analysis.findings if is_selected(finding.rule))
    not_ignored = _narrow(found, lambda finding: symbols_not_ignored(finding, plan.ignores))
    new = _narrow(not_ignored, baseline.new_symbols) if baseline else not_ignored
    # Levels are overridden last, so that a change to them in the config does not void the baseline.
    leveled = [
        finding._replace(severity=plan.severity[finding.rule]) if finding.rule in plan.severity else finding
        for finding in _point_at_remaining_symbols(new)
    ]
    stale = baseline.stale() if baseline and analysis.inputs else []
    return Report(
        findings=tuple(sorted(leveled, key=lambda finding: SEVERITIES.index(finding.severity))),
        inputs=analysis.inputs,
        skipped=analysis.skipped,
        ignored=len(found) - len(not_ignored),
        baselined=len(not_ignored) - len(new),
        stale=tuple(entry for entry in stale if is_selected(entry.rule)),
        fail_on=plan.fail_on,
        allow_empty=plan.allow_empty,
    )


def _with_fingerprints(findings: Iterable[Finding]) -> list[Finding]:
    occurrences: Counter[object] = Counter()
    reported = []
    for finding in findings:
        entry = identity(finding)
        key = entry._replace(severity="note")
        reported.append(finding._replace(fingerprint=fingerprint(entry, occurrences[key])))
        occurrences[key] += 1
    return reported


def _narrow(findings: list[Finding], remaining: Callable[[Finding], tuple[str, ...] | None]) -> list[Finding]:
    kept = []
    for finding in findings:
        symbols = remaining(finding)
        if symbols is None:
            continue
        if dropped := len(finding.symbols) - len(symbols):
            finding = finding._replace(
                message=finding.message.replace(phrase(finding.symbols), phrase(symbols), 1),
                symbols=symbols,
                accepted_symbols=finding.accepted_symbols + dropped,
            )
        kept.append(finding)
    return kept


def _point_at_remaining_symbols(findings: list[Finding]) -> list[Finding]:
    """The line to show in a pull request is that of the new kernel, not of one that was accepted."""
    narrowed = [finding for finding in findings if finding.accepted_symbols]
    binaries = {}
    for name in {split_member(at.path)[0] for finding in narrowed for at in finding.locations if at.source}:
        with suppress(InputError):  # A package's members are no longer on disk, and go without a line.
            binaries[name] = open_binary(name, name)
    cleared = [
        finding._replace(locations=tuple(at._replace(source=None) for at in finding.locations)) for finding in narrowed
    ]
    moved = iter(add_source_lines(cleared, binaries))
    return [next(moved) if finding.accepted_symbols else finding for finding in findings]
