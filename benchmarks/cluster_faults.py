"""One of four stand-in GPUs is killed halfway through a job: the work begun, against the job's own."""

from __future__ import annotations

import os
import signal
import tempfile
import time
from pathlib import Path

import gpuqueue
from benchmarks.cluster_stand_ins import Cost, StandIns, check_counted, submit_counting, warm_up
from benchmarks.table import print_heading, print_row

WORKERS = 4
COST = Cost(10**6, work_s=10.0 * WORKERS)


def begun_s(log: Path) -> float:
    return sum(map(float, log.read_text().split()))


def run(service: gpuqueue.Service, victim: str, log: Path) -> tuple[float, float]:
    client = service.client
    client.wait_for_workers(WORKERS)
    warm_up(service)
    log.write_text("")
    client.register_plugin(StandIns(COST, log=log))
    process_ids = client.run(os.getpid)
    started_s = time.perf_counter()
    future = submit_counting(service, COST.count)
    while begun_s(log) < COST.work_s / 2:
        time.sleep(0.02)
    for worker, tasks in client.processing().items():
        if victim == ("The driver's" if future.key in tasks else "Another"):
            os.kill(process_ids[worker], signal.SIGKILL)
            break
    check_counted(future.result(), COST.count)
    return begun_s(log) / COST.work_s, time.perf_counter() - started_s


def main() -> None:
    print(f"{WORKERS} stand-in GPUs, which sleep; a Nanny restarts the killed one. The goal is at most 1.2")
    print_heading("Worker killed", "Work begun, against the job's", "Time, s")
    with gpuqueue.Service(workers=WORKERS, device="cpu") as service, tempfile.TemporaryDirectory() as folder:
        for victim in ("None", "Another", "The driver's"):
            print_row(victim, *run(service, victim, Path(folder, "begun")))


if __name__ == "__main__":
    main()
