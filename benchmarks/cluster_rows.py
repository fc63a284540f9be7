"""Floats from NumPy through a cheap unit and back: on one machine, and over loopback TCP."""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import dask
import numpy as np
import psutil
from distributed import Client

import gpuqueue
from benchmarks.table import print_heading, print_row

MIB = 2**20


def double(x: np.float32) -> np.float32:
    return x + x


def resident_bytes() -> int:
    return psutil.Process().memory_info().rss


def peak_bytes() -> int:
    with open("/proc/self/status") as status:
        peaks = [int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM")]
    return max([resident_bytes(), *peaks])


def share_rows(is_shared: bool) -> None:
    dask.config.set({"gpuqueue.share-rows": is_shared})


def times_ms(run: Callable[[], Any], expected: Any, repeats: int) -> list[float]:
    """A mapped result is read as it is used, so each run also reads a byte of every page."""
    times = []
    for _ in range(repeats + 1):
        started_s = time.perf_counter()
        values = run()
        values.view(np.uint8)[::4096].max()
        times.append((time.perf_counter() - started_s) * 1e3)
        if not np.array_equal(values, expected):
            raise SystemExit("the rows came back wrong")
        del values
        time.sleep(0.2)  # for the last run's memory to be freed
    return times[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--power", type=int, default=26, help="2 to this many floats")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-tcp", action="store_true", help="only the ways on one machine")
    options = parser.parse_args()
    x = np.random.default_rng(0).random(2**options.power, np.float32)
    doubled, queue = x + x, gpuqueue.WorkQueue()

    with (
        gpuqueue.Service(workers=options.workers, dashboard_address="127.0.0.1:0") as local,
        Client(local.client.scheduler.address, set_as_default=False) as client,
    ):
        service = gpuqueue.Service(client)
        device = service.submit(double, {"x": x[:1000]}).result().stats.device_name
        print(f"{device}; {options.workers} workers; {x.nbytes // MIB} MiB each way")
        copy_ms = times_ms(x.copy, x, options.repeats)
        consume_ms = times_ms(lambda: queue.consume(double, {"x": x})["double"], doubled, options.repeats)

        def report(name: str, times: list[float], *more: object) -> None:
            median = statistics.median(times)
            ratios = median / statistics.median(copy_ms), median / statistics.median(consume_ms)
            spread = f"{min(times):.0f} to {max(times):.0f}"
            print_row(name, round(median), spread, round(2 * x.nbytes / MIB / median * 1e3), *ratios, *more)

        def through_cluster(name: str, run: Callable[[], Any], expected: Any) -> None:
            before = client.run_on_scheduler(resident_bytes)
            times = times_ms(run, expected, options.repeats)
            report(name, times, round((client.run_on_scheduler(peak_bytes) - before) / MIB))

        submit_ms: list[float] = []
        result_ms: list[float] = []

        def submit() -> Any:
            started_s = time.perf_counter()
            future = service.submit(double, {"x": x})
            submit_ms.append((time.perf_counter() - started_s) * 1e3)
            values = future.result()["double"]
            result_ms.append((time.perf_counter() - started_s) * 1e3 - submit_ms[-1])
            return values

        def scatter_and_gather(direct: bool) -> Any:
            return client.gather(client.scatter(x, direct=direct, hash=False), direct=direct)

        print_heading(
            "Way", "Median, ms", "Range", "MiB/s", "Times x.copy()", "Times consume", "Scheduler grew, MiB"
        )
        report("x.copy()", copy_ms, "")
        report("consume", consume_ms, "")
        through_cluster("Service, one machine", submit, doubled)
        for name, times in (("submit()", submit_ms), ("result()", result_ms)):
            print_row(f"Of that, in {name}", round(statistics.median(times[1:])), *[""] * 5)
        if options.no_tcp:
            return
        client.run(share_rows, False)
        client.run_on_scheduler(share_rows, False)
        through_cluster("Service, TCP", submit, doubled)
        through_cluster("scatter and gather, direct", lambda: scatter_and_gather(True), x)
        through_cluster("scatter and gather", lambda: scatter_and_gather(False), x)


if __name__ == "__main__":
    main()
