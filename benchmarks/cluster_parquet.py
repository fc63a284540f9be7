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


def product(x: float, y: float) -> float:
    return x * y


def write_input(folder: Path, rows: int) -> float:
    """Returns the sum of the products."""
    x, y = np.random.default_rng(0).random((2, rows))
    folder.mkdir()
    pq.write_table(pa.table({"x": x, "y": y}), folder / "part-0.parquet", row_group_size=GROUP_ROWS)
    return float(x @ y)


def by_pyarrow(source: Path, target: Path) -> None:
    """The same work, with pyarrow's threads. Like gpuqueue, it builds no dictionary of floats and syncs."""
    table = pq.read_table(source)
    target.mkdir()
    with (target / "part-0.parquet").open("wb") as file:
        pq.write_table(pa.table({"product": pc.multiply(table["x"], table["y"])}), file, use_dictionary=False)
        file.flush()
        os.fsync(file.fileno())


def checked_s(run: Callable[[Path, Path], object], source: Path, expected: float) -> float:
    target = source.with_name("output")
    started_s = time.perf_counter()
    run(source, target)
    time_s = time.perf_counter() - started_s
    total = sum(pc.sum(batch["product"]).as_py() or 0.0 for batch in ds.dataset(target).to_batches())
    if abs(total / expected - 1) > 1e-9:
        raise SystemExit(f"the products sum to {total}, not {expected}")
    shutil.rmtree(target)
    return time_s


def through(
    service: gpuqueue.Service, sample: Callable[[], None] = lambda: None
) -> Callable[[Path, Path], None]:
    def run(source: Path, target: Path) -> None:
        future = service.submit(product, source, output=target)
        while not future.done():
            sample()
            time.sleep(0.005)
        future.result()

    return run


def peak_bytes(source: Path, expected: float) -> int:
    """Of all the processes of a fresh cluster together."""
    with gpuqueue.Service(workers=1) as service:
        processes, samples = psutil.Process().children(recursive=True), []
        run = through(service, lambda: samples.append(sum(p.memory_info().rss for p in processes)))
        checked_s(run, source, expected)
        return max(samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2**25)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "input")
        expected = write_input(source, rows)
        with gpuqueue.Service(workers=1) as service:
            name = service.submit(product, {"x": [1.0], "y": [2.0]}).result().stats.device_name
            times_s = [
                [checked_s(run, source, expected) for run in (by_pyarrow, through(service))] for _ in range(4)
            ]
        arrow_s, own_s = map(statistics.median, zip(*times_s[1:], strict=True))
        print(f"{name}, {pa.cpu_count()} threads for Arrow; {rows:,} rows. The goal is at most 1.5")
        print_heading("By", "Time, s", "Against pyarrow")
        print_row("pyarrow", arrow_s, 1.0)
        print_row("gpuqueue", own_s, own_s / arrow_s)

        small = peak_bytes(source, expected)
        for n in range(1, 10):
            os.link(source / "part-0.parquet", source / f"part-{n}.parquet")
        large = peak_bytes(source, 10 * expected)
        print("\nThe peak memory of the scheduler and the worker together. The goal is under 1.2")
        print_heading("Rows", "Peak, MiB", "Growth")
        print_row(f"{rows:,}", small / MIB, 1.0)
        print_row(f"{10 * rows:,}", large / MIB, large / small)


if __name__ == "__main__":
    main()
