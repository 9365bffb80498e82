"""Fetch CUDA toolkits without a system install, and give each the usual layout.

Each lives in CACHE/toolkits/VERSION: `root` is the download, and `bin`, `include` and `lib64`
point into it. nvcc 13.0 is not downloaded: it comes from the project's dev dependencies.
"""

import argparse
import functools
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tools import CACHE

TOOLKITS = CACHE / "toolkits"
DEFAULT = "13.0"
VERSIONS = ("11.8", "12.0", "12.9", "13.0", "13.2", "13.5")
CONDA_TARGET = "targets/x86_64-linux"
WHEEL_TARGET = "nvidia/cu13"
DEBIAN_LIBRARIES = "usr/lib/x86_64-linux-gnu"
DEBIAN_NVCC = "usr/lib/nvidia-cuda-toolkit/bin"
DEBIAN_PROFILE = """\
TOP = $(_HERE_)/../../..
NVVMIR_LIBRARY_DIR = $(TOP)/lib/cuda/nvvm/libdevice
PATH += $(_HERE_):$(TOP)/bin:
LD_LIBRARY_PATH += $(TOP)/lib/x86_64-linux-gnu:
INCLUDES += "-I$(TOP)/include" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib/x86_64-linux-gnu/stubs" "-L$(TOP)/lib/x86_64-linux-gnu"
"""


@dataclass(frozen=True)
class Toolkit:
    version: str
    home: Path

    @property
    def bin(self) -> Path:
        return self.home / "bin"

    @property
    def lib(self) -> Path:
        return self.home / "lib64"

    @property
    def cudart(self) -> Path:
        """The shared runtime, under its soname."""
        major = self.version.partition(".")[0]
        return self.lib / f"libcudart.so.{'11.0' if major == '11' else major}"

    @property
    def stub_driver(self) -> Path | None:
        path = self.lib / "stubs" / "libcuda.so"
        return path if path.exists() else None

    def environment(self) -> dict[str, str]:
        """The variables under which `nvcc`, `g++ -lcudart` and `cmake` use this toolkit."""
        return {
            "PATH": f"{self.bin}:{TOOLKITS / 'bin'}:{os.environ['PATH']}",
            "LIBRARY_PATH": f"{self.lib}:{self.lib / 'stubs'}",
            "CUDA_HOME": str(self.home),
            "CUDACXX": str(self.bin / "nvcc"),
        }


@functools.cache
def find(version: str = DEFAULT) -> Toolkit | None:
    """The toolkit, ready to use, or None if it has not been fetched."""
    home = TOOLKITS / version
    root = home / "root"
    if version == "11.8":
        nvcc, include, lib = root / DEBIAN_NVCC, root / "usr/include", root / DEBIAN_LIBRARIES
    elif version in (DEFAULT, "13.5"):
        top = (Path(sysconfig.get_path("purelib")) if version == DEFAULT else root) / WHEEL_TARGET
        nvcc, include, lib = top / "bin", top / "include", top / "lib"
    else:
        nvcc, include, lib = root / "bin", root / CONDA_TARGET / "include", root / CONDA_TARGET / "lib"
    if not (nvcc / "nvcc").exists() or not (version == DEFAULT or _is_fetched(version)):
        return None
    toolkit = Toolkit(version, home)
    _lay_out(toolkit, nvcc / "nvcc", include, lib)
    return toolkit


def find_cuobjdump(version: str) -> Path | None:
    """cuobjdump 12.9 (reads CUDA 11) or 13.5 (reads concatenated entries), if fetched."""
    name, folder = {"12.9": ("cuobjdump-12.9", "bin"), "13.5": ("13.5", f"{WHEEL_TARGET}/bin")}[version]
    return TOOLKITS / name / "root" / folder / "cuobjdump" if _is_fetched(name) else None


def _is_fetched(name: str) -> bool:
    return (TOOLKITS / name / "fetched").exists()


def _lay_out(toolkit: Toolkit, nvcc: Path, include: Path, lib: Path) -> None:
    _link(toolkit.home / "include", include)
    for name in ("libcudart_static.a", "libcudadevrt.a", toolkit.cudart.name):
        _link(toolkit.lib / name, lib / name)
    _link(toolkit.lib / "libcudart.so", lib / toolkit.cudart.name)
    for stubs in (lib / "stubs", TOOLKITS / "stub/root" / CONDA_TARGET / "lib/stubs"):
        if (stubs / "libcuda.so").exists():
            _link(toolkit.lib / "stubs/libcuda.so", stubs / "libcuda.so")
            break

    suffix = "-11" if toolkit.version == "11.8" else ""  # nvcc 11.8 refuses gcc 12
    host = {name: _system_program(name + suffix) for name in ("gcc", "g++")}
    _wrap(toolkit.bin / "nvcc", nvcc, "-ccbin", host["g++"], f"-L{toolkit.lib}")
    for name, program in host.items():
        _wrap(toolkit.bin / name, program, "-isystem", include, f"-L{toolkit.lib}", f"-L{toolkit.lib}/stubs")
    _link(TOOLKITS / "bin" / f"nvcc-{toolkit.version}", toolkit.bin / "nvcc")


def _system_program(name: str) -> str:
    folders = [folder for folder in os.get_exec_path() if not folder.startswith(str(TOOLKITS))]
    program = shutil.which(name, path=os.pathsep.join(folders))
    if program is None:
        raise SystemExit(f"{name} is needed and is not on PATH")
    return program


def _link(path: Path, target: Path) -> None:
    if not path.is_symlink() or path.readlink() != target:
        _replace(path, lambda new: new.symlink_to(target))


