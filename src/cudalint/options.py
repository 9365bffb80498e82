"""The options of a check. The command line, config files and `cudalint.check()` all go through here."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, Required, TypedDict

from cudalint.errors import UsageError
from cudalint.findings import SEVERITIES, Severity
from cudalint.ignores import Ignore
from cudalint.platform import Driver, Gpu, parse_driver, parse_gpus
from cudalint.rules.catalogue import rule_names
from cudalint.settings import DlopenMode, Settings
from cudalint.spelling import did_you_mean

StrPath = str | os.PathLike[str]


class IgnoreEntry(TypedDict, total=False):
    rule: str | Sequence[str]
    file: str | Sequence[str]
    symbol: str | Sequence[str]
    reason: Required[str]


class Options(TypedDict, total=False):
    """The keyword arguments of `check`. A config file spells them with dashes."""

    gpu: str | Sequence[str] | None
    driver: str | int | None
    library_paths: StrPath | Sequence[StrPath]
    use_env: bool
    dlopen: DlopenMode | None
    separate: bool
    preload: StrPath | Sequence[StrPath]
    sysroot: StrPath | None
    require_device_code: bool
    allow_empty: bool
    exclude: str | Sequence[str]
    select: str | Sequence[str]
    extend_select: str | Sequence[str]
    ignore: str | Sequence[str]
    ignores: Sequence[IgnoreEntry]
    severity: Mapping[str, Severity]
    fail_on: Severity
    baseline: StrPath | None


class Source(NamedTuple):
    """Option values as one place gave them."""

    values: Mapping[str, object]
    label: Callable[[str], str] = str
    """How an error message names one of these options."""
    folder: str = ""
    """What relative paths start from, if not the working folder."""


class Plan(NamedTuple):
    """What to analyse, and what to make of the findings."""

    paths: tuple[str, ...]
    settings: Settings
    allow_empty: bool
    ignores: tuple[Ignore, ...]
    severity: Mapping[str, Severity]
    fail_on: Severity
    baseline: str | None


def make_plan(given: Source, config: Source | None = None) -> Plan:
    """Check every option and merge the two sources. What was given wins over the config."""
    chosen = _read(given)
    overridden = set(chosen) - {"ignore", "extend_select", "ignores", "severity"}
    if "select" in chosen:
        overridden |= {"ignore", "extend_select"}
    if chosen.get("separate") or "dlopen" in chosen:
        overridden |= {"separate", "dlopen"}
    configured = _read(config, skip=overridden) if config else {}
    values = configured | chosen

    rules = values.get("select", frozenset(rule_names()))
    for layer in (configured, chosen):
        rules = (rules | layer.get("extend_select", frozenset())) - layer.get("ignore", frozenset())
    library_paths = values.get("library_paths", ())
    if values.get("use_env"):
        library_paths += tuple(filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)))
    settings = Settings(
        gpus=values.get("gpu", ()),
        driver=values.get("driver"),
        library_paths=library_paths,
        dlopen=values.get("dlopen"),
        separate=values.get("separate", False),
        preload=values.get("preload", ()),
        sysroot=values.get("sysroot"),
        require_device_code=values.get("require_device_code", False),
        exclude=values.get("exclude", ()),
        rules=None if len(rules) == len(rule_names()) else rules,
    )
    return Plan(
        paths=values.get("paths", ()),
        settings=settings,
        allow_empty=values.get("allow_empty", False),
        ignores=configured.get("ignores", ()) + chosen.get("ignores", ()),
        severity=configured.get("severity", {}) | chosen.get("severity", {}),
        fail_on=values.get("fail_on", "error"),
        baseline=values.get("baseline"),
    )


def _read(source: Source, skip: Iterable[str] = ()) -> dict[str, Any]:
    values = {}
    for name, value in source.values.items():
        if name not in READERS:
            raise UsageError(f"unknown option '{source.label(name)}'{did_you_mean(name, READERS)}")
        if value is not None and name not in skip:
            try:
                values[name] = READERS[name](value, source.folder)
            except UsageError as error:
                raise UsageError(f"{source.label(name)}: {error}") from None
    if values.get("separate") and "dlopen" in values:
        raise UsageError(f"{source.label('separate')}: cannot be combined with dlopen")
    return values


def _flag(value: object, _folder: str) -> bool:
    if not isinstance(value, bool):
        raise UsageError(f"expected true or false, not {value!r}")
    return value


def _text(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float | os.PathLike):
        raise UsageError(f"expected text, not {value!r}")
    text = os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)
    if not text.strip() or "\0" in text:
        raise UsageError(f"{text!r} is not a usable value")
    return text


def _texts(value: object) -> tuple[str, ...]:
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
        return tuple(map(_text, value))
    return (_text(value),)


def _choice(value: object, choices: Sequence[str]) -> str:
    word = _text(value).strip().lower()
    if word not in choices:
        raise UsageError(f"'{value}' is not one of {', '.join(choices)}{did_you_mean(word, choices)}")
    return word


def _path(value: object, folder: str) -> str:
    path = os.path.expanduser(_text(value))
    return os.path.normpath(os.path.join(folder, path)) if folder else path


def _paths(value: object, folder: str) -> tuple[str, ...]:
    return tuple(_path(path, folder) for path in _texts(value))


def _search_path(value: object, folder: str) -> tuple[str, ...]:
    return _paths([part for text in _texts(value) for part in text.split(os.pathsep) if part], folder)


def _patterns(value: object, folder: str) -> tuple[str, ...]:
    """Patterns match at any depth. One that names something beside the config file is tied to that place,
    so that it also holds where the report's names are relative to a deeper working folder."""

    def anchored(pattern: str) -> str:
        first = re.split(r"[/\\]", pattern)[0]
        if folder and first != pattern and os.path.isdir(os.path.join(folder, first)):
            return os.path.abspath(os.path.join(folder, pattern))
        return pattern

    return tuple(dict.fromkeys(form for pattern in _texts(value) for form in (pattern, anchored(pattern))))


