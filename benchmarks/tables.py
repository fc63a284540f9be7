"""Reading tables: CSV against pyarrow's reader, and folders of NAME=VALUE parts as they grow."""

from __future__ import annotations

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

import gpuqueue
from benchmarks.table import print_heading, print_row
from gpuqueue.streams.open import open_stream
from gpuqueue.units.unit import as_unit

REPEATS = 5
CSV_LINES = {
    '`","`': "{},{},{}\n",
    '`", "`': "{}, {}, {}\n",
    '`", "` and quoted text': '{}, "{}", {}\n',
}


def cost(price: float, count: int) -> float:
    return price * count


def read_total(path: Path) -> float:
    with open_stream(path, as_unit(cost).parameters, ()) as source:
        columns = source.read(0, source.count).columns
        return float((np.asarray(columns["price"]) * columns["count"]).sum())


def arrow_total(table: pa.Table) -> float:
    columns = dict(zip(map(str.strip, table.column_names), table.columns, strict=True))
    return float((columns["price"].to_numpy() * columns["count"].to_numpy()).sum())


def median_times_s(wanted: float, *readers: Callable[[], float]) -> list[float]:
    """The readers take turns, and each one's first run only warms up."""
    times_s: list[list[float]] = [[] for _ in readers]
    for _ in range(REPEATS + 1):
        for reader, taken_s in zip(readers, times_s, strict=True):
            began_s = time.perf_counter()
            total = reader()
            taken_s.append(time.perf_counter() - began_s)
            np.testing.assert_allclose(total, wanted, rtol=1e-9)
    return [statistics.median(taken_s[1:]) for taken_s in times_s]


def time_csv(folder: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    prices, counts = random.random(rows) * 100, random.integers(1000, size=rows)
    path, one_thread = folder / "table.csv", arrow_csv.ReadOptions(use_threads=False)
    print_heading(
        f"CSV of {rows:,} rows", "gpuqueue, s", "pyarrow, s", "Ratio", "pyarrow on one thread, s", "Ratio"
    )
    for name, line in CSV_LINES.items():
        with path.open("w", encoding="utf-8") as file:
            file.write(line.format("price", "name", "count"))
            file.writelines(
                map(line.format, prices.tolist(), map("item{}".format, range(rows)), counts.tolist())
            )
        ours_s, arrow_s, single_s = median_times_s(
            float(prices @ counts),
            lambda: read_total(path),
            lambda: arrow_total(arrow_csv.read_csv(path)),
            lambda: arrow_total(arrow_csv.read_csv(path, one_thread)),
        )
        print_row(name, ours_s, arrow_s, ours_s / arrow_s, single_s, ours_s / single_s)


def time_parts(folder: Path, parts: int) -> None:
    for count in range(parts):
        (folder / f"count={count}").mkdir(parents=True)
        pq.write_table(pa.table({"price": [0.5, 1.5]}), folder / f"count={count}" / "part.parquet")
    ours_s, arrow_s = median_times_s(
        parts * (parts - 1), lambda: read_total(folder), lambda: arrow_total(pq.read_table(folder))
    )
    print_row(f"{parts:,}", ours_s, 1e3 * ours_s / parts, arrow_s, ours_s / arrow_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--parts", type=int, nargs="*", default=[400, 4000])
    arguments = parser.parse_args()
    print(f"gpuqueue {gpuqueue.__version__}, pyarrow {pa.__version__} on {pa.cpu_count()} threads, no GPU")
    with tempfile.TemporaryDirectory() as folder:
        time_csv(Path(folder), arguments.rows)
        print_heading("NAME=VALUE parts", "gpuqueue, s", "For each part, ms", "pyarrow, s", "Ratio")
        for parts in arguments.parts:
            time_parts(Path(folder, str(parts)), parts)


if __name__ == "__main__":
    main()
