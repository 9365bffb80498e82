"""GPUs, processors and drivers mean what they say, and what is sound is not refused."""

import re

import pytest

from cudalint.binary import open_binary
from cudalint.cuda import parse_driver, parse_gpus
from cudalint.support.names import demangle

from .writers import write_tree, write_wheel

KERNEL = {"k.cu": "__global__ void k(int* p) { *p = 1; }\n"}


def found(result, *levels):
    findings = result.json["findings"]
    return [(f["rule"], f["case"], *f["subjects"]) for f in findings if f["severity"] in (levels or ("error",))]


@pytest.mark.parametrize(
    ("name", "capability"),
    {
        "NVIDIA GeForce RTX 4090D": 89, "NVIDIA H20-3e": 90, "RTX 5880 Ada": 89, "NVIDIA RTX A1000 6GB Laptop GPU": 86,
        "NVIDIA T1000 8GB": 75, "Orin (nvgpu)": 87, "H100 80 GB": 90, "GeForce RTX 2070 with Max-Q Design": 75,
        "Quadro P2000": 61, "GRID A100-40C": 80, "Tesla V100-SXM2-32GB": 70, "sm_21": 21, "3.2": 32, "sm_130": 130,
    }.items(),
)  # fmt: skip
def test_a_gpu_is_known_as_nvidia_smi_prints_it(name, capability):
    assert [gpu.capability for gpu in parse_gpus(name)] == [capability]


@pytest.mark.parametrize(
    "options",
    [("--gpu", "H100 80"), ("--gpu", "12.4"), ("--driver", "5350"), ("-L", "absent"), ("--sysroot", "absent")],
)
def test_a_value_that_cannot_be_meant_is_refused(cli, k75, tmp_path, options):
    write_tree(tmp_path, k75)
    code, _, err = cli("libk75.so", *options)
    assert (code, options[1] in err) == (2, True)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (("--gpu", "DGX Spark"), [("wrong-processor", "other", "DGX Spark (sm_121)")]),
        (("--gpu", "H100,GH200"), [("wrong-processor", "other", "GH200 (sm_90)")]),
        (("--gpu", "Jetson Orin"), [("wrong-processor", "other", "Jetson Orin (sm_87)")]),
        (("--gpu", "8.7;12.1"), []),
        (("--gpu", "B200", "--driver", "470"), [("driver-too-old", "gpu", "B200 (sm_100)")]),
        (("--gpu", "T4@470,B200@580"), []),
        (("--gpu", "T4@580,B200@470"), [("driver-too-old", "gpu", "B200 (sm_100)")]),
        (("--gpu", "K80", "--driver", "475.14"), []),
    ],
)
def test_gpu_processor_and_driver_must_go_together(cli, k75, tmp_path, options, expected):
    write_tree(tmp_path, k75)
    assert found(cli("main.o", *options, "--format", "json")) == expected


def test_building_for_arm_mends_the_processor(cli, make):
    make("nvcc -arch=sm_90 -ccbin aarch64-linux-gnu-g++ -c k.cu", KERNEL)
    assert found(cli("k.o", "--gpu", "GH200", "--format", "json")) == []


def test_drivers_are_known_by_their_other_numbers():
    assert [parse_driver(text).branch for text in ("540.4.0", "540.2.0", "11.0")] == [560, 535, 450]


@pytest.mark.parametrize(("toolkit", "too_old", "enough"), [("12.9", "470", "525"), ("13.0", "535", "580")])
def test_a_bare_cubin_needs_the_driver_of_its_major(cli, make, toolkit, too_old, enough):
    make("nvcc -arch=sm_80 -cubin k.cu", KERNEL, toolkit)
    assert found(cli("k.cubin", "--driver", too_old, "--format", "json")) == [("driver-too-old", "cubin")]
    assert cli("k.cubin", "--driver", enough).code == 0


@pytest.mark.parametrize(
    ("flags", "gpu", "toolkit", "source"),
    [
        ("-gencode arch=compute_90,code=sm_90", "9.0+PTX", "13.0", "*p = 1;"),
        ("-gencode arch=compute_90,code=sm_90", "sm_110", "12.9", "*p = 1;"),
        (
            "-gencode arch=compute_120a,code=sm_120a",
            "sm_121",
            "13.0",
            'asm("cvt.rn.satfinite.e2m3x2.f32 %0, 1.0, 2.0;" : "=h"(*p));',
        ),
    ],
    ids=["PTX for later GPUs", "Thor's former number", "a suffix that the code needs"],
)
def test_the_printed_flags_compile_and_mend(cli, make, flags, gpu, toolkit, source):
    sources = {"k.cu": f"__global__ void k(short* p) {{ {source} }}\n"}
    make(f"nvcc {flags} -c k.cu", sources, toolkit)
    (finding,) = (f for f in cli("k.o", "--gpu", gpu, "--format", "json").json["findings"] if f["severity"] == "error")
    make(f"nvcc {flags} {re.search(r'-gencode .*', finding['fix'])[0]} -c k.cu", sources, toolkit)
    assert cli("k.o", "--gpu", gpu).code == 0


