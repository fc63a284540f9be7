"""What the monitor costs: a job's speed with and without it, and the scheduler's memory over many jobs.

python -m benchmarks.monitor_cost [speed | memory]
"""

from __future__ import annotations

import gc
import io
import pickle
import statistics
import threading
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import click
import numpy as np
import psutil
from bokeh.client import ClientSession, pull_session
from distributed import Scheduler

import gpuqueue
from benchmarks.table import print_heading, print_row
from gpuqueue.monitor.plugin import PLUGIN_NAME

JOB_S = 2.5
PAIRS = 6
JOBS = 1000
JOBS_AT_ONCE = 10
WATCH_S = 1.0


@gpuqueue.unit
def collatz_total(total: gpuqueue.Tally[int]) -> None:
    value, steps = gpuqueue.index() % 1_000_000 + 1, 0
    while value != 1:
        value = value // 2 if value % 2 == 0 else 3 * value + 1
        steps += 1
    total[0] += steps


def submit(service: gpuqueue.Service, items: int):
    return service.submit(collatz_total, items, constants={"total": np.zeros(1, np.int64)})


def start_service() -> gpuqueue.Service:
    return gpuqueue.Service(workers=1, dashboard_address="127.0.0.1:0")


async def remove_monitor(dask_scheduler: Scheduler) -> None:
    await dask_scheduler.plugins[PLUGIN_NAME].close()
    dask_scheduler.remove_plugin(PLUGIN_NAME)


@contextmanager
def watching(service: gpuqueue.Service, page: ClientSession) -> Iterator[None]:
    """Takes the page's updates, and scrapes ten times as often as the shipped configuration does."""
    metrics_url = service.dashboard_link.removesuffix("gpuqueue") + "metrics"
    done = threading.Event()

    def watch() -> None:
        while not done.wait(WATCH_S):
            page.force_roundtrip()
            urllib.request.urlopen(metrics_url).read()

    with ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(watch)
        try:
            yield
        finally:
            done.set()
        watcher.result()


def timed_job(service: gpuqueue.Service, items: int, page: ClientSession | None) -> tuple[float, float, int]:
    """The job's seconds, the scheduler's CPU seconds, and the answer."""
    with watching(service, page) if page else nullcontext():
        cpu_before_s = service.client.run_on_scheduler(time.process_time)
        began_s = time.perf_counter()
        future = submit(service, items)
        if page:
            gpuqueue.progress(future, file=io.StringIO())
        answer = int(future.result()["total"][0])
        wall_s = time.perf_counter() - began_s
        return wall_s, service.client.run_on_scheduler(time.process_time) - cpu_before_s, answer


def measure_speed() -> None:
    with start_service() as bare, start_service() as monitored:
        bare.client.run_on_scheduler(remove_monitor)
        items = 100_000
        for service in (bare, monitored):
            submit(service, items).result()  # compiles
        while (stats := submit(bare, items).result().stats).wall_s < JOB_S / 4:
            items *= 4
        items = round(items * JOB_S / stats.wall_s)
        submit(monitored, items).result()  # its tuner learns what the other's has
        runs: dict[bool, list[tuple[float, float, int]]] = {False: [], True: []}
        with pull_session(url=monitored.dashboard_link) as page:
            for pair in range(PAIRS):
                for watched in (False, True) if pair % 2 else (True, False):
                    run = timed_job(monitored, items, page) if watched else timed_job(bare, items, None)
                    runs[watched].append(run)
    if len({answer for side in runs.values() for *_, answer in side}) != 1:
        raise SystemExit("the answers differ")

    print(f"{items:,} items on {stats.device_name}, {psutil.cpu_count()} CPUs, {PAIRS} runs each")
    print_heading("Monitor", "Median, s", "Fastest, s", "Slowest, s", "Scheduler's CPU, s")
    medians_s = {}
    for watched, name in ((False, "removed"), (True, "page open, progress and scrapes")):
        walls_s, cpus_s, _ = zip(*runs[watched], strict=True)
        medians_s[watched] = statistics.median(walls_s)
        figures = (medians_s[watched], min(walls_s), max(walls_s), statistics.median(cpus_s))
        print_row(name, *(f"{figure:.3f}" for figure in figures))
    print(f"\nMonitoring costs {1 - medians_s[False] / medians_s[True]:.1%} of the speed.")


def scheduler_bytes(dask_scheduler: Scheduler) -> tuple[int, int]:
    gc.collect()
    return psutil.Process().memory_info().rss, len(pickle.dumps(dask_scheduler.plugins[PLUGIN_NAME].model))


def measure_memory() -> None:
    with start_service() as service:
        expected = submit(service, 1000).result()["total"][0]
        print_heading("Jobs", "Scheduler's resident memory, MiB", "The monitor's model, pickled, KiB")
        for jobs in range(JOBS_AT_ONCE, JOBS + 1, JOBS_AT_ONCE):
            results = service.client.gather([submit(service, 1000) for _ in range(JOBS_AT_ONCE)])
            if any(result["total"][0] != expected for result in results):
                raise SystemExit("the answers differ")
            if jobs % (JOBS // 5) == 0:
                resident_bytes, model_bytes = service.client.run_on_scheduler(scheduler_bytes)
                print_row(jobs, resident_bytes / 2**20, model_bytes / 2**10)


@click.command(help=__doc__)
@click.argument("what", type=click.Choice(["speed", "memory"]), default="speed")
def main(what: str) -> None:
    {"speed": measure_speed, "memory": measure_memory}[what]()


if __name__ == "__main__":
    main()
