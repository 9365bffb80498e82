import json
import shutil
from typing import NamedTuple

import pytest

from cudalint.cli import main
from tools import REPOSITORY

from .support import SOURCES, duplicate_kernel_build, sh, validate, write


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def report(self):
        report = json.loads(self.out)
        validate(report, "report")
        return report


@pytest.fixture(autouse=True)
def _plain_surroundings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("NO_COLOR", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        return Result(code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def faulty_build(tmp_path_factory):
    folder = write(tmp_path_factory.mktemp("faulty"), SOURCES)
    sh(duplicate_kernel_build(), folder)
    return folder


@pytest.fixture
def project(faulty_build, tmp_path):
    """The working folder, with a duplicate kernel in build/libfoo.so and build/main."""
    shutil.copytree(faulty_build, tmp_path / "build")
    return tmp_path


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """This project as it stands, committed to a repository of its own."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in ("src", "rules", "tools"):
        shutil.copytree(REPOSITORY / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "action.yml", ".pre-commit-hooks.yaml", ".gitignore"):
        shutil.copy(REPOSITORY / name, folder)
    sh("git init -q && git add . && git commit -qm copy", folder)
    return folder
