"""A wheel's cubins are read where they lie, with the same results as once they are unpacked."""

import zipfile
from pathlib import Path

import pytest

from cudalint.engine import workspace
from cudalint.inputs import discover, unpacking
from cudalint.support import parallel

from .writers import distribution, write_wheel, write_zip

SOURCE = "__global__ void k(int* out) { *out = 1; }"


@pytest.fixture
def cubins(make):
    folder = make("nvcc -arch=sm_75 -cubin k.cu -o 75\nnvcc -arch=sm_90 -cubin k.cu -o 90", {"k.cu": SOURCE})
    return {"p/old.cubin": (folder / "75").read_bytes(), "p/new.cubin": (folder / "90").read_bytes()}


@pytest.mark.parametrize("command", [("check", "--gpu", "T4,B200"), ("inspect", "--kernels")])
def test_the_report_is_that_of_unpacked_ones(cli, cubins, tmp_path, monkeypatch, command):
    wheel = write_wheel(tmp_path, "p", cubins | {"p/copy_of_old.cubin": cubins["p/old.cubin"]})
    with discover([wheel]) as inputs:
        files = inputs.collections[0].files
        assert [(file.name.partition("!")[2], Path(file.path).exists()) for file in files] == [
            ("p/copy_of_old.cubin", False),
            ("p/new.cubin", False),
        ]
    in_place = cli(*command, wheel, "--format", "json")
    monkeypatch.setattr(unpacking, "_LARGEST_LEFT_PACKED", 0)
    assert cli(*command, wheel, "--format", "json") == in_place


@pytest.mark.parametrize("command", ["check", "inspect"])
def test_one_that_fails_its_checksum_is_named_and_the_others_are_read(cli, cubins, tmp_path, command):
    padded = cubins | {"p/old.cubin": cubins["p/old.cubin"] + bytes(8192) + b"the end"}
    wheel = Path(write_zip(tmp_path / "p-1.0-py3-none-any.whl", distribution("p", padded), zipfile.ZIP_STORED))
    wheel.write_bytes(wheel.read_bytes().replace(b"the end", b"THE END"))
    code, out, err = cli(command, str(wheel), "--format", "json")
    assert (code, "p/new.cubin" in out) == (2, True)
    assert "p/old.cubin: corrupt member (its size or checksum is wrong)" in err


@pytest.mark.parametrize("is_packed", [True, False])
def test_opening_many_at_once_changes_no_report(cli, cubins, tmp_path, monkeypatch, is_packed):
    files = cubins | {"p/cut.cubin": cubins["p/old.cubin"][:900], "p/host.cubin": Path("/bin/true").read_bytes()}
    given = write_wheel(tmp_path, "p", files)
    if not is_packed:
        zipfile.ZipFile(given).extractall(given := tmp_path / "unpacked")
    one_by_one = cli("check", str(given), "--gpu", "T4", "--format", "json")
    assert (one_by_one[0], "cut.cubin: truncated" in one_by_one[2]) == (2, True)
    monkeypatch.setattr(workspace, "_MANY_CUBINS", 1)
    monkeypatch.setattr(parallel, "_WORTH_A_FORK", 1)
    assert cli("check", str(given), "--gpu", "T4", "--format", "json") == one_by_one
