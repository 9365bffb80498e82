import json
import os
import pty
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import cudalint
from cudalint.results.report import FORMATS

from .support import environment, sh

FAULTY = ("build/libfoo.so", "build/main")


def test_check_is_the_default_command(project, cli):
    result = cli(*FAULTY)
    assert result == cli("check", *FAULTY)
    assert (result.code, result.err) == (1, "")
    assert result.out.startswith("error[duplicate-kernel]: ")
    assert result.out.splitlines()[-1].startswith("Checked 2 binaries, 2 kernels: 1 error")


@pytest.mark.parametrize("format", FORMATS)
def test_exit_codes_are_the_same_in_every_format(project, cli, format):
    assert cli("build/libfoo.so", "--format", format).code == 0
    assert cli(*FAULTY, "--format", format).code == 1
    assert cli(*FAULTY, "--format", format, "--exit-zero").code == 0
    assert cli(*FAULTY, "absent.so", "--format", format, "--exit-zero").code == 2


def test_fail_on_lowers_the_bar(project, cli):
    assert cli("build/libfoo.so", "--fail-on", "warning").code == 1


@pytest.mark.parametrize("content", [None, b"", b"hello\n", b"\x7fELF\x02\x01\x01" + bytes(20)])
def test_a_bad_input_gets_one_line_and_the_rest_is_reported(project, cli, content):
    if content is not None:
        Path("bad.so").write_bytes(content)
    alone = cli("bad.so")
    assert (alone.code, alone.out) == (2, "")
    assert alone.err.startswith("cudalint: error: bad.so: ")
    assert alone.err.count("\n") == 1
    together = cli("bad.so", *FAULTY)
    assert (together.code, together.err) == (2, alone.err)
    assert "error[duplicate-kernel]" in together.out


def test_nothing_built_fails_unless_allowed(cli):
    Path("empty").mkdir()
    assert cli("empty") == (2, "", "cudalint: error: no binary found; build first, or pass --allow-empty\n")
    assert cli().code == cli("build").code == cli("build/*.so").code == 2
    allowed = cli("--allow-empty", "empty", "build", "dist/*.whl")
    assert allowed.code == 0
    assert "build: not built yet" in allowed.out


def test_allow_empty_excuses_neither_findings_nor_broken_files(project, cli):
    assert cli("--allow-empty", "dist", "build").code == 1
    Path("libbroken.so").write_bytes(b"\x7fELF\x02\x01")
    assert cli("--allow-empty", "libbroken.so").code == 2


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--gpus", "90"], "--gpu"),
        (["--gpu", "H1000"], "H100"),
        (["--driver", "new"], "--driver"),
        (["--select", "duplicate-kernal"], "did you mean 'duplicate-kernel'"),
        (["--select", ","], "names no rule"),
        (["--format", "yaml"], "sarif"),
        (["--output", "sarf:x"], "did you mean 'sarif'"),
        (["--output", "json:x", "--output", "sarif:x"], "same file"),
        (["--separate", "--dlopen", "local"], "cannot be combined"),
        (["--config", "absent.toml"], "absent.toml"),
        (["--baseline", "absent.json"], "--write-baseline"),
    ],
)
def test_bad_usage_gets_one_line(cli, arguments, named):
    result = cli("libfoo.so", *arguments)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert named in result.err


def test_a_file_name_need_not_be_utf8(project, cli):
    name = os.fsdecode(b"lib\xff\x1b.so")
    os.rename("build/libfoo.so", name)
    assert "lib\\xff\\x1b.so" in cli(name).out
    assert all(cli(name, "--format", format).code == 0 for format in FORMATS)
    assert cli(name, "--write-baseline", "known.json").code == 0
    assert cli(name, "--baseline", "known.json", "--fail-on", "note").code == 0


def test_a_deleted_working_folder_gets_one_line(tmp_path, cli):
    tmp_path.rmdir()
    assert cli("main") == (2, "", "cudalint: error: the working folder no longer exists\n")


def test_a_mistyped_command_is_pointed_out(cli):
    assert "did you mean 'inspect'" in cli("inspcet", "libfoo.so").err


def test_one_run_prints_text_and_writes_reports(project, cli):
    result = cli(*FAULTY, "-o", "json:out/report", "-o", "report.sarif")
    assert result.out == cli(*FAULTY).out
    assert Path("out/report").read_text() == cli(*FAULTY, "--format", "json").out
    assert json.loads(Path("report.sarif").read_text())["version"] == "2.1.0"


def test_a_bare_output_file_takes_the_report_off_stdout(project, cli):
    result = cli(*FAULTY, "--format", "gitlab", "--output", "report.json")
    assert (result.code, result.out) == (1, "")
    assert json.loads(Path("report.json").read_text())[0]["check_name"] == "duplicate-kernel"


@pytest.mark.parametrize("option", ["--output", "--write-baseline"])
def test_a_forgotten_file_name_does_not_cost_a_binary(project, cli, option):
    before = Path("build/libfoo.so").read_bytes()
    result = cli(option, *FAULTY)
    assert result.code == 2
    assert "build/libfoo.so: cannot be written" in result.err
    assert Path("build/libfoo.so").read_bytes() == before


def test_colour(project, cli, monkeypatch):
    def coloured(*options):
        return "\x1b[" in cli(*FAULTY, *options).out

    assert not coloured()
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert coloured()
    assert not coloured("--color", "never")
    monkeypatch.setenv("NO_COLOR", "1")
    assert not coloured()
    assert coloured("--color", "always")


