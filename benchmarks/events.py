"""Gillespie runs that yield their events into a Parquet folder: on one worker, and on three with one killed.

Both must give the same rows, and memory must not grow with the events.
"""

import argparse
import math
import os
import shutil
import signal
import tempfile
import time
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow.parquet as pq

import gpuqueue
from benchmarks.table import print_heading, print_row

BIRTH_RATE, DEATH_RATE, START, END = 50.0, 1.0, 50, 10.0
EVENTS_PER_RUN = 2 * BIRTH_RATE * END
MIB = 2**20


class Event(NamedTuple):
    t: np.float32
    molecules: np.int16


def events() -> Iterator[Event]:
    """Molecules are made at a constant rate, and each decays by itself."""
    t, molecules = 0.0, START
    while True:
        rate = BIRTH_RATE + DEATH_RATE * molecules
        t -= math.log(1.0 - gpuqueue.random()) / rate
        if t > END:
            return
        molecules += 1 if gpuqueue.random() * rate < BIRTH_RATE else -1
        yield Event(np.float32(t), np.int16(molecules))


def gpu_pool_bytes() -> int:
    """On a worker. CuPy's pool keeps all that it was ever asked for, so this is its peak."""
    import cupy

    return int(cupy.get_default_memory_pool().total_bytes())


def largest_process_bytes() -> int:
    largest = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):  # the one that was killed
            largest = max(largest, process.memory_info().rss)
    return largest


def checksums(folder: Path) -> list[int]:
    """Of each column's bytes in order, and so the same however the rows are cut into parts."""

    def checksum(name: str) -> int:
        crc = 0
        for part in sorted(folder.iterdir()):
            for batch in pq.ParquetFile(part).iter_batches(2**22, columns=[name]):
                crc = zlib.crc32(batch[name].to_numpy().data, crc)
        return crc

    with ThreadPoolExecutor() as threads:
        return list(threads.map(checksum, ("index", *Event._fields)))


def run(service: gpuqueue.Service, runs: int, folder: Path, kills: bool) -> list[int]:
    workers = service.client.run(os.getpid)
    began_s, peak_bytes, killed = time.perf_counter(), 0, 0
    future = service.submit(events, runs, output=folder / "events")
    while not future.done():
        peak_bytes = max(peak_bytes, largest_process_bytes())
        if kills and not killed and len(list(folder.glob(".events.*/**/*.parquet"))) > 2 * len(workers):
            os.kill(max(workers.values()), signal.SIGKILL)
            killed = 1
        time.sleep(0.02)
    stats, wall_s = future.result().stats, time.perf_counter() - began_s
    if killed != kills or abs(stats.yielded / (runs * EVENTS_PER_RUN) - 1) > 0.02:
        raise SystemExit(f"{runs:,} runs gave {stats.yielded:,} events, with {killed} workers killed")
    pools = service.client.run(gpu_pool_bytes, on_error="ignore").values() if stats.device == "gpu" else [0]
    memory = f"{peak_bytes / MIB:,.0f}", f"{max(pools) / MIB:,.0f}"
    print_row(len(workers), killed, f"{stats.yielded:,}", wall_s, *memory, stats.device_name)
    found = checksums(folder / "events")
    shutil.rmtree(folder / "events")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="gpu", choices=["gpu", "cpu"])
    parser.add_argument("--events", type=float, default=1e9)
    arguments = parser.parse_args()
    runs = int(arguments.events / EVENTS_PER_RUN)
    print_heading("Workers", "Killed", "Events", "Time, s", "Largest process, MiB", "GPU, MiB", "Device")
    with tempfile.TemporaryDirectory() as folder:
        with gpuqueue.Service(workers=1, device=arguments.device) as service:
            run(service, runs // 10, Path(folder), kills=False)
            alone = run(service, runs, Path(folder), kills=False)
        with gpuqueue.Service(workers=3, device=arguments.device) as service:
            if run(service, runs, Path(folder), kills=True) != alone:
                raise SystemExit("the rows differ")
    print("\nThe rows are the same.")


if __name__ == "__main__":
    main()
