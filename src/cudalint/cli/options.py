"""Declares the flags to Typer."""

from collections.abc import Callable
from inspect import Parameter, signature
from typing import Annotated, Any, Literal

import typer

from cudalint.cli.flags import FLAGS, Flag
from cudalint.config.options import OPTIONS, Option
from cudalint.results.catalogue import rule_names

_TYPES = {"switch": bool, "value": str, "list": list[str]}


def complete_rule(incomplete: str) -> list[str]:
    return [name for name in rule_names() if name.startswith(incomplete)]


def _parameter(name: str, flag: Flag) -> Parameter:
    type: Any = Literal[tuple(flag.choices)] if flag.choices else _TYPES[flag.form]
    type = type | None if flag.default is None else type
    option = typer.Option(
        *([f"{flag.spellings[0]}/{flag.negation}"] if flag.negation else flag.spellings),
        help=flag.help,
        metavar=flag.metavar or None,
        show_default=False,
        autocompletion=complete_rule if flag.metavar == "RULES" else None,
    )
    return Parameter(name, Parameter.KEYWORD_ONLY, default=flag.default, annotation=Annotated[type, option])


def with_options[Command: Callable[..., None]](
    wanted: Callable[[Option], bool] = lambda _: True,
) -> Callable[[Command], Command]:
    """Gives a command that takes `**params` the signature from which Typer makes its options."""

    def decorate(command: Command) -> Command:
        own = [parameter for parameter in signature(command).parameters.values() if parameter.name != "params"]
        flags = [_parameter(name, flag) for name, flag in FLAGS.items() if name not in OPTIONS or wanted(OPTIONS[name])]
        parameters = [*own, *flags]
        vars(command)["__signature__"] = signature(command).replace(parameters=parameters)
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate
