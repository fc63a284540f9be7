"""A search that yields its few hits, against the same search that only counts them.

The goal is a time within 5% of counting, in memory that does not grow with the items.
"""

import argparse
import resource
import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np

import gpuqueue
from benchmarks.table import print_heading, print_row
from gpuqueue import Tally

HITS = 10
ROUNDS = 8
_TUNING_RUNS, _TIMED_RUNS = 2, 3
u64 = np.uint64


def scramble(x: u64) -> u64:
    x = (x ^ (x >> u64(31))) * u64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> u64(29))) * u64(0xD6E8FEB86659FD93)
    return x ^ (x >> u64(32))


def find(below: u64) -> Iterator[u64]:
    x = scramble(u64(gpuqueue.index() + 1))
    if x < below:
        yield x


def count(below: u64, hits: Tally[int]) -> None:
    if scramble(u64(gpuqueue.index() + 1)) < below:
        hits[0] += 1


def find_in_loop(below: u64) -> Iterator[u64]:
    """Each item tries a chain of 1 to 15 candidates, ROUNDS on average."""
    x = scramble(u64(gpuqueue.index() + 1))
    for _ in range(1 + int(x % u64(2 * ROUNDS - 1))):
        x = scramble(x)
        if x < below:
            yield x


def count_in_loop(below: u64, hits: Tally[int]) -> None:
    x = scramble(u64(gpuqueue.index() + 1))
    for _ in range(1 + int(x % u64(2 * ROUNDS - 1))):
        x = scramble(x)
        if x < below:
            hits[0] += 1


def held_mib(device: str) -> float:
    """The most memory that this process has held. CuPy's pool keeps all that it was ever asked for."""
    if device == "gpu":
        import cupy

        return float(cupy.get_default_memory_pool().total_bytes() / 2**20)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10


def compare(queue: gpuqueue.WorkQueue, finding: Any, counting: Any, items: int, tries: int) -> None:
    below = u64(2**64 * HITS // (items * tries))
    jobs: dict[Any, dict[str, Any]] = {finding: {"below": below}, counting: {"below": below, "hits": [0]}}
    queue.consume(finding, items // 10, constants=jobs[finding])
    small_mib = held_mib(queue.device)
    results = {
        unit: [queue.consume(unit, items, constants=constants) for _ in range(_TUNING_RUNS + _TIMED_RUNS)]
        for unit, constants in jobs.items()
    }
    found, counted = results[finding][-1], results[counting][-1]
    values = found[finding.__name__]
    if len(values) != counted["hits"][0] or not (values < below).all():
        raise SystemExit(f"{finding.__name__} gave {values}, and {counted['hits'][0]} hits were counted")
    finding_s, counting_s = (
        statistics.median(result.stats.wall_s for result in runs[-_TIMED_RUNS:]) for runs in results.values()
    )
    print_row(
        finding.__name__,
        f"{items:,}",
        len(values),
        f"{finding_s:.3f} ({found.stats.kind})",
        f"{counting_s:.3f} ({counted.stats.kind})",
        f"{finding_s / counting_s:.3f}",
        f"{small_mib:,.0f} / {held_mib(queue.device):,.0f}",
        found.stats.device_name,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="gpu", choices=["gpu", "cpu"])
    parser.add_argument("--items", type=float, default=1e11)
    arguments = parser.parse_args()
    queue, items = gpuqueue.WorkQueue(device=arguments.device), int(arguments.items)
    print_heading(
        "Search",
        "Items",
        "Rows",
        "Yielding, s",
        "Counting, s",
        "Ratio",
        "MiB for a tenth / for all",
        "Device",
    )
    compare(queue, find, count, items, 1)
    compare(queue, find_in_loop, count_in_loop, items // ROUNDS, ROUNDS)


if __name__ == "__main__":
    main()
