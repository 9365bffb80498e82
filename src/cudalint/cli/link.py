"""`cudalint link -- nvcc ...`"""

from typing import Annotated

import typer

from cudalint.cli import actions, options


def link(
    context: typer.Context,
    command: Annotated[
        list[str], typer.Argument(metavar="COMMAND...", help="An nvcc, g++ or clang++ link command, as it is.")
    ],
    gpu: options.Gpu = None,
    driver: options.Driver = None,
    library_paths: options.LibraryPaths = None,
    use_env: options.UseEnv = None,
    sysroot: options.Sysroot = None,
    select: options.Select = None,
    extend_select: options.ExtendSelect = None,
    ignore: options.Ignore = None,
    fail_on: options.FailOn = None,
    exit_zero: options.ExitZero = False,
    baseline: options.Baseline = None,
    write_baseline: options.WriteBaseline = None,
    config: options.Config = None,
    isolated: options.Isolated = False,
    format: options.ReportFormat = None,
    output: options.Output = None,
    verbose: options.Verbose = False,
    color: options.Color = "auto",
) -> None:
    """Judge a link command without running it.

    \b
      cudalint link -- nvcc -dlink use.o -L. -lhelper -o link.o
    """
    raise typer.Exit(actions.link(context.params))
