"""A grid of 10^10 points into a tally, beside the same points worked out from the index by hand."""

import argparse
import resource
import statistics
from typing import Any

import numpy as np

import gpuqueue
from benchmarks.table import print_heading, print_row

_TUNING_RUNS, _TIMED_RUNS = 12, 3


def on_grid(a: float, b: float, c: float, inside: gpuqueue.Tally[int]) -> None:
    if a * a + b * b + c * c < 1:
        inside[0] += 1


def by_index(
    a: gpuqueue.Array[float], b: gpuqueue.Array[float], c: gpuqueue.Array[float], inside: gpuqueue.Tally[int]
) -> None:
    at = gpuqueue.index()
    x, y, z = a[at // (len(b) * len(c))], b[at // len(c) % len(b)], c[at % len(c)]
    if x * x + y * y + z * z < 1:
        inside[0] += 1


def with_no_columns(inside: gpuqueue.Tally[int]) -> None:
    if gpuqueue.index() & 1:
        inside[0] += 1


def count_inside(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> int:
    """By bisection along c, whose squares ascend, with the units' own order of additions."""
    total = 0
    for x in a:
        low, high, plane = np.zeros(len(b), int), np.full(len(b), len(c)), x * x + b * b
        while (is_open := low < high).any():
            middle = np.minimum((low + high) // 2, len(c) - 1)
            is_inside = plane + c[middle] * c[middle] < 1
            low = np.where(is_open & is_inside, middle + 1, low)
            high = np.where(is_open & ~is_inside, middle, high)
        total += int(low.sum())
    return total


def timed(queue: gpuqueue.WorkQueue, unit: Any, stream: Any, **constants: Any) -> tuple[float, int, str]:
    constants["inside"] = np.zeros(1, int)
    results = [queue.consume(unit, stream, constants=constants) for _ in range(_TUNING_RUNS + _TIMED_RUNS)]
    wall_s = statistics.median(result.stats.wall_s for result in results[-_TIMED_RUNS:])
    return wall_s, int(results[-1]["inside"][0]), results[-1].stats.device_name


def memory_mib(queue: gpuqueue.WorkQueue) -> tuple[float, float]:
    """The process's peak, and what CuPy's pool has taken of the GPU."""
    gpu_bytes = 0
    if queue.device == "gpu":
        import cupy

        gpu_bytes = cupy.get_default_memory_pool().total_bytes()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10, gpu_bytes / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=float, default=1e10)
    length = round(parser.parse_args().points / 2000**2)
    a, b, c = (np.linspace(0, 1, points) for points in (length, 2000, 2000))
    queue, count, expected = gpuqueue.WorkQueue(), length * 2000**2, count_inside(a, b, c)

    timed(queue, on_grid, gpuqueue.grid(a=a[:2], b=b, c=c))
    small_mib = memory_mib(queue)
    grid_s, on_grid_inside, device_name = timed(queue, on_grid, gpuqueue.grid(a=a, b=b, c=c))
    whole_mib = memory_mib(queue)
    index_s, by_index_inside, _ = timed(queue, by_index, count, a=a, b=b, c=c)
    floor_s, odd, _ = timed(queue, with_no_columns, count)
    assert on_grid_inside == by_index_inside == expected, (on_grid_inside, by_index_inside, expected)
    assert odd == count // 2

    print(
        f"{count:,} points on {device_name}. One float64 column of them would take {count / 2**27:.1f} GiB."
    )
    print_heading("Stream", "ms", "10^9 points/s", "Time over the grid's")
    for name, wall_s in [("grid", grid_s), ("count, and // and % by hand", index_s), ("count only", floor_s)]:
        print_row(name, 1e3 * wall_s, count / wall_s / 1e9, wall_s / grid_s)
    print_heading("After a grid of", "Peak host MiB", "GPU MiB")
    print_row(f"{2 * 2000**2:,}", *small_mib)
    print_row(f"{count:,}", *whole_mib)


if __name__ == "__main__":
    main()
