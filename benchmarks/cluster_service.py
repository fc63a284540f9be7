"""A job through Service against WorkQueue.consume on the same device, and the time from cancel() to idle."""

from __future__ import annotations

import argparse
import statistics
import time
from typing import Any

import numpy as np
from numpy import uint32 as u32

import gpuqueue
from benchmarks.table import print_heading, print_row
from benchmarks.workloads import photon
from gpuqueue.cluster.protocol.keys import PLUGIN_NAME

CANCELS = 5
TUNING_RUNS = 5


def photon_lengths(lengths: gpuqueue.Tally[int]) -> None:
    lengths[min(int(photon(u32(gpuqueue.index() & 0xFFFFFFFF))), 63)] += 1


def endless(start: int) -> int:
    while start >= 0:
        start = (start * 3 + 1) % 1_000_003
    return start


def timed(run: Any, count: int) -> tuple[float, gpuqueue.Result]:
    started_s = time.perf_counter()
    result = run(photon_lengths, count, constants={"lengths": np.zeros(64, np.int64)})
    return time.perf_counter() - started_s, result


def compare_speed(service: gpuqueue.Service, seconds: float) -> None:
    def through_service(*arguments: Any, **options: Any) -> gpuqueue.Result:
        return service.submit(*arguments, **options).result()

    queue, count = gpuqueue.WorkQueue(), 2**12
    # By the kernels' time, since the wall time of a job that compiles would make the long job far too short.
    while timed(queue.consume, count)[1].stats.kernel_s < 0.3:
        count *= 2
    time_s = min(timed(queue.consume, count)[1].stats.kernel_s for _ in range(TUNING_RUNS))
    for _ in range(2):
        timed(through_service, count)
    count = int(count * seconds / time_s)
    alone_s, expected = timed(queue.consume, count)
    service_s, result = timed(through_service, count)
    if not np.array_equal(result["lengths"], expected["lengths"]):
        raise SystemExit("Service and WorkQueue gave different tallies")
    print(f"{result.stats.device_name}; {count:,} photons. The goal is 0.95 of WorkQueue's speed")
    print_heading("Through", "Time, s", "Speed against WorkQueue")
    print_row("WorkQueue.consume", alone_s, 1.0)
    print_row("Service.submit", service_s, alone_s / service_s)


class Watched:
    """Notes when calls of an engine end. One returns only once its kernels have."""

    def __init__(self, engine: Any) -> None:
        self.engine = engine
        self.calls: list[object] = []
        self.idle_at = 0.0

    def run(self, *arguments: Any) -> Any:
        self.calls.append(None)
        try:
            return self.engine.run(*arguments)
        finally:
            self.idle_at = time.time()
            self.calls.pop()


def watch_engines(dask_worker: Any) -> None:
    engines = dask_worker.plugins[PLUGIN_NAME].runtime.engines
    engines.update({device: Watched(engine) for device, engine in engines.items()})


def idle_since(dask_worker: Any) -> float | None:
    [watched] = dask_worker.plugins[PLUGIN_NAME].runtime.engines.values()
    return None if watched.calls else watched.idle_at


def time_cancels(service: gpuqueue.Service) -> None:
    client = service.client
    service.submit(endless, {"start": range(-9, 0)}).result()
    client.run(watch_engines)
    times_ms = []
    for _ in range(CANCELS):
        future = service.submit(endless, {"start": range(10**7)})
        time.sleep(1.5)
        if None not in client.run(idle_since).values():
            raise SystemExit("the endless job was not running")
        cancelled_at = time.time()
        future.cancel()
        while None in (ends := client.run(idle_since).values()):
            time.sleep(0.05)
        times_ms.append((max(ends) - cancelled_at) * 1e3)
    print(f"\nFrom cancel() of an endless loop to an idle device, {CANCELS} times. The goal is 1,000 ms")
    print_heading("Median, ms", "Longest, ms")
    print_row(statistics.median(times_ms), max(times_ms))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10.0, help="the length of the job")
    seconds = parser.parse_args().seconds
    with gpuqueue.Service(workers=1) as service:
        compare_speed(service, seconds)
        time_cancels(service)


if __name__ == "__main__":
    main()
