"""Telling what built a file, and which of its targets a fix must name."""

import re
import shutil
import subprocess

import pytest

import cudalint
from cudalint.engine.builders import architectures
from cudalint.engine.builders.marks import vendor_of
from cudalint.results.catalogue import page
from tests.conftest import lacking
from tests.interface.support import write

from .projects import CMAKE_COMMAND
from .scenarios import SOURCES

NVCC_FIX = "compile with -gencode arch=compute_90,code=sm_90"
CUDA_LANGUAGE = "\nCMAKE_CUDA_FLAGS_DEBUG:STRING=-g\n"
# The objects come ready-made, since finding the CUDA compiler is most of what CMake would do.
LISTS = """
cmake_minimum_required(VERSION 3.20)
project(p C)
add_subdirectory("sub folder")
"""
SUBFOLDER = """
add_library(my-lib.v2 SHARED empty.c ../k.o)
set_target_properties(my-lib.v2 PROPERTIES OUTPUT_NAME renamed VERSION 1.2 LIBRARY_OUTPUT_DIRECTORY ../lib)
"""


@pytest.fixture
def kernel(built, tmp_path):
    """An object with code for sm_80 alone."""
    return shutil.copy(built("gpu-coverage", "sm-80") / "a.o", tmp_path / "k.o")


def fix_for(path, rule="no-kernel-image", gpu="H100"):
    (finding,) = cudalint.check(path, gpu=gpu, select=rule).findings
    return finding.fix


def sh(command, folder):
    subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True)


@pytest.mark.parametrize("generator", ["Unix Makefiles", "Ninja", "Ninja Multi-Config"])
def test_a_cmake_target_is_named_whatever_its_file_is_called(generator, kernel, tmp_path):
    for tool in ("cmake", "make" if "Make" in generator else "ninja"):
        shutil.which(tool) or lacking(tool)
    write(tmp_path, {"CMakeLists.txt": LISTS, "sub folder/CMakeLists.txt": SUBFOLDER, "sub folder/empty.c": ""})
    sh(f"cmake -B first -G '{generator}' && cmake --build first && mv first moved", tmp_path)
    (library,) = (tmp_path / "moved/lib").rglob("librenamed.so")
    assert fix_for(library) == NVCC_FIX, "CMake's CUDA properties do nothing without its CUDA language"
    with (tmp_path / "moved/CMakeCache.txt").open("a") as cache:
        cache.write(CUDA_LANGUAGE)
    assert fix_for(library) == 'set_target_properties(my-lib.v2 PROPERTIES CUDA_ARCHITECTURES "80-real;90-real")'

    # A file that only lies in the folder is no target's, and is the same finding.
    foreign = shutil.copy(library, library.with_name("librenamed.so.1"))
    assert fix_for(foreign) == NVCC_FIX
    prints = {cudalint.check(file, gpu="H100").findings[0].fingerprint for file in (library, foreign)}
    assert len(prints) == 1


def ninja_links(targets):
    """A build.ninja as CMake writes it, for each file with the name of its target."""
    statements = (f"build {file}: LINKER\n  OBJECT_DIR = CMakeFiles/{name}.dir\n" for file, name in targets.items())
    return "rule LINKER\n  command = c++ -shared $in -o $out\n" + "".join(statements)


def test_a_file_that_cmake_puts_into_the_source_folder(kernel, tmp_path):
    link = ninja_links({f"{tmp_path}/lib/libk.so": "kernels"})
    write(tmp_path, {"cmake-build-debug/CMakeCache.txt": CUDA_LANGUAGE, "cmake-build-debug/build.ninja": link})
    sh("mkdir lib && gcc -shared k.o -o lib/libk.so", tmp_path)
    assert fix_for(tmp_path / "lib/libk.so").startswith("set_target_properties(kernels ")


@pytest.mark.parametrize(
    "files",
    [
        {"CMakeCache.txt": "", "CMakeFiles/Makefile2": "CMakeFiles/gone.dir/all:\n", "build.ninja/x": ""},
        {"CMakeCache.txt": "\0{", "build.ninja": "build : X_LINKER\nbuild k.o: X_LINKER $"},
        {"meson-info/intro-targets.json": "[", "meson-info/meson-info.json": '{"directories": {"build": "/b"}}'},
        {"meson-info/intro-targets.json": '[{"filename": 1}]', "meson-info/meson-info.json": "[]"},
    ],
)
def test_broken_build_files_cost_only_the_wording(files, kernel, tmp_path):
    write(tmp_path, files)
    assert fix_for(kernel) == NVCC_FIX


