"""Small binaries of each format, built once in the cache, for the fuzzer and the tests to damage."""

import fcntl
import shutil
from pathlib import Path

from tools import CACHE, toolkits
from tools.fixtures.build import BuildError, shell
from tools.fixtures.cases import digest

SOURCES = {
    "kernels.cuh": """
__constant__ int scale[4] = {1, 2};
__device__ int counter;
__global__ void fill(int* out) { *out = scale[*out] + counter++; }
template <int N> __global__ void shared(int* out) { *out = N * scale[1]; }
__global__ void idle() {}
""",
    "lib.cu": """#include "kernels.cuh"
void run(int* out) {
  cudaMemcpyToSymbol(scale, out, 4);
  fill<<<1, 1>>>(out); shared<2><<<1, 1>>>(out); idle<<<1, 1>>>();
}
""",
    "main.cu": """#include "kernels.cuh"
void run(int* out);
int main() { run(0); fill<<<1, 1>>>(0); shared<2><<<1, 1>>>(0); }
""",
    "use.cu": """extern __device__ int offset;
__device__ int twice(int);
__global__ void use(int* out) { *out = twice(offset); }
void run(int* out) { use<<<1, 1>>>(out); }
""",
    "twice.cu": "__device__ int offset = 1;\n__device__ int twice(int value) { return 2 * value; }\n",
    "all.map": "V1 { global: *; };\n",
}

# The shared runtime keeps modules tiny, and images that are not compressed let mutations reach their readers.
COMMANDS = """
nvcc="nvcc -arch=sm_90 -cudart shared -cudadevrt none -Xcompiler -fPIC"
nvcc="$nvcc -static-global-template-stub=false -device-entity-has-hidden-visibility=false"
$nvcc --compress-mode=none -c lib.cu -o lib.o
$nvcc -O2 -g -lineinfo -Xfatbin -compress-all -c lib.cu -o lines.o
$nvcc -c main.cu -o main.o
$nvcc --compress-mode=none -dc use.cu -o use.o
$nvcc --compress-mode=speed -dc twice.cu -o twice.o
$nvcc -dlink use.o twice.o -o dlink.o
link="g++ -Wl,-z,noseparate-code"
$link -shared lib.o -lcudart -o libplain.so
g++ -shared lines.o -fuse-ld=gold -Wl,--hash-style=sysv,--version-script=all.map -lcudart -o liblines.so
$link -shared use.o twice.o dlink.o -lcudart -s -o librdc.so
$link -shared use.o -o libunlinked.so
$link main.o -no-pie -L. -lplain -lcudart -Wl,-rpath,'$ORIGIN' -o main
cp twice.o a_member_with_a_long_name.o
ar rcs gnu.a use.o a_member_with_a_long_name.o
ar rcs linked.a dlink.o twice.o
ar rcsT thin.a use.o a_member_with_a_long_name.o
$nvcc -ptx lib.cu -o lib.ptx
$nvcc -ptx -rdc=true -lineinfo use.cu -o use.ptx
$nvcc -cubin lib.ptx -o lib.cubin
$nvcc -cubin -rdc=true -lineinfo use.ptx -o use.cubin
nvcc -arch=sm_120a -cubin lib.cu -o new.cubin
$nvcc -fatbin --compress-mode=none lib.ptx -o plain.fatbin
$nvcc -fatbin --compress-mode=size -Xfatbin -compress-all lib.ptx -o zstd.fatbin
$nvcc -fatbin --compress-mode=speed -Xfatbin -compress-all lib.ptx -o lz4.fatbin
"""
# What only other releases make. It is left out where they have not been fetched.
OPTIONAL = {
    "11.8": "nvcc -arch=sm_52 -cubin lib.cu -o old.cubin",
    "13.5": "nvcc --concat -arch=compute_80 -code=sm_80,sm_86,compute_80 -fatbin lib.cu -o concat.fatbin",
}

PATTERNS = {
    "elf": ("lib.o", "lines.o", "use.o", "twice.o", "dlink.o", "*.so", "main"),
    "archive": ("*.a",),
    "fatbin": ("*.fatbin",),
    "cubin": ("*.cubin",),
    "ptx": ("*.ptx",),
}


def folder() -> Path:
    optional = {version: line for version, line in OPTIONAL.items() if toolkits.find(version)}
    path = CACHE / "seeds" / digest(COMMANDS, SOURCES, optional)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (path / "done").exists():
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir()
            for name, text in SOURCES.items():
                (path / name).write_text(text)
            for version, commands in {toolkits.DEFAULT: COMMANDS, **optional}.items():
                if (result := shell(commands, path, version)).returncode:
                    raise BuildError(result.stdout)
            (path / "done").touch()
    return path


def of_format(name: str) -> list[Path]:
    built = folder()
    return [path for pattern in PATTERNS[name] for path in sorted(built.glob(pattern))]
