"""The quick outline of a large file's launches must show every constant that a trace finds."""

import pytest

import cudalint
from cudalint.binary import open_binary
from cudalint.formats import attributes, elf
from cudalint.formats.cubin import Cubin, digest_from_start
from cudalint.formats.source import Source
from cudalint.hostcode import call_sites
from cudalint.hostcode.launch_outlines import outlines
from cudalint.hostcode.launch_sizes import launch_sites, sized_launches
from cudalint.model.launch import effort, refused, screening
from cudalint.support.context import new_run
from tools.fixtures import compare, snapshot
from tools.fixtures.cases import all_cases

CASES = {
    name: case
    for name, case in all_cases().items()
    if case.fixture in ("launch-sizes", "launch-guards") and case.toolkit == "13.0"
}
SNAPSHOT = snapshot.read(snapshot.FIXTURE_FINDINGS)

LAUNCHES = """
__global__ void __launch_bounds__(256) k(int* out) { *out = 1; }
__global__ void other(int* out) { *out = 2; }
#define APART static __attribute__((noinline))
APART void configure(dim3& block) { block.x = 96; }
APART int threads() { return 160; }
APART void launch(void (*kernel)(int*), int block, int* out) { kernel<<<1, block>>>(out); }
template <int block> __attribute__((noinline)) void instance(int* out) { k<<<1, block>>>(out); }
extern "C" {
void filled(int* out) { dim3 block(1); configure(block); k<<<1, block>>>(out); }
void returned(int* out) { k<<<1, threads()>>>(out); }
void wrapped(int* out, int n) { launch(k, n, out); launch(k, 192, out + 1); }
void by_address(int* out) { void* arguments[] = {&out}; cudaLaunchKernel((void*)k, 1, 224, arguments, 70000, 0); }
void extended(int* out) {
  cudaLaunchConfig_t config = {dim3(4), dim3(288), 123};
  cudaLaunchKernelEx(&config, k, out);
}
void one_then_other(int* out) {
  if (__builtin_expect(*out, 1)) k<<<1, 416>>>(out);
  cudaFuncSetAttribute(other, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000);
  other<<<1, 448, 60000>>>(out);
}
void instances(int* out) { instance<320>(out); instance<352>(out); }
void constant(int* out) { k<<<dim3(3, 70000), dim3(32, 4, 2), 1000>>>(out); }
void empty(int* out) { k<<<0, 64>>>(out); }
void varying(int* out, int n) { k<<<(n + 511) / 512, 512>>>(out); }
void either(int* out, int n) { if (n) k<<<1, 128>>>(out); else k<<<2, 2048, 16>>>(out + 1); }
void batched(int* out, const int* chunks, int n) {
  int blocks = 0;
  for (int i = 0; i < n; i++) {
    blocks += chunks[i];
    if (blocks > 320) { k<<<blocks, 128>>>(out); blocks = 0; }
  }
  if (blocks != 0) k<<<blocks, 128>>>(out + 1);
}
}
"""


def outlined(path):
    file = open_binary(str(path), path.name)
    found = outlines(file.code, launch_sites(file.code, file.stubs), file.stubs)
    return file, {at: launches for at, launches in found.items() if launches is not None}


def constants(sizes):
    return {pair for pair in enumerate((*sizes.grid, *sizes.block, sizes.shared)) if pair[1] is not None}


FLAGS = ["-O0", "-O1", "-O2", "-O3 -Xcompiler -fno-omit-frame-pointer,-fno-plt", "-O2 -ccbin clang++", "-O1 -pg"]


@pytest.mark.parametrize("toolkit", ["12.9", "13.0"])
@pytest.mark.parametrize("flags", FLAGS)
def test_an_outline_has_each_constant_of_the_trace(make, flags, toolkit):
    command = f"nvcc -arch=sm_90 {flags} -Xcompiler -fPIC -shared k.cu -o libk.so"
    folder = make(command, {"k.cu": LAUNCHES}, toolkit)
    with new_run():
        file, found = outlined(folder / "libk.so")
        traced = sized_launches(file.code, found, file.stubs)
        assert {launch.sizes.block[0] for launch in traced} >= {32, 64, 96, 160, 192, 224, 288, 320, 352, 2048}
        outlines_of_all = [one for launches in found.values() for one in launches]
        for launch in traced:
            alike = (one for one in outlines_of_all if one.stub == launch.stub)
            assert any(constants(launch.sizes) <= constants(one.sizes) for one in alike), launch
        grids = {name: found[file.dynamic.exported(name).value] for name in ("empty", "batched")}
    assert [one.sizes.grid[0] for one in grids["empty"]] == [0]
    assert flags == "-O0" or [one.sizes.grid[0] for one in grids["batched"]] == [None, None]


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_screening_changes_no_finding(build_case, monkeypatch, name):
    """The fixtures are too small to be screened otherwise."""
    monkeypatch.setattr(screening, "_FEW_BYTES", 0)
    assert snapshot.line(compare.report(build_case(CASES[name]))) == SNAPSHOT[name]


@pytest.mark.parametrize("is_vast", [False, True])
def test_a_fault_among_many_launches_is_found(make, monkeypatch, is_vast):
    """With enough code for an index of its calls."""
    source = """template <int n> __global__ void __launch_bounds__(256) k(int* out) { *out = n; }
        template <int n> __attribute__((noinline)) void launch(int* out) { k<n><<<1, n == 77 ? 512 : 256>>>(out); }
        template <int n> void all(int* out) { launch<n>(out); if constexpr (n) all<n - 1>(out); }
        asm(".text; .skip 10000000, 0x90");
        int main() { all<150>(nullptr); }"""
    monkeypatch.setattr(screening, "_FEW_BYTES", 0)
    monkeypatch.setattr(effort, "VAST", 0 if is_vast else effort.VAST)
    report = cudalint.check(make("nvcc -arch=sm_90 -O2 main.cu -o main", {"main.cu": source}) / "main")
    assert [(finding.rule, finding.symbols) for finding in report.findings] == [("launch-limit", ("_Z1kILi77EEvPi",))]
    assert not report.is_partial


