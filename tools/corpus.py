"""Fetch a pinned corpus of real CUDA packages.

The packages go to CACHE/corpus/packages, and the contents of each to CACHE/corpus/unpacked/NAME.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tools import CACHE

CORPUS = CACHE / "corpus"


class Entry(NamedTuple):
    name: str
    pin: str
    platform: str = "x86_64"
    """x86_64, aarch64, windows or conda."""
    small: bool = False

    @property
    def unpacked(self) -> Path:
        return CORPUS / "unpacked" / self.name

    @property
    def package(self) -> Path | None:
        """The downloaded file, once it is there and unpacked."""
        marker = CORPUS / "fetched" / f"{self.name}-{self.pin}"
        return CORPUS / "packages" / marker.read_text() if marker.exists() else None


ENTRIES = (
    Entry("bitsandbytes", "bitsandbytes==0.51.0", small=True),
    Entry("bitsandbytes-aarch64", "bitsandbytes==0.51.0", "aarch64", small=True),
    Entry("nvjpeg-windows", "nvidia-nvjpeg-cu12==12.4.0.76", "windows", small=True),
    Entry("nvjpeg-conda", "libnvjpeg=13.0.4.44=hecca717_0", "conda", small=True),
    Entry("torchvision", "torchvision==0.29.1", small=True),
    Entry("torch", "torch==2.14.1"),
    Entry("bitsandbytes-windows", "bitsandbytes==0.51.0", "windows"),
    Entry("cupy", "cupy-cuda12x==14.3.0"),
    Entry("xgboost", "xgboost==3.2.0"),
    Entry("warp", "warp-lang==1.20.1"),
    Entry("curand", "nvidia-curand-cu12==10.3.10.19"),
    Entry("cublas", "nvidia-cublas==13.11.0.59"),
    Entry("cusparse", "nvidia-cusparse-cu11==11.7.5.86"),
    Entry("nccl", "nvidia-nccl-cu12==2.32.7"),
    Entry("nvshmem", "nvidia-nvshmem-cu12==3.9.1"),
    Entry("jax", "jax-cuda12-plugin==0.10.2"),
    Entry("onnxruntime", "onnxruntime-gpu==1.23.2"),
    Entry("raft", "libraft-cu12==26.10.0"),
    Entry("faiss", "faiss-gpu-cu12==1.14.1.post1"),
    Entry("ctranslate2", "ctranslate2==4.8.5"),
    Entry("faiss-conda", "libfaiss=1.9.0=cuda118hf323835_0_cuda", "conda"),
)


def find(name: str) -> Entry:
    return next(entry for entry in ENTRIES if entry.name == name)


def _download_wheel(entry: Entry, folder: Path) -> Path:
    # pip matches platform tags exactly.
    tags = [f"manylinux_2_{minor}" for minor in range(39, 4, -1)] + ["manylinux2014", "manylinux1"]
    platforms = ["win_amd64"] if entry.platform == "windows" else [f"{tag}_{entry.platform}" for tag in tags]
    pip = [shutil.which("pip")] if shutil.which("pip") else ["uv", "tool", "run", "pip"]
    options = ["--quiet", "--no-deps", "--no-cache-dir", "--only-binary=:all:", "--python-version=3.11"]
    options += [f"--platform={platform}" for platform in platforms]
    subprocess.run([*pip, "download", *options, "--dest", folder, entry.pin], check=True)
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(entry.unpacked)
    return wheel


def _download_conda(entry: Entry, folder: Path) -> Path:
    program = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if program is None:
        raise SystemExit(f"{entry.name} comes from conda-forge: install micromamba first")
    options = ["-yq", "--no-deps", "--download-only", "--override-channels", "-c", "conda-forge"]
    subprocess.run(
        [program, "create", *options, "-p", folder / "env", entry.pin],
        env={**os.environ, "CONDA_PKGS_DIRS": str(folder / "pkgs"), "CONDA_SUBDIR": "linux-64"},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    stem = entry.pin.replace("=", "-")
    package = next(folder.rglob(f"{stem}.conda"))
    shutil.move(package.with_name(stem), entry.unpacked)
    return package


def fetch(entry: Entry) -> None:
    if entry.package:
        return
    for part in ("packages", "unpacked", "fetched"):
        (CORPUS / part).mkdir(parents=True, exist_ok=True)
    shutil.rmtree(entry.unpacked, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=CORPUS) as scratch:
        download = _download_conda if entry.platform == "conda" else _download_wheel
        package = download(entry, Path(scratch))
        package.replace(CORPUS / "packages" / package.name)
    (CORPUS / "fetched" / f"{entry.name}-{entry.pin}").write_text(package.name)
    print(f"fetched {package.name}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.corpus", description=__doc__)
    parser.add_argument("--small", action="store_true", help="only the part that CI checks")
    small = parser.parse_args().small
    with ThreadPoolExecutor(2) as pool:
        downloads = {entry: pool.submit(fetch, entry) for entry in ENTRIES if entry.small or not small}
    failures = [f"{entry.pin}: {job.exception()}" for entry, job in downloads.items() if job.exception()]
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