def test_what_links_to_torch_is_an_extension_but_torch_is_not(kernel, tmp_path):
    write(tmp_path, {"empty.c": ""})
    link = "gcc -shared k.o -Wl,--no-as-needed -L. -lc10"
    sh(f"gcc -shared empty.c -o libc10.so && {link} -o _C.so && {link} -o libtorch_cuda.so", tmp_path)
    assert fix_for(tmp_path / "_C.so") == (
        'build with TORCH_CUDA_ARCH_LIST="8.0;9.0", and no -arch or -gencode in extra_compile_args["nvcc"]'
    )
    assert "-gencode arch=compute_90" in fix_for(tmp_path / "libtorch_cuda.so")


def test_clang_takes_its_fix(make):
    shutil.which("clang++-16") or lacking("clang++-16")
    toolkit = """
        mkdir -p cuda/nvvm && ln -s "$CUDA_HOME/root/usr/bin" "$CUDA_HOME/include" "$CUDA_HOME/lib64" cuda
        ln -s "$CUDA_HOME/root/usr/lib/nvidia-cuda-toolkit/libdevice" cuda/nvvm
    """
    clang = "clang++-16 --cuda-path=cuda -Wno-unknown-cuda-version -O2 -c own_a.cu"
    folder = make(f"{toolkit}{clang} --offload-arch=sm_80 --no-cuda-include-ptx=all", SOURCES, "11.8")
    flags = fix_for(folder / "own_a.o").removeprefix("compile with ")
    make(f"{clang} --no-cuda-include-ptx=all {flags}", toolkit="11.8")
    assert cudalint.check(folder / "own_a.o", gpu="A100,H100", select="no-kernel-image").findings == ()


def test_clang_as_the_host_compiler_of_nvcc_gets_nvccs_flags(built):
    folder = built("launch-paths", "clang-host", "12.9")
    assert "-gencode" in fix_for(next(folder.glob("lib*.so")), gpu="V100")


def test_nvcc_takes_the_name_that_its_release_has_for_thor(make):
    folder = make("nvcc -gencode arch=compute_80,code=sm_80 -c own_a.cu", SOURCES, "12.9")
    flags = fix_for(folder / "own_a.o", gpu="sm_110").removeprefix("compile with ")
    make(f"nvcc {flags} -c own_a.cu", toolkit="12.9")
    assert cudalint.check(folder / "own_a.o", gpu="sm_110", select="no-kernel-image").findings == ()


@pytest.mark.parametrize("case", ["o3", "thrust"])
def test_a_user_of_cub_is_not_told_to_edit_its_kernels(case, built, tmp_path):
    folder = built("cub", case, "11.8")
    (finding,) = cudalint.check(folder, select="duplicate-kernel").findings
    assert finding.fix == "link the library with -Xlinker -Bsymbolic"

    build = shutil.copytree(folder, tmp_path / "build")
    write(build, {"CMakeCache.txt": "", "build.ninja": ninja_links({"liba.so": "a", "libb.so": "b"})})
    (finding,) = cudalint.check(build / "main", select="duplicate-kernel").findings
    assert re.fullmatch(CMAKE_COMMAND, finding.fix)


@pytest.mark.parametrize(
    ("symbol", "vendor"),
    [
        ("_ZN3cub17CUB_200802_SM_90011EmptyKernelIvEEvv", "CUB"),
        ("_ZN14at_cuda_detail3cub11EmptyKernelIvEEvv", "CUB"),
        ("_ZN6thrust8cuda_cub4core13_kernel_agentIiEEvv", "Thrust"),
        ("__nv_static_26__1a2b3c4d_4_k_cu_1a2b3c4d__ZN7cutlass6KernelIiEEvT_", "CUTLASS"),
        ("_Z4fillIN6thrust7complexIfEEEvPT_", None),
        ("_ZN4cube6kernelEv", None),
    ],
)
def test_whose_kernel_it_is(symbol, vendor):
    assert vendor_of([symbol]) == vendor


def test_a_list_of_architectures_in_each_spelling():
    wanted = architectures.named_in("code=sm_100f code=compute_75 code=sm_86 code=compute_86 code=sm_90a")
    assert architectures.for_cmake(wanted) == "75-virtual;86;90a-real;100f-real"
    assert architectures.for_torch(wanted) == "7.5+PTX;8.6+PTX;9.0a;10.0f"


def test_a_case_with_a_fix_of_its_own_takes_no_builders_wording_from_its_page():
    cases = page("cross-runtime-launch").cases
    assert "cmake" in cases["launch"].fixes
    assert cases["copied-variable"].fixes == {}
    assert "installed" in page("driver-too-old").cases["runtime"].fixes
