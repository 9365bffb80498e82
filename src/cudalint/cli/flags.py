"""The flags of the commands that run rules: those of `cudalint.config.options`, and those for the report."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from cudalint.cli.terminal import ColorChoice
from cudalint.config.options import OPTIONS, flags_of
from cudalint.results.report import FORMATS


class Flag(NamedTuple):
    spellings: Sequence[str]
    help: str
    form: Literal["switch", "value", "list"] = "value"
    metavar: str = ""
    choices: Sequence[str] = ()
    default: object = None
    """None leaves the choice to the config."""
    negation: str = ""
    """The spelling that turns a switch off, against the config."""


def _switch(help: str, *spellings: str) -> Flag:
    return Flag(spellings, help, "switch", default=False)


FLAGS = {
    name: Flag(
        flags_of(name),
        option.help,
        option.form,
        option.metavar,
        option.choices,
        negation=f"--no-{flags_of(name)[0][2:]}" if option.form == "switch" else "",
    )
    for name, option in OPTIONS.items()
    if name != "paths" and option.form != "table"
} | {
    "exit_zero": _switch("Exit with 0 in spite of findings.", "--exit-zero"),
    "write_baseline": Flag(["--write-baseline"], "Record the present findings as known.", metavar="FILE"),
    "config": Flag(["--config"], "Read this config file instead of the nearest one.", metavar="FILE"),
    "isolated": _switch("Read no config file.", "--isolated"),
    "format": Flag(["--format"], f"{', '.join(FORMATS)}; text by default.", metavar="FORMAT", choices=FORMATS),
    "output": Flag(["--output", "-o"], "Write a report to a file. Can be repeated.", "list", "[FORMAT:]FILE"),
    "verbose": _switch("Show notes, and every symbol in full.", "--verbose", "-v"),
    "debug": _switch("Say on standard error which file the loader takes for each library, and why.", "--debug"),
    "color": Flag(["--color"], "When to use colour.", choices=get_args(ColorChoice), default="auto"),
}


def read_plain(words: Sequence[str]) -> dict[str, object] | None:
    """The parameters of a `check` that is spelled in the usual way. Loading Typer takes as long as a small check.

    None leaves the line to Typer: help, every mistake, and rarer spellings such as `-Ldir`.
    """
    names = {spelling: name for name, flag in FLAGS.items() for spelling in (*flag.spellings, flag.negation)}
    lists: dict[str, list[str]] = {}
    params: dict[str, object] = {}
    remaining = iter(words)
    for word in remaining:
        if not word.startswith("-"):
            lists.setdefault("paths", []).append(word)
            continue
        spelling, has_value, value = word.partition("=") if word.startswith("--") else (word, "", "")
        if spelling not in names:
            return None
        name = names[spelling]
        flag = FLAGS[name]
        if flag.form == "switch" and not has_value:
            params[name] = spelling != flag.negation
            continue
        value = value if has_value else next(remaining, "")
        if flag.form == "switch" or not value or (flag.choices and value not in flag.choices):
            return None
        if flag.form == "list":
            lists.setdefault(name, []).append(value)
        else:
            params[name] = value
    return {**params, **lists}
