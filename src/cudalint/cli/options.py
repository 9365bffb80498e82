"""The options of the commands that run rules: those of `cudalint.config.options`, and those for the report."""

from collections.abc import Callable, Iterator
from inspect import Parameter, signature
from typing import Annotated, Any, Literal

import typer

from cudalint.cli.terminal import ColorChoice
from cudalint.config.options import OPTIONS, Option, flags_of
from cudalint.results.catalogue import rule_names
from cudalint.results.report import FORMATS, Format


def complete_rule(incomplete: str) -> list[str]:
    return [name for name in rule_names() if name.startswith(incomplete)]


def _parameter(name: str, type: Any, default: object, *flags: str, **details: Any) -> Parameter:
    annotation = Annotated[type, typer.Option(*flags, show_default=False, **details)]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _declared(name: str, option: Option) -> Parameter:
    """Its default is None, which leaves the choice to the config."""
    flags = flags_of(name)
    if option.form == "switch":
        return _parameter(name, bool | None, None, f"{flags[0]}/--no-{flags[0][2:]}", help=option.help)
    type = Literal[tuple(option.choices)] if option.choices else list[str] if option.form == "list" else str
    completion = complete_rule if option.metavar == "RULES" else None
    metavar = option.metavar or None
    return _parameter(name, type | None, None, *flags, help=option.help, metavar=metavar, autocompletion=completion)


def _for_the_report() -> Iterator[Parameter]:
    def switch(name: str, help: str, *short: str) -> Parameter:
        return _parameter(name, bool, False, f"--{name.replace('_', '-')}", *short, help=help)

    def file(name: str, help: str) -> Parameter:
        return _parameter(name, str | None, None, f"--{name.replace('_', '-')}", metavar="FILE", help=help)

    formats, output = f"{', '.join(FORMATS)}; text by default.", "Write a report to a file. Can be repeated."
    yield switch("exit_zero", "Exit with 0 in spite of findings.")
    yield file("write_baseline", "Record the present findings as known.")
    yield file("config", "Read this config file instead of the nearest one.")
    yield switch("isolated", "Read no config file.")
    yield _parameter("format", Format | None, None, "--format", metavar="FORMAT", help=formats)
    yield _parameter("output", list[str] | None, None, "--output", "-o", metavar="[FORMAT:]FILE", help=output)
    yield switch("verbose", "Show notes, and every symbol in full.", "-v")
    yield switch("debug", "Say on standard error which file the loader takes for each library, and why.")
    yield _parameter("color", ColorChoice, "auto", "--color", help="When to use colour.")


def with_options[Command: Callable[..., None]](
    wanted: Callable[[Option], bool] = lambda _: True,
) -> Callable[[Command], Command]:
    """Gives a command that takes `**params` the signature from which Typer makes its options."""

    def decorate(command: Command) -> Command:
        own = [parameter for parameter in signature(command).parameters.values() if parameter.name != "params"]
        options = [
            _declared(name, option)
            for name, option in OPTIONS.items()
            if name != "paths" and option.form != "table" and wanted(option)
        ]
        parameters = [*own, *options, *_for_the_report()]
        vars(command)["__signature__"] = signature(command).replace(parameters=parameters)
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate
