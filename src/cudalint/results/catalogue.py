"""The rule pages: the one source of each rule's text.

A page is Markdown. Its first paragraph is the summary, and its last section holds the messages as TOML.
"""

import os
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from cudalint.results.findings import SEVERITIES, Severity, SymptomKind

_MESSAGES = "\n## Messages\n"
_HERE = os.path.dirname(__file__)
# The wheel carries the pages inside the package; a checkout keeps them at its top.
_FOLDER = next(filter(os.path.isdir, (f"{_HERE}/pages", f"{_HERE}/../../../rules")))


class Case(NamedTuple):
    """One way in which a rule fires. The texts are templates for `str.format`."""

    severity: Severity
    symptom: SymptomKind
    message: str
    why: str
    fix: str
    fixes: Mapping[str, str]
    """The fix in the terms of one audience, from the keys `fix_AUDIENCE`. Those of the case win over the page's."""


class RulePage(NamedTuple):
    name: str
    summary: str
    fix: str
    body: str
    cuda_errors: tuple[int, ...]
    """The CUDA errors that it can explain."""
    messages: tuple[str, ...]
    """Regular expressions for the messages of other tools that it can explain."""
    in_package_table: str
    """How `doctor` puts it beside a package. Empty for a rule whose warnings take nothing from one."""
    cases: Mapping[str, Case]

    @property
    def severity(self) -> Severity:
        """The highest that it gives."""
        return min((case.severity for case in self.cases.values()), key=SEVERITIES.index)


@cache
def rule_names() -> list[str]:
    return sorted(name.removesuffix(".md") for name in os.listdir(_FOLDER) if name.endswith(".md"))


@cache
def page(name: str) -> RulePage:
    import tomllib

    with open(f"{_FOLDER}/{name}.md", encoding="utf-8") as file:
        body, _, messages = file.read().partition(_MESSAGES)
    data = tomllib.loads(messages.partition("```toml")[2].rpartition("```")[0])
    return RulePage(
        name,
        summary=" ".join(body.split("\n\n")[1].split()),
        fix=data["fix"],
        body=body,
        cuda_errors=tuple(data.get("cuda_errors", ())),
        messages=tuple(data.get("explains", ())),
        in_package_table=data.get("in_package_table", ""),
        cases={key: _case(data, _own_keys(data["case"], key)) for key in data["case"]},
    )


def _own_keys(cases: Mapping[str, Any], name: str) -> dict[str, Any]:
    """A case with `like = "NAME"` takes the keys that it lacks from that one."""
    case = cases[name]
    return {**(_own_keys(cases, case["like"]) if "like" in case else {}), **case}


def _case(of_page: Mapping[str, Any], own: Mapping[str, Any]) -> Case:
    keys = {**of_page, **own}
    # A builder's wording restates `fix`, so the page's does not fit a case that has another fix.
    worded = [key for key in keys if key in own or "fix" not in own or key == "fix_installed"]
    fixes = {key.removeprefix("fix_"): keys[key] for key in worded if key.startswith("fix_")}
    return Case(keys["severity"], keys["symptom"], keys["message"], keys["why"], keys["fix"], fixes)
