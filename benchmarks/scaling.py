"""Whether time and memory grow in step with the job: each job at its usual size, and at ten times that.

The inputs are made from a few compiled objects by rewriting a tag in their names, which spares hours of nvcc.
"""

import argparse
import struct
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.measure import CUDALINT, Command, best, prepare, table
from tools import CACHE, toolkits

FOLDER = CACHE / "scaling"
TAG = b"tag00000"
KERNELS = """
template <int N> __global__ void kernel_tag00000(int* out) { *out = N; }
template <int... N> void launch_tag00000(int* out, std::integer_sequence<int, N...>) {
  int each[] = {(kernel_tag00000<N><<<1, 1>>>(out), 0)...};
}
extern "C" void run_tag00000(int* out) { launch_tag00000(out, std::make_integer_sequence<int, COUNT>()); }
"""


def shell(command: str, folder: Path) -> None:
    toolkit = toolkits.find("12.9") or sys.exit("run `python -m tools.toolkits fetch`")
    subprocess.run(command, shell=True, cwd=folder, env=toolkit.environment(), check=True)


def compiled(folder: Path, kernels: int, flags: str) -> bytes:
    (folder / "tag00000.cu").write_text("#include <utility>" + KERNELS)
    options = (
        f"-w -O1 -gencode arch=compute_90,code=sm_90 --compress-mode=none -Xcompiler -fPIC -DCOUNT={kernels} {flags}"
    )
    shell(f"nvcc {options} tag00000.cu -o template", folder)
    return (folder / "template").read_bytes()


def write_copies(template: bytes, folder: Path, count: int, suffix: str) -> None:
    for number in range(count):
        (folder / f"{number:05}{suffix}").write_bytes(template.replace(TAG, b"tag%05d" % number))


def libraries(folder: Path, count: int) -> Command:
    """Each has a runtime to share and kernels of its own to export, and all are linked into one program."""
    write_copies(compiled(folder, 4, "-c"), folder, count, ".o")
    shell(
        'for o in *.o; do g++ -shared $o -lcudart -o lib${o%.o}.so; done; cp -L "$CUDA_HOME"/lib64/libcudart.so.12 .',
        folder,
    )
    (folder / "main.c").write_text("int main(void) {}")
    shell("gcc main.c -Wl,--no-as-needed lib0*.so -Wl,-rpath,'$ORIGIN' -o main", folder)
    return ["-L.", "main", *(f"lib{number:05}.so" for number in range(count))]


def executables(folder: Path, count: int) -> Command:
    """Each needs the same 30 libraries, which have a runtime each and all export the same 1,000 template kernels."""
    flags = "-shared -nodlink -static-global-template-stub=false -Xlinker -soname=libk00.so"
    library = compiled(folder, 1000, flags)
    (folder / "all").mkdir()
    for number in range(30):
        (folder / f"all/libk{number:02}.so").write_bytes(library.replace(b"libk00.so", b"libk%02d.so" % number))
    (folder / "main.c").write_text('void run_tag00000(int*); char tag[] = "name00000"; int main() { run_tag00000(0); }')
    shell("gcc main.c -Wl,--no-as-needed all/libk*.so -Wl,-rpath,'$ORIGIN' -o main", folder)
    program = (folder / "main").read_bytes()
    for number in range(count):
        (folder / f"all/main{number:05}").write_bytes(program.replace(b"name00000", b"name%05d" % number))
    return ["all"]


def members(folder: Path, count: int) -> Command:
    write_copies(compiled(folder, 2, "-dc"), folder, count, ".o")
    shell("find . -name '*.o' | sort | xargs ar qcS all.a && rm *.o", folder)
    return ["link", "--", "nvcc", "-arch=sm_90", "-shared", "all.a"]


def kernels(folder: Path, count: int) -> Command:
    write_copies(compiled(folder, 1000, "-c -Xcompiler -fvisibility=hidden"), folder, count // 1000, ".o")
    shell("g++ -shared -fuse-ld=lld *.o -lcudart -o libmany.so && rm *.o", folder)
    return ["libmany.so", "--gpu", "H100"]


def findings(folder: Path, count: int) -> Command:
    """A folder of libraries that each export a kernel. Only the soname differs, as the hash table is not rewritten."""
    library = compiled(folder, 1, "-shared -nodlink -cudart none -Xlinker -soname=name00000.so,-lcudart,-s")
    (folder / "all").mkdir()
    for number in range(count):
        (folder / f"all/{number:05}.so").write_bytes(library.replace(b"name00000", b"name%05d" % number))
    return ["all", "--format", "json"]


def mebibytes(folder: Path, count: int) -> Command:
    """A fatbin file of containers that are each padded to 8 MiB, with holes that take no room on disk."""
    container = bytearray(compiled(folder, 50, "-fatbin"))
    padding = (8 << 20) - len(container)
    for offset in (8, 24):  # The container's size, and its one image's.
        struct.pack_into("<Q", container, offset, struct.unpack_from("<Q", container, offset)[0] + padding)
    with open(folder / "big.fatbin", "wb") as file:
        for _ in range(count // 8):
            file.write(container)
            file.seek(padding, 1)
        file.truncate()
    return ["big.fatbin", "--gpu", "H100"]


JOBS: list[tuple[str, Callable[[Path, int], Command], int]] = [
    ("libraries in a process", libraries, 100),
    ("executables that share 30 libraries", executables, 30),
    ("archive members in a link", members, 1000),
    ("kernels in a library", kernels, 20_000),
    ("findings, each in a library", findings, 1000),
    ("MiB in one file", mebibytes, 480),
]


def command_for(make: Callable[[Path, int], Command], count: int) -> tuple[Command, Path]:
    folder = FOLDER / f"{make.__name__}-{count}"
    saved = folder / "arguments"
    if not saved.exists():
        subprocess.run(["rm", "-rf", folder], check=True)
        folder.mkdir(parents=True)
        saved.write_text("\n".join(map(str, make(folder, count))))
    return [CUDALINT, *saved.read_text().splitlines()], folder


def rows(runs: int, only: list[str]) -> Iterator[tuple[object, ...]]:
    for job, make, count in JOBS:
        if not only or make.__name__ in only:
            costs = [
                best(command, runs, folder) for command, folder in (command_for(make, n) for n in (count, 10 * count))
            ]
            yield f"{count:,} and {10 * count:,} {job}", *costs, f"{costs[1].seconds / costs[0].seconds:.1f}x"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(make.__name__ for _, make, _ in JOBS)}")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    prepare()
    table(("Job", "Usual size", "Ten times", "Time grows by"), rows(arguments.runs, arguments.jobs))


if __name__ == "__main__":
    main()
