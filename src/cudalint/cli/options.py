"""The command-line spelling of the options that commands share. Their meaning is in cudalint.options."""

from typing import Annotated, Any

from typer import Option

from cudalint.cli.terminal import ColorChoice
from cudalint.findings import Severity
from cudalint.report.records import FORMATS, Format
from cudalint.rules.catalogue import rule_names
from cudalint.settings import DlopenMode


def complete_rule(incomplete: str) -> list[str]:
    return [name for name in rule_names() if name.startswith(incomplete)]


def _rules(flag: str, help: str) -> Any:
    return Option(flag, metavar="RULES", help=help, autocompletion=complete_rule)


def _flag(name: str, help: str) -> Any:
    return Option(f"--{name}/--no-{name}", help=help, show_default=False)


Texts = list[str] | None
Gpu = Annotated[
    Texts, Option("--gpu", metavar="LIST", help='GPUs it must run on: sm_90, 9.0, H100, "80-real;90", native.')
]
Driver = Annotated[
    str | None, Option("--driver", metavar="VERSION", help="Oldest driver it must run with: 580, 535.104.05.")
]
LibraryPaths = Annotated[
    Texts, Option("-L", "--library-path", metavar="DIR", help="Search here, as for LD_LIBRARY_PATH.")
]
UseEnv = Annotated[bool | None, _flag("use-env", "Also search this shell's LD_LIBRARY_PATH.")]
Dlopen = Annotated[
    DlopenMode | None, Option("--dlopen", help="Named libraries are opened at run time, in the order given.")
]
Separate = Annotated[bool | None, _flag("separate", "Named files have nothing to do with each other.")]
Preload = Annotated[
    Texts, Option("--preload", metavar="FILE", help="A library that the host has already loaded, globally.")
]
Sysroot = Annotated[
    str | None, Option("--sysroot", metavar="DIR", help="Find system libraries in this tree instead of /.")
]
RequireDeviceCode = Annotated[bool | None, _flag("require-device-code", "No device code in a binary is an error.")]
AllowEmpty = Annotated[bool | None, _flag("allow-empty", "Pass when nothing has been built yet.")]
Exclude = Annotated[Texts, Option("--exclude", metavar="GLOB", help="Files or folders not to check.")]
Select = Annotated[Texts, _rules("--select", "Run only these rules, separated by commas.")]
ExtendSelect = Annotated[Texts, _rules("--extend-select", "Run these too, whatever the config says.")]
Ignore = Annotated[Texts, _rules("--ignore", "Do not run these rules.")]
FailOn = Annotated[Severity | None, Option("--fail-on", help="Lowest level that gives exit code 1.  [default: error]")]
ExitZero = Annotated[bool, Option("--exit-zero", help="Exit with 0 in spite of findings.")]
Baseline = Annotated[
    str | None, Option("--baseline", metavar="FILE", help="Report only findings that are not in this file.")
]
WriteBaseline = Annotated[
    str | None, Option("--write-baseline", metavar="FILE", help="Record the present findings as known.")
]
Config = Annotated[
    str | None, Option("--config", metavar="FILE", help="Read this config file instead of the nearest one.")
]
Isolated = Annotated[bool, Option("--isolated", help="Read no config file.")]
ReportFormat = Annotated[
    Format | None, Option("--format", metavar="FORMAT", help=f"{', '.join(FORMATS)}.  [default: text]")
]
Output = Annotated[
    Texts, Option("--output", "-o", metavar="[FORMAT:]FILE", help="Write a report to a file. Can be repeated.")
]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Show notes, and every symbol in full.")]
Color = Annotated[ColorChoice, Option("--color", help="When to use colour.")]