def _wrap(path: Path, *command: str | Path) -> None:
    script = f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n'

    def write(new: Path) -> None:
        new.write_text(script)
        new.chmod(0o755)

    if not path.exists() or path.read_text() != script:
        _replace(path, write)


def _replace(path: Path, create: Callable[[Path], object]) -> None:
    """Replace in one step, since other test processes may be using the file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        create(Path(scratch, "new"))
        Path(scratch, "new").replace(path)


def _run(*command: str | Path, cwd: Path | None = None) -> None:
    subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.DEVNULL)


def _from_conda(root: Path, *packages: str) -> None:
    program = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if program is None:
        raise SystemExit(f"{root.parent.name} comes from conda-forge: install micromamba first")
    _run(program, "create", "-yq", "-p", root, "--override-channels", "-c", "conda-forge", *packages)


def _conda_toolkit(root: Path) -> None:
    parts = ("nvcc-impl", "nvcc-tools", "cudart-dev", "cudart-static", "version")
    _from_conda(root, *(f"cuda-{part}={root.parent.name}" for part in parts))


def _wheel_toolkit(root: Path) -> None:
    parts = ("cuda-nvcc", "nvvm", "cuda-crt", "cuda-runtime", "cuda-cuobjdump")
    packages = [f"nvidia-{part}==13.5.*" for part in parts] + ["nvidia-cuda-cccl==13.3.*"]
    pip = ["uv", "pip"] if shutil.which("uv") else [sys.executable, "-m", "pip"]
    _run(*pip, "install", "--quiet", "--target", root, *packages)


def _debian_toolkit(root: Path) -> None:
    """Unpack Debian 12's non-free packages, leaving the machine's apt setup as it is."""
    _system_program("g++-11")
    root.mkdir(parents=True)
    with tempfile.TemporaryDirectory(dir=root.parent) as name:
        scratch = Path(name)
        options = _private_apt(scratch)
        _run("apt-get", "-qq", *options, "update")
        packages = ["nvidia-cuda-toolkit", "nvidia-cuda-dev", "libcudart11.0", "libnvvm4"]
        packages += ["libthrust-dev", "libcub-dev", "libcu++-dev"]
        _run("apt-get", "-qq", *options, "download", *packages, cwd=scratch)
        for package in scratch.glob("*.deb"):
            members = []
            if package.name.startswith("nvidia-cuda-dev"):  # gigabytes of maths libraries
                members = ["./usr/include/*", "*/libcudart*", "*/libcudadevrt*", "*/stubs/libcuda.*"]
            unpack = 'dpkg-deb --fsys-tarfile "$0" | tar -x --wildcards "$@"'
            _run("sh", "-c", unpack, package, *members, cwd=root)
    for stale in ("gcc", "g++", "nvcc.profile"):
        (root / DEBIAN_NVCC / stale).unlink()
    (root / DEBIAN_NVCC / "nvcc.profile").write_text(DEBIAN_PROFILE)


def _private_apt(scratch: Path) -> list[str]:
    """apt options for a copy of the machine's Debian sources with non-free added."""
    for folder in ("sources", "lists/partial", "cache"):
        (scratch / folder).mkdir(parents=True)
    for source in map(Path, ("/etc/apt/sources.list", "/etc/apt/sources.list.d/debian.sources")):
        if source.exists():
            text = re.sub(r"(?m) main\b.*$", " main non-free", source.read_text())
            (scratch / "sources" / source.name).write_text(text)
    return [
        "-oDir::Etc::SourceList=/dev/null",
        f"-oDir::Etc::SourceParts={scratch}/sources",
        f"-oDir::State::Lists={scratch}/lists",
        f"-oDir::Cache={scratch}/cache",
        "-oAPT::Sandbox::User=root",
    ]


DOWNLOADS: dict[str, Callable[[Path], None]] = {
    "11.8": _debian_toolkit,
    "12.0": _conda_toolkit,
    "12.9": _conda_toolkit,
    "13.2": _conda_toolkit,
    "13.5": _wheel_toolkit,
    "cuobjdump-12.9": lambda root: _from_conda(root, "cuda-cuobjdump=12.9"),
    "stub": lambda root: _from_conda(root, "cuda-driver-dev_linux-64=12.9"),
}


def fetch(name: str) -> None:
    if _is_fetched(name):
        return
    print(f"fetching {name}", file=sys.stderr)
    root = TOOLKITS / name / "root"
    shutil.rmtree(root, ignore_errors=True)
    root.parent.mkdir(parents=True, exist_ok=True)
    DOWNLOADS[name](root)
    (root.parent / "fetched").touch()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.toolkits", description=__doc__)
    parser.add_argument("action", choices=("fetch", "list"))
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(DOWNLOADS)}")
    arguments = parser.parse_args()
    names = arguments.names or list(DOWNLOADS)
    if unknown := set(names) - set(DOWNLOADS):
        parser.error(f"nothing to fetch by the name {', '.join(sorted(unknown))}")
    if arguments.action == "fetch":
        with ThreadPoolExecutor(1) as pool:  # 11.8 takes as long as all the others
            debian = pool.submit(fetch, "11.8") if "11.8" in names else None
            for name in names:
                if name != "11.8":
                    fetch(name)
            if debian:
                debian.result()
    for version in VERSIONS:
        toolkit = find(version)
        print(f"nvcc {version}: {toolkit.bin if toolkit else 'not fetched'}")
    for version in ("12.9", "13.5"):
        print(f"cuobjdump {version}: {find_cuobjdump(version) or 'not fetched'}")


if __name__ == "__main__":
    main()
