"""SIMULATED: the real policy on 1 to 1,000 imagined GPUs, for a job that would ideally take 10 minutes.

Every eighth GPU is 4 times slower, an item's cost rises 100-fold along the stream, and each chunk's time
varies by 10%. The driver serves one chunk at a time, at a cost that is measured on a real Dask cluster
first, unless --task-ms and --round-trip-ms give it.
"""

from __future__ import annotations

import argparse
import heapq
import itertools
import random
import statistics
import time

from benchmarks.cluster_stand_ins import Cost, chunk_cost_s
from benchmarks.table import print_heading, print_row
from gpuqueue import Service
from gpuqueue.cluster.policy.chunks import Chunk, ChunkPolicy
from gpuqueue.cluster.policy.ledger import Ledger
from gpuqueue.cluster.policy.sizing import GPU_LANES, ChunkRules

IDEAL_S = 600.0
ITEMS_PER_GPU_S = 10**9
LAUNCH_S = 0.0005
IDLE_POLL_S = 0.1


def simulate(gpus: int, task_s: float, round_trip_s: float, ideal_s: float = IDEAL_S) -> tuple[float, int]:
    """The efficiency, and the number of chunks."""
    noise = random.Random(gpus)
    speeds = {f"gpu-{n}": 0.25 if n % 8 == 7 else 1.0 for n in range(gpus)}
    work_s = ideal_s * sum(speeds.values())
    count = int(work_s * ITEMS_PER_GPU_S)
    cost = Cost(count, work_s, rise=100)
    policy = ChunkPolicy(Ledger(count), ChunkRules())
    policy.keeps_spare = True
    for worker in speeds:
        policy.add_worker(worker, GPU_LANES)
    free_at = dict.fromkeys(speeds, 0.0)
    results: list[tuple[float, int, Chunk, float]] = []
    chunks = itertools.count()
    now_s = 0.0
    while True:
        while results and results[0][0] <= now_s:
            _, _, chunk, busy_s = heapq.heappop(results)
            policy.finished(chunk, busy_s)
        if policy.ledger.is_complete:
            return ideal_s / now_s, next(chunks)
        chunk = policy.next_chunk(now_s)
        if chunk is None:
            now_s = min(results[0][0], now_s + IDLE_POLL_S)
            continue
        now_s += task_s
        busy_s = cost.of(*chunk.span) / speeds[chunk.worker]
        busy_s = LAUNCH_S + busy_s * noise.uniform(0.9, 1.1)
        free_at[chunk.worker] = max(free_at[chunk.worker], now_s + round_trip_s / 2) + busy_s
        heapq.heappush(results, (free_at[chunk.worker] + round_trip_s / 2, next(chunks), chunk, busy_s))


def nothing() -> None:
    pass


def measure_dask() -> tuple[float, float]:
    """The seconds that each of many tiny chunks adds to a real job, and those of a task's round trip."""
    with Service(workers=8, device="cpu") as service:
        trips = []
        for _ in range(30):
            started = time.perf_counter()
            service.client.submit(nothing, pure=False).result()
            trips.append(time.perf_counter() - started)
        return chunk_cost_s(service), statistics.median(trips)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task-ms", type=float)
    parser.add_argument("--round-trip-ms", type=float, default=13.0)
    arguments = parser.parse_args()
    if arguments.task_ms is None:
        task_s, round_trip_s = measure_dask()
    else:
        task_s, round_trip_s = arguments.task_ms / 1e3, arguments.round_trip_ms / 1e3
    print(f"SIMULATED, with {task_s * 1e3:.1f} ms a chunk and {round_trip_s * 1e3:.1f} ms a round trip")
    print_heading("GPUs", "Chunks", "Efficiency (the goal is 90%)")
    for gpus in (1, 2, 8, 32, 128, 512, 1000):
        efficiency, chunks = simulate(gpus, task_s, round_trip_s)
        print_row(f"{gpus:,}", f"{chunks:,}", f"{efficiency:.1%}")


if __name__ == "__main__":
    main()
