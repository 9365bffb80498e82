import os
import shutil

import pytest

from tools import toolkits
from tools.fixtures.build import build, missing_tool, shell
from tools.fixtures.cases import all_cases


def lacking(what):
    """Skip a test for want of a tool, except where all of them are meant to be there."""
    message = f"needs {what}: see fixtures/README.md"
    if os.environ.get("CUDALINT_ALL_TOOLKITS") == "1":
        pytest.fail(message)
    pytest.skip(message)


@pytest.fixture(scope="session")
def build_case():
    """build_case(case) -> Build."""

    def build_or_skip(case):
        if missing := missing_tool(case):
            lacking(missing)
        return build(case)

    return build_or_skip


@pytest.fixture(scope="session")
def built(build_case):
    """built(fixture, case, toolkit="13.0") -> its build folder, which all tests share: only read it."""
    return lambda fixture, case, toolkit=toolkits.DEFAULT: build_case(all_cases()[f"{fixture}/{case}@{toolkit}"]).folder


@pytest.fixture(scope="session")
def cuobjdump():
    """cuobjdump("12.9" or "13.5") -> the program's path."""
    return lambda version: toolkits.find_cuobjdump(version) or lacking(f"cuobjdump {version}")


@pytest.fixture
def make(tmp_path):
    """make(commands, sources={name: text}, toolkit="13.0") runs shell lines in tmp_path and returns it."""

    def run(commands, sources=None, toolkit=toolkits.DEFAULT):
        found = toolkits.find(toolkit) or lacking(f"nvcc {toolkit}")
        for name, text in (sources or {}).items():
            (tmp_path / name).write_text(text)
        if "-cudart shared" in commands:
            shutil.copy(found.cudart, tmp_path)
        result = shell(commands, tmp_path, toolkit)
        assert result.returncode == 0, result.stdout
        return tmp_path

    return run
