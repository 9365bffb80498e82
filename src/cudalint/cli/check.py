"""`cudalint check`, the default command."""

from typing import Annotated

import typer

from cudalint.cli import actions, options


def check(
    context: typer.Context,
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="PATH...", help="Binaries, folders, packages or globs; else the config's paths."),
    ] = None,
    gpu: options.Gpu = None,
    driver: options.Driver = None,
    library_paths: options.LibraryPaths = None,
    use_env: options.UseEnv = None,
    dlopen: options.Dlopen = None,
    separate: options.Separate = None,
    preload: options.Preload = None,
    sysroot: options.Sysroot = None,
    require_device_code: options.RequireDeviceCode = None,
    allow_empty: options.AllowEmpty = None,
    exclude: options.Exclude = None,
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
    """Check binaries, build trees and packages (the default command)."""
    raise typer.Exit(actions.check(context.params))