def on_terminal(*command, **variables):
    ours, theirs = pty.openpty()
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment(TERM="xterm", **variables)):
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
    return shown.decode()


def test_a_terminal_gets_colour_and_wrapped_prose(project):
    assert "\x1b[1;31merror" in on_terminal("cudalint", *FAULTY)
    plain = on_terminal("cudalint", *FAULTY, NO_COLOR="1", COLUMNS="60")
    assert "\x1b[1" not in plain
    assert max(map(len, plain.splitlines())) <= 60


def test_only_a_long_scan_draws_a_progress_bar():
    script = """
        from cudalint.cli import progress
        with progress.progress_bar() as update:
            update("Quick", 1, 2)
        progress.PATIENCE_SECONDS = 0
        with progress.progress_bar() as update:
            update("Slow [b]", 1, 2)
    """
    shown = on_terminal(sys.executable, "-c", textwrap.dedent(script))
    assert "Quick" not in shown
    assert "Slow [b]" in shown


@pytest.mark.parametrize(("arguments", "code"), [(FAULTY, 1), (["explain"], 0)])
def test_a_closed_pipe_is_quiet_and_keeps_the_exit_code(project, arguments, code):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run(["cudalint", *arguments], stdout=writer, stderr=subprocess.PIPE, env=environment())
    os.close(writer)
    assert (result.returncode, result.stderr) == (code, b"")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_unwinds_quietly(number):
    script = f"""
        import signal, cudalint.api, cudalint.cli
        def analyse(*arguments):
            try:
                signal.raise_signal({int(number)})
            finally:
                print("cleaned up")
        signal.signal(signal.SIGINT, signal.default_int_handler)
        cudalint.api.analyse = analyse
        cudalint.cli.run()
    """
    result = subprocess.run([sys.executable, "-c", textwrap.dedent(script), "x"], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (128 + number, "cleaned up\n", "")


@pytest.mark.parametrize("start", ["", "check --gpu H100 --ignore=launch -v"])
def test_a_check_imports_nothing_heavy(project, start):
    log = sh(f"python -X importtime -m cudalint {start} build/libfoo.so build/main", project, expect=1)
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "cudalint.engine.analysis" in imported
    heavy = {"typer", "rich", "pydantic", "lief", "elftools", "jsonschema", "importlib.metadata", "cudalint.explain"}
    assert not imported & heavy


def test_version_and_help(cli):
    assert cli("--version") == (0, f"cudalint {cudalint.__version__}\n", "")
    shown = cli("--help").out
    assert all(word in shown for word in ("--gpu", "--cmake-dir", "inspect", "explain", "link", "diff", "probe"))


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("cudalint ins", "inspect"),
        ("cudalint libfoo.so --write-b", "--write-baseline"),
        ("cudalint explain duplicate-k", "duplicate-kernel"),
        ("cudalint libfoo.so --ignore stub-d", "stub-driver"),
    ],
)
def test_shell_completion(tmp_path, line, offered):
    words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    assert sh("cudalint", tmp_path, _CUDALINT_COMPLETE="complete_bash", **words).split() == [offered]


def test_link_takes_the_command_as_it_is(built, cli, monkeypatch):
    monkeypatch.chdir(built("device-symbol-in-shared-library", "function"))
    command = ["nvcc", "-arch=sm_90", "-dlink", "use.o", "-L", ".", "-lhelper", "-o", "link.o"]
    result = cli("link", "--isolated", "--format", "json", "--", *command)
    assert result == cli("link", "--isolated", "--format", "json", *command)
    assert (result.code, result.report["findings"][0]["rule"]) == (1, "device-symbol-in-shared-library")
    assert not Path("link.o").exists()


def test_python_interface_agrees_with_the_command(project, cli):
    report = cudalint.check(Path("build"), gpu="H100", driver=580)
    assert (report.ok, report.exit_code, report.findings[0].rule) == (False, 1, "duplicate-kernel")
    assert report.render("json") == cli("build", "--gpu", "H100", "--driver", "580", "--format", "json").out


def test_python_interface_reads_a_config_only_when_told(project):
    Path("cudalint.toml").write_text('paths = "build"\nignore = "duplicate-kernel"')
    assert not cudalint.check("build").ok
    assert cudalint.check(config="cudalint.toml").ok


def test_python_interface_raises_only_for_usage():
    with pytest.raises(cudalint.UsageError, match="did you mean 'gpu'"):
        cudalint.check("main", gpus="H100")
    report = cudalint.check("absent.so")
    assert (report.exit_code, report.skipped[0].path) == (2, "absent.so")


def test_all_that_is_exported_exists():
    assert all(getattr(cudalint, name) for name in cudalint.__all__)


@pytest.mark.parametrize("command", ["cudalint --help >/dev/full", "cudalint explain - <&-"])
def test_a_closed_or_full_stream_is_one_line(tmp_path, command):
    assert sh(command, tmp_path, expect=2).count("\n") == 1


def test_ctrl_c_is_taken_over_before_anything_is_imported(tmp_path):
    script = "import sys, cudalint.cli; print([name for name in sys.modules if name.startswith('cudalint.')])"
    assert sh(f'python -c "{script}"', tmp_path) == "['cudalint.version', 'cudalint.cli']\n"