def test_each_gpu_is_judged_by_itself(cli, make, tmp_path):
    make(
        "for arch in 75 90a 100f; do nvcc -gencode arch=compute_$arch,code=sm_$arch -cubin k.cu -o $arch.cubin; done",
        KERNEL,
    )
    wheel = write_wheel(tmp_path, "k", {path.name: path.read_bytes() for path in tmp_path.glob("*.cubin")})
    findings = cli(wheel, "--gpu", "B200,T4,A100", "--format", "json").json["findings"]
    verdicts = {
        (place["path"].rpartition("!")[2], gpu.split()[0]): finding["severity"]
        for finding in findings
        for place in finding["locations"]
        for gpu in finding["subjects"]
    }
    assert {gpu: level for (name, gpu), level in verdicts.items() if name == "100f.cubin"} == {
        "T4": "warning",
        "A100": "error",
    }


def test_the_size_of_ptx_is_that_for_its_own_gpu(cli, make):
    big = "__global__ void big(double* p) { *p = pow(sin(*p), *p); }\n"
    make(
        "nvcc -gencode arch=compute_75,code=compute_75 -c k.cu && "
        "nvcc -gencode arch=compute_80,code=compute_80 -c big.cu && ar rc libk.a k.o big.o",
        KERNEL | {"big.cu": big},
    )
    assert sorted(found(cli("libk.a", "--gpu", "T4,H100", "--select", "jit-only", "--format", "json"), "note")) == [
        ("jit-only", "small", "H100 (sm_90)"),
        ("jit-only", "small", "T4 (sm_75)"),
    ]


def test_a_kernel_that_is_empty_everywhere_is_not_blamed(cli, make):
    flags = " ".join(f"-gencode arch=compute_{arch},code=sm_{arch}" for arch in (52, 70, 80, 87, 90))
    make(f"nvcc {flags} -c k.cu", {"k.cu": "__global__ void probe() {}\n__global__ void warm(int*) {}\n"}, "12.0")
    assert (
        found(
            cli("k.o", "--gpu", "M60,V100,A100,H100", "--select", "empty-kernel", "--format", "json"), "warning", "note"
        )
        == []
    )


@pytest.mark.parametrize("arch", [52, 61, 70, 75, 80, 87, 89, 90, 100, 120])
def test_a_stand_in_is_told_from_a_kernel_that_prints_its_arguments(cli, make, arch):
    source = """#include <assert.h>
        #include <stdio.h>
        __global__ void prints(int* p) { printf("%s:%d\\n", __FILE__, __LINE__); }
        __global__ void traps(int* p) { printf("no\\n"); __trap(); }
        __global__ void asserts(int* p) { assert(false); }
        __global__ void shows(int n) { printf("%d\\n", n); }
        struct __align__(8) Span { int first, end; };
        __global__ void spans(Span span) { printf("%d to %d\\n", span.first, span.end); }
        __global__ void checks(int* p) { assert(*p); }
        __global__ void greets() { printf("hello\\n"); }
        __device__ int total;
        __global__ void counts(int* p) { atomicAdd(&total, 1); printf("once more\\n"); }"""
    make(f"nvcc -arch=sm_{arch} -cubin k.cu && nvcc -arch=sm_{arch} -ptx k.cu", {"k.cu": source}, "12.9")
    for name in ("k.cubin", "k.ptx"):
        (finding,) = cli(name, "--gpu", f"sm_{arch}", "--select", "empty-kernel", "--format", "json").json["findings"]
        assert sorted(symbol["demangled"] for symbol in finding["symbols"]) == [
            "asserts(int*)",
            "prints(int*)",
            "traps(int*)",
        ]
        assert (f"sm_{arch}a" in finding["fix"], finding["symptom"]["cuda_errors"]) == (arch >= 90, [710, 719])


def test_an_archive_in_a_package_fails_no_gpu(cli, make, k75, tmp_path):
    write_tree(tmp_path, k75)
    make("ar rc libk.a k.o")
    wheel = write_wheel(tmp_path, "k", {"lib/libk.a": (tmp_path / "libk.a").read_bytes()})
    assert cli(wheel, "--gpu", "H100").code == 0


def test_removing_some_relocatable_fatbins_is_no_damage(cli, make):
    make(
        """nvcc="nvcc -arch=sm_90 -Xcompiler -fPIC"
        $nvcc -dc k.cu other.cu && $nvcc -dlink k.o -o link.o && $nvcc -dlink other.o -o other_link.o
        objcopy --remove-relocations .nvFatBinSegment --remove-section __nv_relfatbin k.o
        g++ -shared k.o link.o other.o other_link.o -lcudart_static -o libk.so""",
        KERNEL | {"other.cu": "__global__ void other(int* p) { *p = 2; }\n"},
    )
    assert (cli("libk.so", "--gpu", "H100").code, cli("inspect", "libk.so").code) == (0, 0)


