"""A CUDA tensor of PyTorch as a column, beside a CuPy array and a copy through the host. Needs a GPU."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import cupy
import torch

import gpuqueue
from benchmarks.table import print_heading, print_row

_ITEMS = 2**27
_TUNING_RUNS, _TIMED_RUNS = 5, 5
_PRODUCER_CYCLES = 10**9


def doubled(x: float) -> float:
    return 2 * x


def main() -> None:
    queue = gpuqueue.WorkQueue(device="gpu")
    x = torch.rand(_ITEMS, dtype=torch.float64, device="cuda")
    same = cupy.from_dlpack(x).copy()
    columns: dict[str, Callable[[], Any]] = {
        "CuPy array": lambda: same,
        "PyTorch tensor": lambda: x,
        "tensor.cpu().numpy()": lambda: x.cpu().numpy(),
    }
    print(f"{_ITEMS:,} float64 items on {torch.cuda.get_device_name()}")
    print_heading("Column", "ms", "ms in gpuqueue's copies", "Time over CuPy's")
    cupy_s = None
    for name, column in columns.items():
        times_s = []
        for _ in range(_TUNING_RUNS + _TIMED_RUNS):
            began_s = time.perf_counter()
            result = queue.consume(doubled, {"x": column()})
            times_s.append(time.perf_counter() - began_s)
        assert cupy.array_equal(cupy.asarray(result["doubled"]), 2 * same)
        wall_s = statistics.median(times_s[-_TIMED_RUNS:])
        cupy_s = cupy_s or wall_s
        print_row(name, 1e3 * wall_s, 1e3 * result.stats.copy_s, wall_s / cupy_s)

    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(_PRODUCER_CYCLES)
        x += 1
        result = queue.consume(doubled, {"x": x})
    assert cupy.array_equal(result["doubled"], 2 * (same + 1))
    print("\nA tensor that was still being written on its producer's stream was read after that write.")


if __name__ == "__main__":
    main()
