import os
import shutil

import pytest

from tools import toolkits
from tools.fixtures.build import build, missing_tool, shell
from tools.fixtures.cases import Case, all_cases
from tools.fixtures.compare import rules_fixed

ALL_TESTS = os.environ.get("CUDALINT_ALL_TESTS") == "1"


def pytest_collection_modifyitems(config, items):
    """Nearly all of a first run is nvcc's time, so by default the tests that build the most are left out."""
    if ALL_TESTS:
        return
    others = all_cases().keys() - one_pair_for_each_rule()

    def is_left_out(item):
        case = item.callspec.params.get("case") if hasattr(item, "callspec") else None
        return item.get_closest_marker("slow") or (isinstance(case, Case) and case.id in others)

    for item in filter(is_left_out, items):
        item.add_marker(pytest.mark.skip(reason="runs with CUDALINT_ALL_TESTS=1"))


def one_pair_for_each_rule():
    """The ids of a failing case and its fixed twin: of those with the default toolkit, the shortest to build."""
    twins = [case for case in all_cases().values() if case.fixes and case.toolkit == toolkits.DEFAULT]
    twins.sort(key=lambda case: len(case.build), reverse=True)
    by_rule = {rule: twin for twin in twins for rule in rules_fixed(twin)}
    return {f"{twin.fixture}/{name}@{twin.toolkit}" for twin in by_rule.values() for name in (twin.name, twin.fixes)}


def lacking(what):
    """Skip a test for want of a tool, except where all of them are meant to be there."""
    message = f"needs {what}: see fixtures/README.md"
    if ALL_TESTS:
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
        if "/stubs/" in commands and not found.stub_driver:
            lacking("the stub libcuda.so")
        for name, text in (sources or {}).items():
            (tmp_path / name).write_text(text)
        if "-cudart shared" in commands:
            shutil.copy(found.cudart, tmp_path)
        result = shell(commands, tmp_path, toolkit)
        assert result.returncode == 0, result.stdout
        return tmp_path

    return run
