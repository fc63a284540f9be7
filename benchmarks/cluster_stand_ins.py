"""Stand-ins for GPUs. Each gets its answers from the real CPU engine, then sleeps for what they "cost"."""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from distributed import WorkerPlugin

import gpuqueue
from gpuqueue.cluster.protocol.keys import PLUGIN_NAME
from gpuqueue.core.stop import StopSignal
from gpuqueue.engine.devices import open_engine


def count_item(visits: gpuqueue.Tally[int]) -> None:
    visits[0] += 1
    visits[1] += gpuqueue.index()


def submit_counting(service: gpuqueue.Service, count: int) -> Any:
    return service.submit(count_item, count, constants={"visits": np.zeros(2, np.int64)})


def check_counted(result: gpuqueue.Result, count: int) -> None:
    if list(result["visits"]) != [count, count * (count - 1) // 2]:
        raise SystemExit(f"the items did not each run once: {result['visits']}")


@dataclass(frozen=True)
class Cost:
    """A stream takes `work_s` on one device. Its last item costs `rise` times its first."""

    count: int
    work_s: float
    rise: float = 1.0

    def of(self, start: int, stop: int) -> float:
        low, high = start / self.count, stop / self.count
        return self.work_s * (high - low) * (1 + (self.rise - 1) * (low + high) / 2) / ((1 + self.rise) / 2)


class StandIn:
    """Runs one chunk at a time, as a GPU that is full does."""

    device = "cpu"
    name = "stand-in"

    def __init__(self, cost: Cost, slowness: float, log: Path | None) -> None:
        self._cost = cost
        self._slowness = slowness
        self._log = log
        self._busy = threading.Lock()

    def run(self, work: Any, batch: Any, options: Any, stop: StopSignal) -> Any:
        outcome = open_engine("cpu").run(work, batch, options, stop)
        stopped = threading.Event()
        with self._busy, stop.calling(stopped.set):
            cost_s = self._cost.of(batch.start, batch.stop)
            if self._log is not None and not stopped.is_set():
                with self._log.open("a") as log:
                    print(cost_s, file=log)
            stopped.wait(cost_s * self._slowness)
        stop.raise_if_set()
        return outcome


class StandIns(WorkerPlugin):
    """`log` gets the cost of every chunk that is begun, a line each."""

    name = "stand-ins"

    def __init__(self, cost: Cost, slowness: dict[str, float] | None = None, log: Path | None = None) -> None:
        self._cost = cost
        self._slowness = slowness or {}
        self._log = log

    def setup(self, worker: Any) -> None:
        stand_in = StandIn(self._cost, self._slowness.get(worker.address, 1.0), self._log)
        worker.plugins[PLUGIN_NAME].runtime.engines["cpu"] = stand_in


def warm_up(service: gpuqueue.Service) -> None:
    """Until every worker has loaded the unit."""
    service.client.register_plugin(StandIns(Cost(10_000, 2.0)))
    while len(submit_counting(service, 10_000).result().stats.workers) < len(service.client.nthreads()):
        pass


def chunk_cost_s(service: gpuqueue.Service, chunks: int = 1000) -> float:
    """The time for each chunk when the chunks take none: what the driver and the scheduler can sustain."""
    warm_up(service)
    service.client.register_plugin(StandIns(Cost(chunks, 0.0)))
    service.client.run(_make_chunks_single)
    started_s = time.perf_counter()
    check_counted(submit_counting(service, chunks).result(), chunks)
    return (time.perf_counter() - started_s) / chunks


def _make_chunks_single() -> None:
    from gpuqueue.cluster.policy.ranges import Span
    from gpuqueue.cluster.policy.sizing import Sizer

    Sizer.cut = lambda _, worker, free, free_items: Span(free.start, free.start + 1)
