"""Timings of whole processes. Run from the repository root with `python -m benchmarks.NAME`."""
