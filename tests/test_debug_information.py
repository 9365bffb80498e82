"""However sound debug information is stored, it is read for the sizes of a kernel's parameters."""

import pytest

import cudalint
from cudalint.formats import debug_sections

SOURCE = """
thread_local int launches;
struct Options { char flag; int count; };
__global__ void k(Options options, int* out) { *out = options.count; }
void run(int* out) { launches++; k<<<1, 1>>>(Options{}, out); }
"""
COMPILE = "nvcc -arch=sm_90 -g -Xcompiler -fPIC,-fvisibility=hidden{packing} k.cu"
BUILDS = {
    "object": f"{COMPILE} -c -o built",
    "DWARF 4": f"{COMPILE} -Xcompiler -gdwarf-4 -c -o built",
    "object with zstd": f"{COMPILE} -c -o k.o\nobjcopy --compress-debug-sections=zstd k.o built",
    "library with zlib": f"{COMPILE} -shared -Xlinker --compress-debug-sections=zlib -o built",
    "library with zstd": f"{COMPILE} -shared -Xlinker --compress-debug-sections=zstd -o built",
}


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize(("packing", "expected"), [("", []), (",-fpack-struct", ["kernel-argument-layout"])])
def test_the_hosts_sizes_are_read(make, build, packing, expected):
    folder = make(BUILDS[build].format(packing=packing), {"k.cu": SOURCE})
    report = cudalint.check([folder / "built"])
    assert [finding.rule for finding in report.findings if finding.severity != "note"] == expected
    assert not report.skipped


def test_entries_without_names_are_no_fault(make):
    """That is all that a library gets from one assembly file that was built with -g."""
    folder = make(f"{BUILDS['library with zlib'].format(packing='')}\nobjcopy -R .debug_str built", {"k.cu": SOURCE})
    report = cudalint.check([folder / "built"])
    assert (report.exit_code, list(report.skipped)) == (0, [])


def test_too_many_entries_make_the_check_partial(make, monkeypatch):
    folder = make(BUILDS["object"].format(packing=",-fpack-struct"), {"k.cu": SOURCE})
    monkeypatch.setattr(debug_sections, "LARGEST_TABLE", 100)
    report = cudalint.check([folder / "built"])
    assert ["too large" in one.reason and not one.unreadable for one in report.skipped] == [True]
