"""Predicts what the linker, the loader, the CUDA runtime and the driver will do with built binaries."""