def _gpus(value: object, _folder: str) -> tuple[Gpu, ...]:
    return tuple(dict.fromkeys(gpu for text in _texts(value) for gpu in parse_gpus(text)))


def _driver(value: object, _folder: str) -> Driver:
    return parse_driver(_text(value))


def _rules(value: object, _folder: str = "") -> frozenset[str]:
    known = rule_names()
    rules: set[str] = set()
    for word in re.findall(r"[^\s,;]+", " ".join(_texts(value)).lower()):
        pattern = word if word in known or "*" in word else "*" if word == "all" else f"{word}-*"
        matching = [rule for rule in known if fnmatchcase(rule, pattern)]
        if not matching:
            hint = did_you_mean(word, known) or "; `cudalint explain` lists the rules"
            raise UsageError(f"unknown rule '{word}'{hint}")
        rules.update(matching)
    return frozenset(rules)


def _selection(value: object, _folder: str) -> frozenset[str]:
    rules = _rules(value)
    if not rules:
        raise UsageError("names no rule, so nothing would be checked")
    return rules


def _ignored_rules(value: object, _folder: str) -> frozenset[str]:
    if isinstance(value, list) and any(isinstance(item, Mapping) for item in value):
        raise UsageError("takes rule names; tables with a rule, file or symbol go under 'ignores'")
    return _rules(value)


def _severities(value: object, _folder: str) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise UsageError(f"expected a table of rules and levels, not {value!r}")
    return {rule: _choice(level, SEVERITIES) for names, level in value.items() for rule in _rules(names)}


def _ignores(value: object, folder: str) -> tuple[Ignore, ...]:
    if not isinstance(value, list | tuple) or not all(isinstance(entry, Mapping) for entry in value):
        raise UsageError("expected a list of tables, each with a reason and a rule, file or symbol")
    ignores = []
    for number, entry in enumerate(value, 1):
        try:
            ignores.append(_ignore(entry, folder))
        except UsageError as error:
            raise UsageError(f"entry {number}: {error}") from None
    return tuple(ignores)


def _ignore(entry: Mapping[str, object], folder: str) -> Ignore:
    for key in entry:
        if key not in IgnoreEntry.__annotations__:
            raise UsageError(f"unknown key '{key}'{did_you_mean(key, IgnoreEntry.__annotations__)}")
    reason = entry.get("reason")
    if not isinstance(reason, str) or not reason.strip():
        raise UsageError("needs a reason")
    ignore = Ignore(
        _rules(entry.get("rule", ())), _patterns(entry.get("file", ()), folder), _texts(entry.get("symbol", ()))
    )
    if not any(ignore):
        raise UsageError("needs a rule, a file or a symbol")
    return ignore


READERS: dict[str, Callable[[object, str], object]] = {
    "paths": _paths,
    "gpu": _gpus,
    "driver": _driver,
    "library_paths": _search_path,
    "use_env": _flag,
    "dlopen": lambda value, _: _choice(value, ("local", "global")),
    "separate": _flag,
    "preload": _paths,
    "sysroot": _path,
    "require_device_code": _flag,
    "allow_empty": _flag,
    "exclude": _patterns,
    "select": _selection,
    "extend_select": _rules,
    "ignore": _ignored_rules,
    "ignores": _ignores,
    "severity": _severities,
    "fail_on": lambda value, _: _choice(value, SEVERITIES),
    "baseline": _path,
}
