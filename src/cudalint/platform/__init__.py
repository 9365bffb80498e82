"""GPUs, toolkits, drivers and CUDA libraries: the facts of cuda.toml and what follows from them."""

from cudalint.platform.compatibility import (
    Driver,
    Gpu,
    branch_for_ptx,
    branch_for_runtime,
    branch_for_toolkit,
    branch_for_zstd,
    cubin_runs_on,
    current_gpus,
    driver_knows_gpu,
    driver_reads_ptx,
    generation_of,
    is_tegra,
    known_gpus,
    ptx_runs_on,
    toolkit_for_ptx,
    toolkit_targets,
)
from cudalint.platform.libraries import CudaLibrary, cuda_library
from cudalint.platform.parsing import parse_driver, parse_gpus

__all__ = [
    "CudaLibrary",
    "Driver",
    "Gpu",
    "branch_for_ptx",
    "branch_for_runtime",
    "branch_for_toolkit",
    "branch_for_zstd",
    "cubin_runs_on",
    "cuda_library",
    "current_gpus",
    "driver_knows_gpu",
    "driver_reads_ptx",
    "generation_of",
    "is_tegra",
    "known_gpus",
    "parse_driver",
    "parse_gpus",
    "ptx_runs_on",
    "toolkit_for_ptx",
    "toolkit_targets",
]