def test_what_the_budget_leaves_out_is_said_and_can_be_asked_for(built, monkeypatch):
    monkeypatch.setattr(effort, "LAUNCH_STEPS", 1)
    monkeypatch.setattr(call_sites, "_BATCH_BYTES", 1)
    program = built("launch-guards", "through-arguments") / "main"
    assert ["were not traced" in item.reason for item in cudalint.check(program).skipped] == [True]
    thorough = cudalint.check(program, extend_select="launch")
    assert ([finding.rule for finding in thorough.findings], thorough.is_partial) == (["launch-limit"], False)


def test_the_callers_of_a_copy_are_traced_within_a_budget(make, monkeypatch):
    source = """#include <cuda_runtime.h>
        __device__ int small;
        __global__ void k() { small = 1; }
        static __attribute__((noinline)) void copy(const void* to, void* from) { cudaMemcpyToSymbol(to, from, 8); }
        int main() { long value = 0; copy(&small, &value); k<<<1, 1>>>(); }"""
    program = make("nvcc -arch=sm_90 main.cu -o main", {"main.cu": source}) / "main"
    assert [finding.rule for finding in cudalint.check(program).findings] == ["device-symbol-copy"]
    monkeypatch.setattr(effort, "COPY_STEPS", 1)
    report = cudalint.check(program)
    assert (report.findings, report.is_partial) == ((), True)


def test_large_files_share_one_budget(built, monkeypatch, tmp_path):
    program = (built("launch-guards", "through-arguments") / "main").read_bytes()
    for number in range(4):
        (tmp_path / f"main{number}").write_bytes(program + bytes(number))
    given, trace = [], refused.sized_launches
    monkeypatch.setattr(refused, "sized_launches", lambda *all: given.append(all[-1].steps) or trace(*all))
    cudalint.check(tmp_path)
    monkeypatch.setattr(effort, "MANY_KERNELS", 1)
    cudalint.check(tmp_path)
    assert given == [effort.LAUNCH_STEPS] * 4 + [effort.LAUNCH_STEPS / 4] * 4


@pytest.mark.parametrize(("asks", "expected"), [(False, ["launch-shared-memory"]), (True, [])])
@pytest.mark.parametrize("guard", ["", "if (generation != 107) return;"])
def test_a_library_that_asks_about_the_gpu_may_have_launches_for_a_larger_one(make, asks, expected, guard):
    source = f"""__global__ void k(int* out) {{ extern __shared__ int room[]; *out = room[*out]; }}
        extern "C" void run(int* out, int generation) {{
          {guard}
          cudaFuncSetAttribute(k, cudaFuncAttributeMaxDynamicSharedMemorySize, 330000);
          k<<<1, 32, 330000>>>(out);
        }}"""
    source += "void ask(cudaDeviceProp* gpu) { cudaGetDeviceProperties(gpu, 0); }" * asks
    folder = make("nvcc -arch=sm_90 -O2 -shared -Xcompiler -fPIC k.cu -o libk.so", {"k.cu": source})
    assert [found.rule for found in cudalint.check(folder / "libk.so", select="launch").findings] == expected


def test_an_opt_in_that_there_was_no_time_to_find_is_not_denied(make, monkeypatch):
    source = """__global__ void k(int* out) { extern __shared__ int room[]; *out = room[*out]; }
        __global__ void other() {}
        static __attribute__((noinline)) void allow(const void* kernel) {
          cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000);
        }
        void prepare() { allow((const void*)other); }
        int main() { k<<<1, 32, 60000>>>(nullptr); }"""
    program = make("nvcc -arch=sm_90 main.cu -o main", {"main.cu": source}) / "main"
    assert [finding.case for finding in cudalint.check(program).findings] == ["no-opt-in"]
    monkeypatch.setattr(effort, "LAUNCH_STEPS", 1)
    report = cudalint.check(program)
    assert (report.findings, report.is_partial) == ((), True)


def test_one_caller_cannot_take_more_than_its_share(built, monkeypatch):
    program = built("launch-guards", "through-arguments") / "main"
    monkeypatch.setattr(call_sites, "_STEPS_OF_ANY_CALLER", 0)
    with new_run():
        file = open_binary(str(program), "main")
        functions = launch_sites(file.code, file.stubs)
        own_steps = sum(file.code.trace(function).steps for function in functions)
        budget = call_sites.Budget(own_steps + 1)
        sized_launches(file.code, functions, file.stubs, budget)
    assert budget.left_out and budget.left_out.isdisjoint(functions)
    assert budget.steps > -100


def test_a_symbol_that_looks_like_a_record_hides_no_registers(make):
    folder = make("nvcc -arch=sm_80 -cubin k.cu -o k.cubin", {"k.cu": "__global__ void k(int* p) { *p = 1; }"})
    data = (folder / "k.cubin").read_bytes()
    code = Cubin(Source(data, "k.cubin"))
    at = code.elf.section_of_type(elf.SHT_SYMTAB).offset
    forged = data[:at] + attributes.REGISTERS_RECORD + attributes.PARAMETER_BANK_RECORD + data[at + 8 :]
    for size in (64, 100, len(data)):
        pieces = [forged[:128], *(forged[start : start + size] for start in range(128, len(forged), size))]
        assert digest_from_start(pieces).registers == code.resources("_Z1kPi").registers