@pytest.mark.parametrize(
    ("soname", "requirement", "folder"),
    [
        ("libcudss.so.0", "nvidia-cudss-cu12", "cu12/lib"),
        ("libnvvm.so.4", "nvidia-cuda-nvcc-cu12", "cuda_nvcc/nvvm/lib64"),
        ("libnvrtc.so.13", "nvidia-cublas", "cu13/lib"),
        ("libcudart.so.13", "cuda-toolkit[CUDART]==13.*", "cu13/lib"),
        ("libcudart.so.10.2", "numpy", ""),
    ],
)
def test_nvidias_wheels_are_known_as_they_are_laid_out(cli, make, tmp_path, soname, requirement, folder):
    make(f"""gcc -shared -xc /dev/null -Wl,-soname,{soname} -o nvidia.so
        gcc -shared -xc /dev/null -Wl,--no-as-needed,nvidia.so,-rpath,'$ORIGIN/../nvidia/{folder}' -o ext.so""")
    wheel = write_wheel(tmp_path, "k", {"k/ext.so": (tmp_path / "ext.so").read_bytes()}, [requirement])
    expected = [] if folder else [("missing-cuda-library", "no-wheel", soname)]
    assert found(cli(wheel, "--format", "json"), "warning") == expected


LOADS = {
    "a filter": "gcc -shared -xc /dev/null -Wl,-F,libreal.so,-rpath,'$ORIGIN' -o libapi.so",
    "a build for a newer processor": "mkdir -p glibc-hwcaps/x86-64-v2 && "
    "cp libreal.so glibc-hwcaps/x86-64-v2/libapi.so && gcc -shared -xc /dev/null -o libapi.so",
}


@pytest.mark.parametrize("how", LOADS)
def test_what_glibc_runs_gets_no_error(cli, make, how):
    make(f"""echo 'int cublasCreate_v2(){{return 0;}}' | gcc -xc -shared -fPIC - -o libreal.so
        cp libreal.so libapi.so
        echo 'int cublasCreate_v2(); int main(){{return cublasCreate_v2();}}' > main.c
        gcc main.c -L. -lapi -Wl,-rpath,'$ORIGIN' -o main
        {LOADS[how]}
        ./main""")
    assert cli("main").code == 0


def test_an_empty_run_path_is_not_the_working_folder(cli, make):
    make("""cp "$CUDA_HOME/lib64/stubs/libcuda.so" libcuda.so.1
        echo 'int main(){}' | gcc -xc - -Wl,--no-as-needed,libcuda.so.1,--enable-new-dtags,-rpath= -o main
        readelf -d main | grep -q 'runpath: \\[\\]'""")
    assert found(cli("main", "--format", "json")) == []


def test_a_static_name_of_separate_compilation_is_demangled():
    assert demangle("__nv_static_27__44fbf74e_4_u_cu__Z2kuPi_12__Z4fillPi") == "fill(int*)"


def test_embedded_code_counts_in_inspect_and_diff(cli, built):
    old, new = (built("embedded-code", case) / "main" for case in ("fatbin-for-gpu", "fatbin"))
    (entry,) = cli("inspect", old, "--kernels", "--format", "json").json["binaries"]
    assert (entry["embedded"], entry["sass"], [k["name"] for k in entry["kernels"]]) == (
        1,
        ["sm_80", "sm_90"],
        ["answer"],
    )
    code, out, _ = cli("diff", old, new)
    assert (code, "H100" in out) == (1, True)


def test_an_object_with_a_constant_table_of_floats_is_read(make, cli):
    source = """
        const __constant__ float weights[2] = {0.3f, 0.7f};
        __global__ void weigh(float* out) { *out = weights[threadIdx.x]; }
        void run(float* out) { weigh<<<1, 1>>>(out); }
    """
    make("nvcc -O2 -arch=sm_80 -c table.cu", {"table.cu": source})
    result = cli("table.o")
    assert (result.code, result.out) == (0, "Checked 1 binary, 1 kernel: no findings\n")


def test_embedded_ptx_without_a_nul_ends_at_its_last_brace(make):
    ptx = ".version 7.0\\n.target sm_75\\n.address_size 64\\n.entry k() {\\nret;\\n}"
    source = f'const char data[] = "{ptx}\\n  `\\xdb\\xff";'
    library = make("gcc -shared data.c -o libdata.so", {"data.c": source}) / "libdata.so"
    (fatbin,) = open_binary(str(library), library.name).embedded
    assert fatbin.source.read(fatbin.container.offset, fatbin.container.size).endswith(b"ret;\n}")
