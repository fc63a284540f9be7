"""Parquet to a Parquet folder with a cheap unit: the time against pyarrow's, and memory as rows grow."""

from __future__ import annotations

import argparse
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

import gpuqueue
from benchmarks.table import print_heading, print_row

GROUP_ROWS = 2**20
MIB = 2**20
TIMING_S = 10.0
FEWEST_PAIRS = 3


def product(x: float, y: float) -> float:
    return x * y


def write_input(part: Path, rows: int) -> float:
    """Returns the sum of the products."""
    x, y = np.random.default_rng(0).random((2, rows))
    with part.open("wb") as file:
        pq.write_table(pa.table({"x": x, "y": y}), file, row_group_size=GROUP_ROWS)
        file.flush()
        os.fsync(file.fileno())  # or the disk would still be writing it during the runs
    return float(x @ y)


def by_pyarrow(source: Path, target: Path) -> None:
    """The same work, with pyarrow's threads. Like gpuqueue, it builds no dictionary of floats and syncs."""
    table = pq.read_table(source)
    target.mkdir()
    with (target / "part-0.parquet").open("wb") as file:
        pq.write_table(pa.table({"product": pc.multiply(table["x"], table["y"])}), file, use_dictionary=False)
        file.flush()
        os.fsync(file.fileno())


def cpu_s() -> float:
    """Of this process and the cluster's."""
    return sum(sum(p.cpu_times()[:2]) for p in (psutil.Process(), *psutil.Process().children(recursive=True)))


def checked(run: Callable[[Path, Path], object], source: Path, expected: float) -> tuple[float, float]:
    """The seconds and the CPU seconds of one run."""
    target = source.with_name("output")
    cpu_before_s, started_s = cpu_s(), time.perf_counter()
    run(source, target)
    times_s = time.perf_counter() - started_s, cpu_s() - cpu_before_s
    total = sum(pc.sum(batch["product"]).as_py() or 0.0 for batch in ds.dataset(target).to_batches())
    if abs(total / expected - 1) > 1e-9:
        raise SystemExit(f"the products sum to {total}, not {expected}")
    shutil.rmtree(target)
    return times_s


def repeated(part: Path, copies: int) -> Path:
    folder = part.with_name(f"input-{copies}")
    folder.mkdir()
    for n in range(copies):
        os.link(part, folder / f"part-{n}.parquet")
    return folder


def peak_bytes(service: gpuqueue.Service, source: Path, expected: float) -> int:
    processes, samples = psutil.Process().children(recursive=True), []

    def run(source: Path, target: Path) -> None:
        future = service.submit(product, source, output=target)
        while not future.done():
            samples.append(sum(process.memory_info().rss for process in processes))
            time.sleep(0.005)
        future.result()

    checked(run, source, expected)
    return max(samples)


def compare_memory(service: gpuqueue.Service, part: Path, rows: int, expected: float) -> None:
    small, large = (peak_bytes(service, repeated(part, n), n * expected) for n in (1, 10))
    print("\nThe peak memory of the cluster's processes together. The goal is under 1.2")
    print_heading("Rows", "Peak, MiB", "Growth")
    print_row(f"{rows:,}", small / MIB, 1.0)
    print_row(f"{10 * rows:,}", large / MIB, large / small)


def compare_speed(service: gpuqueue.Service, source: Path, rows: int, expected: float) -> None:
    def by_gpuqueue(source: Path, target: Path) -> None:
        service.submit(product, source, output=target).result()

    checked(by_pyarrow, source, expected)
    runs: dict[Callable[[Path, Path], None], list[tuple[float, float]]] = {by_pyarrow: [], by_gpuqueue: []}
    pairs, end_s = 0, time.perf_counter() + TIMING_S
    while pairs < FEWEST_PAIRS or time.perf_counter() < end_s:
        pairs += 1
        for run in runs if pairs % 2 else reversed(runs):
            runs[run].append(checked(run, source, expected))
    print(f"\n{rows:,} rows, {pairs} runs each, by turns. The goal is at most 1.5")
    print_heading("By", "Median, s", "Fastest, s", "Slowest, s", "CPU, s", "Median against pyarrow's")
    arrow_s = statistics.median(wall_s for wall_s, _ in runs[by_pyarrow])
    for name, times_s in zip(("pyarrow", "gpuqueue"), runs.values(), strict=True):
        walls_s, cpus_s = zip(*times_s, strict=True)
        median_s = statistics.median(walls_s)
        print_row(name, median_s, min(walls_s), max(walls_s), statistics.median(cpus_s), median_s / arrow_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2**24, help="of one file; two are timed")
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder, gpuqueue.Service(workers=1) as service:
        compiling = service.submit(product, {"x": [1.0], "y": [2.0]})
        part = Path(folder, "rows.parquet")
        expected = write_input(part, rows)
        print(f"{compiling.result().stats.device_name}, {pa.cpu_count()} threads for Arrow")
        compare_memory(service, part, rows, expected)  # first, while the cluster has held no rows
        compare_speed(service, repeated(part, 2), 2 * rows, 2 * expected)


if __name__ == "__main__":
    main()
