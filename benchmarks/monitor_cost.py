"""What the monitor costs: a job's speed with and without it, and the scheduler's memory over many jobs.

python -m benchmarks.monitor_cost [speed | memory] [--seconds S]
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
from contextlib import contextmanager

import click
import dask
import numpy as np
import psutil
from bokeh.client import pull_session
from distributed import Scheduler

import gpuqueue
from benchmarks.table import print_heading, print_row
from gpuqueue.monitor.install import install_monitor
from gpuqueue.monitor.plugin import PLUGIN_NAME

TIMING_S = 15.0
RUNS_IN_A_ROW = 2
FEWEST_RUNS = 4
JOBS = 1000
JOBS_AT_ONCE = 10
SMALL_ITEMS = 2
WATCH_S = 1.0
SHORT_LOGS = {
    "distributed.admin.low-level-log-length": 10,
    "distributed.diagnostics.computations.max-history": 10,
}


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
def watching(service: gpuqueue.Service) -> Iterator[None]:
    """Takes the page's updates, and scrapes ten times as often as the shipped configuration does."""
    metrics_url = service.dashboard_link.removesuffix("gpuqueue") + "metrics"
    done = threading.Event()

    def watch() -> None:
        while not done.wait(WATCH_S):
            page.force_roundtrip()
            urllib.request.urlopen(metrics_url).read()

    with pull_session(url=service.dashboard_link) as page, ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(watch)
        try:
            yield
        finally:
            done.set()
        watcher.result()


def timed_job(service: gpuqueue.Service, items: int, watched: bool) -> tuple[float, float, int]:
    """The job's seconds, the scheduler's CPU seconds, and the answer."""
    cpu_before_s = service.client.run_on_scheduler(time.process_time)
    began_s = time.perf_counter()
    future = submit(service, items)
    if watched:
        gpuqueue.progress(future, file=io.StringIO())
    answer = int(future.result()["total"][0])
    wall_s = time.perf_counter() - began_s
    return wall_s, service.client.run_on_scheduler(time.process_time) - cpu_before_s, answer


def measure_speed(job_s: float) -> None:
    """On one cluster, so that both sides have the same worker, tuned in the same way."""
    with start_service() as service:
        items = 100_000
        # By the kernels' time, since the wall time of a job that compiles would make the jobs far too short.
        while (stats := submit(service, items).result().stats).kernel_s < job_s / 4:
            items *= 4
        for _ in range(2):  # the tuner settles meanwhile
            items = round(items * job_s / stats.kernel_s)
            stats = submit(service, items).result().stats
        runs: dict[bool, list[tuple[float, float, int]]] = {False: [], True: []}
        end_s = time.perf_counter() + TIMING_S
        while len(runs[True]) < FEWEST_RUNS or time.perf_counter() < end_s:
            with watching(service):
                runs[True] += [timed_job(service, items, True) for _ in range(RUNS_IN_A_ROW)]
            service.client.run_on_scheduler(remove_monitor)
            runs[False] += [timed_job(service, items, False) for _ in range(RUNS_IN_A_ROW)]
            install_monitor(service.client)
    if len({answer for side in runs.values() for *_, answer in side}) != 1:
        raise SystemExit("the answers differ")

    print(f"{items:,} items on {stats.device_name}, {psutil.cpu_count()} CPUs, {len(runs[True])} runs each")
    print_heading("Monitor", "Median, s", "Fastest, s", "Slowest, s", "Scheduler's CPU, s")
    for watched, name in ((False, "removed"), (True, "page open, progress and scrapes")):
        walls_s, cpus_s, _ = zip(*runs[watched], strict=True)
        figures = (statistics.median(walls_s), min(walls_s), max(walls_s), statistics.median(cpus_s))
        print_row(name, *(f"{figure:.3f}" for figure in figures))
    costs = [1 - bare[0] / watched[0] for bare, watched in zip(runs[False], runs[True], strict=True)]
    low, median, high = statistics.quantiles(costs)
    print(
        f"\nMonitoring costs {median:.1%} of the speed (quartiles {low:.1%} and {high:.1%}). The goal is 2%"
    )


def scheduler_sizes(dask_scheduler: Scheduler) -> tuple[float, float, int]:
    """Its resident MiB, the KiB of the monitor's model, and the entries in Dask's logs."""
    gc.collect()
    logs = (*dask_scheduler.get_events().values(), dask_scheduler.transition_log, dask_scheduler.computations)
    model = pickle.dumps(dask_scheduler.plugins[PLUGIN_NAME].model)
    return psutil.Process().memory_info().rss / 2**20, len(model) / 2**10, sum(map(len, logs))


def memory_by_jobs(service: gpuqueue.Service) -> dict[int, tuple[float, float, int]]:
    expected, sizes = submit(service, SMALL_ITEMS).result()["total"][0], {}
    for jobs in range(JOBS_AT_ONCE, JOBS + 1, JOBS_AT_ONCE):
        results = service.client.gather([submit(service, SMALL_ITEMS) for _ in range(JOBS_AT_ONCE)])
        if any(result["total"][0] != expected for result in results):
            raise SystemExit("the answers differ")
        if jobs % (JOBS // 5) == 0:
            sizes[jobs] = service.client.run_on_scheduler(scheduler_sizes)
    return sizes


def measure_memory() -> None:
    """Dask's own logs are bounded, but take 1,000 jobs to fill. With short ones, any other growth shows."""
    with start_service() as usual:
        with dask.config.set(SHORT_LOGS):
            short = start_service()
        with short, ThreadPoolExecutor() as pool:
            both = list(pool.map(memory_by_jobs, (usual, short)))
    for logs, sizes in zip(("as Dask sets them", "cut to 10 entries each"), both, strict=True):
        print(f"\nThe scheduler, with its logs {logs}")
        print_heading("Jobs", "Resident memory, MiB", "The monitor's model, KiB", "Entries in Dask's logs")
        for jobs, figures in sizes.items():
            print_row(jobs, *figures)


@click.command(help=__doc__)
@click.argument("what", type=click.Choice(["speed", "memory"]), default="speed")
@click.option("--seconds", default=1.0, help="The length of each job whose speed is measured.")
def main(what: str, seconds: float) -> None:
    if what == "speed":
        measure_speed(seconds)
    else:
        measure_memory()


if __name__ == "__main__":
    main()
