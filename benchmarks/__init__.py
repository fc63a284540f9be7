"""Each module measures gpuqueue against a baseline in the same run: `python -m benchmarks.NAME`."""
