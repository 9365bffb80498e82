"""Libraries that all export the same template kernels, as every user of Thrust or CUB does."""

import json
import subprocess
import sys

import pytest

import cudalint
from cudalint.model.launch import screening
from cudalint.model.load import loader
from cudalint.support.context import new_run

LIBRARY = """
template <int n> __global__ void __launch_bounds__(256) k(int* out) { *out = n; }
template <int n> void all(int* out) { k<n><<<1, n == 7 ? 512 : 256>>>(out); if constexpr (n) all<n - 1>(out); }
extern "C" void run00(int* out) { all<120>(out); }
"""
COUNT = 6


@pytest.fixture
def folder(make):
    """Only the first library's launchers can run: the loader gives them to all the others."""
    flags = "-arch=sm_90 -shared -Xcompiler -fPIC -static-global-template-stub=false -Xlinker -soname=libk00.so"
    built = make(f"nvcc {flags} k.cu -o template", {"k.cu": LIBRARY, "main.c": "int main(void) {}"})
    (built / "all").mkdir()
    for number in range(COUNT):
        library = (built / "template").read_bytes().replace(b"libk00.so", b"libk%02d.so" % number)
        (built / f"all/libk{number:02}.so").write_bytes(library)
    main = "void run00(int*); int main(void) { run00(0); }"
    make("gcc main.c -Wl,--no-as-needed all/libk*.so -Wl,-rpath,'$ORIGIN' -o all/main", {"main.c": main})
    return built / "all"


def test_each_is_compared_with_the_first_alone(folder, monkeypatch):
    compared, find = [], loader._find_contested
    monkeypatch.setattr(loader, "_find_contested", lambda *pair: compared.append(pair) or find(*pair))
    cudalint.check(folder, jobs=1)
    pairs = [(one.soname, other.soname) for one, other in compared if one.has_device_code and other.has_device_code]
    assert sorted(pairs) == [(f"libk{number:02}.so", "libk00.so") for number in range(1, COUNT)]


@pytest.mark.slow
def test_dead_copies_are_not_screened_and_no_finding_changes(folder, monkeypatch):
    dead, find = {}, screening.dead_copies
    monkeypatch.setattr(screening, "dead_copies", lambda *given: dead.setdefault(given[1].soname, find(*given)))
    findings = cudalint.check(folder, jobs=1).findings
    assert [len(dead[name]) for name in sorted(dead)] == [0, *[121] * (COUNT - 1)]
    assert [found.locations[0].path for found in findings if found.rule == "launch-limit"] == [f"{folder}/libk00.so"]
    with new_run(shortcuts=False):
        assert cudalint.check(folder).findings == findings


def test_workers_change_no_finding(folder):
    def findings(*options):
        command = [sys.executable, "-m", "cudalint", folder, "--format", "json", *options]
        return json.loads(subprocess.run(command, capture_output=True).stdout)["findings"]

    assert findings() == findings("--jobs", "1") != []
