"""The check step of action.yml. Its inputs arrive in the environment, so that no shell reads them."""

import os
import secrets
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

OPTIONS = ("gpu", "driver", "baseline", "fail-on", "config")


def given(name: str) -> str:
    return os.environ.get(f"INPUT_{name.upper().replace('-', '_')}", "").strip()


def append(variable: str, text: str) -> None:
    with open(os.environ[variable], "a", encoding="utf-8") as file:
        file.write(text)


def main() -> int:
    folder = Path(tempfile.mkdtemp(prefix="cudalint-", dir=os.environ["RUNNER_TEMP"]))
    reports = {name: folder / f"cudalint.{name}" for name in ("github", "markdown", "sarif", "json")}
    command = [sys.executable, "-P", "-m", "cudalint", "check"]
    command += [f"--output={name}:{path}" for name, path in reports.items()]
    command += [f"--{name}={given(name)}" for name in OPTIONS if given(name)]
    command += [*shlex.split(given("args")), "--", *shlex.split(given("paths").replace(os.sep, "/"))]

    # The runner would obey a file or a symbol that is named like a workflow command.
    token = secrets.token_hex()
    print(f"::stop-commands::{token}", flush=True)
    code = subprocess.run(command, stderr=subprocess.STDOUT, check=False).returncode
    print(f"::{token}::", flush=True)

    written = {name: path for name, path in reports.items() if path.exists()}
    if "github" in written:
        sys.stdout.buffer.write(written["github"].read_bytes())
    if "markdown" in written:
        append("GITHUB_STEP_SUMMARY", written["markdown"].read_text(encoding="utf-8"))
    outputs = {"exit-code": code, "json-file": written.get("json", ""), "sarif-file": written.get("sarif", "")}
    append("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in outputs.items()))
    return code


if __name__ == "__main__":
    sys.exit(main())
