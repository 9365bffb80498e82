"""What `inspect`, `diff` and `probe` share. They read no config and run no rule, so they import neither."""

from collections.abc import Sequence
from typing import Annotated, Literal

from typer import Argument, Option

from cudalint.cli.terminal import ColorChoice, print_error, terminal_width, use_color
from cudalint.inventory.records import Problem
from cudalint.report.text import Style

Paths = Annotated[list[str], Argument(metavar="PATH...", help="Binaries, folders, packages or globs.")]
Exclude = Annotated[list[str] | None, Option("--exclude", metavar="GLOB", help="Files or folders to leave out.")]
TextOrJson = Annotated[Literal["text", "json"], Option("--format", help="The form of the output.")]
Color = Annotated[ColorChoice, Option("--color", help="When to use colour.")]


def style(color: ColorChoice) -> Style:
    return Style(use_color(color), terminal_width())


def report_problems(skipped: Sequence[Problem], found_any: bool, paths: Sequence[str]) -> bool:
    """Say what could not be read. True if there was nothing to say."""
    errors = [f"{item['path']}: {item['reason']}" for item in skipped if item["unreadable"]]
    if not errors and not found_any:
        errors.append(f"no binary found in {', '.join(paths)}")
    for error in errors:
        print_error(error)
    return not errors
