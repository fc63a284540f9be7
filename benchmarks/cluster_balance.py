"""8 stand-in GPUs, one 4 times slower, on a stream whose cost rises 100-fold, and static Dask chunks."""

from __future__ import annotations

import argparse
import asyncio
import itertools
import logging
import time

from distributed import Client, LocalCluster, get_worker

import gpuqueue
from benchmarks.cluster_stand_ins import Cost, StandIns, check_counted, submit_counting, warm_up
from benchmarks.table import print_heading, print_row

WORKERS = 8
SLOWNESS = 4.0
COUNT = 10**6
STATIC_CHUNKS = (128, 1024)


def adaptive_s(cost: Cost) -> float:
    with gpuqueue.Service(workers=WORKERS, device="cpu") as service:
        warm_up(service)
        service.client.register_plugin(StandIns(cost, {min(service.client.nthreads()): SLOWNESS}))
        started_s = time.perf_counter()
        check_counted(submit_counting(service, COUNT).result(), COUNT)
        return time.perf_counter() - started_s


def static_chunk(span: tuple[int, int], cost: Cost) -> int:
    time.sleep(cost.of(*span) * (SLOWNESS if get_worker().name == 0 else 1.0))
    return span[1] - span[0]


async def static_s(cost: Cost, chunks: int) -> float:
    """Plain Dask, with one thread for each GPU and its own queuing and work stealing."""
    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    async with (
        LocalCluster(
            n_workers=WORKERS, threads_per_worker=1, processes=False, asynchronous=True, protocol="tcp",
            silence_logs=logging.ERROR, **local,
        ) as cluster,
        Client(cluster, asynchronous=True, set_as_default=False) as client,
    ):  # fmt: skip
        spans = list(itertools.pairwise(COUNT * n // chunks for n in range(chunks + 1)))
        started_s = time.perf_counter()
        if sum(await client.gather(client.map(static_chunk, spans, cost=cost))) != COUNT:
            raise SystemExit("the static chunks lost items")
        return time.perf_counter() - started_s


async def all_static_s(cost: Cost) -> list[float]:
    # Their tasks only sleep, so the clusters can run side by side.
    return await asyncio.gather(*(static_s(cost, chunks) for chunks in STATIC_CHUNKS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20.0, help="the ideal time")
    ideal_s = parser.parse_args().seconds
    cost = Cost(COUNT, ideal_s * (WORKERS - 1 + 1 / SLOWNESS), rise=100)
    print(f"{WORKERS} stand-in GPUs, which sleep; the ideal is {ideal_s:g} s, and the goal 1.06 times that")
    print_heading("Chunks", "Time, s", "Against the ideal")
    own_s = adaptive_s(cost)
    print_row("gpuqueue", own_s, own_s / ideal_s)
    for chunks, time_s in zip(STATIC_CHUNKS, asyncio.run(all_static_s(cost)), strict=True):
        print_row(f"{chunks:,} equal Dask tasks", time_s, time_s / ideal_s)


if __name__ == "__main__":
    main()
