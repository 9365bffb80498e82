import json
from typing import NamedTuple

import jsonschema
import pytest

from cudalint.cli import main
from tools import REPOSITORY


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        document = json.loads(self.out)
        schema = REPOSITORY / f"src/cudalint/schemas/{document.get('kind', 'report')}.schema.json"
        jsonschema.validate(document, json.loads(schema.read_text()))
        return document


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """cli(*arguments) runs cudalint in tmp_path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        return Result(code, *capsys.readouterr())

    return run
