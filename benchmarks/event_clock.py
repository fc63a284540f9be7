"""The one clock for every contender on a GPU: a pair of CUDA events around each launch."""

from __future__ import annotations

import statistics
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from unittest import mock

import cupy
import cupyx
import numpy as np

import gpuqueue
from gpuqueue.engine.gpu.kernel import Kernel
from gpuqueue.units.unit import Unit

_FILLER_BYTES = 2**29
_PLAIN_BLOCKS = (64, 128, 256)
_TUNING_JOBS = 17
_TIMED_JOBS = 3
# Holds the stream until the host has queued both events and the launch, so that a slow host is not timed.
# The wait is bounded, since a kernel's first launch may itself wait for the GPU to be idle.
_WAIT_FOR_HOST = cupy.RawKernel(
    """extern "C" __global__ void wait_for_host(const volatile unsigned* is_launched) {
      const long long began = clock64();
      while (!*is_launched && clock64() - began < 50000000) {}
    }""",
    "wait_for_host",
)


def launch_ms(launch: Callable[[], object]) -> float:
    """The time of what `launch` puts on the current stream, with nothing of its data in the GPU's cache."""
    began, ended = cupy.cuda.Event(), cupy.cuda.Event()
    filler = cupy.empty(_FILLER_BYTES, np.uint8)
    filler.fill(0)
    is_launched = cupyx.zeros_pinned(1, np.uint32)
    _WAIT_FOR_HOST((1,), (1,), (np.uint64(is_launched.ctypes.data),))
    began.record()
    launch()
    ended.record()
    is_launched[0] = 1
    ended.synchronize()
    return float(cupy.cuda.get_elapsed_time(began, ended))


def kernel_ms(launch: Callable[[], object], runs: int = 5) -> float:
    return statistics.median(launch_ms(launch) for _ in range(runs))


def best_block_ms(launch: Callable[[int, int], object], items: int, runs: int = 3) -> float:
    """The time of a thread to an item at the best block size. `launch` takes the blocks and their threads."""

    def block_ms(threads: int) -> float:
        return kernel_ms(lambda: launch(-(-items // threads), threads), runs)

    return min(map(block_ms, _PLAIN_BLOCKS))


def best_plain_ms(kernel: cupy.RawKernel, items: int, *arguments: object) -> float:
    """The same for a kernel that takes the count of items first."""
    arguments = (np.uint32(items), *arguments)
    return best_block_ms(lambda blocks, threads: kernel((blocks,), (threads,), arguments), items)


def job_ms(consume: Callable[[], gpuqueue.Result]) -> tuple[float, gpuqueue.Result]:
    """The summed times of a job's launches, which are made to run one at a time."""
    times_ms, turn, launch = [], threading.Lock(), Kernel.launch

    def timed_launch(*arguments: Any) -> None:
        with turn:
            times_ms.append(launch_ms(lambda: launch(*arguments)))

    with mock.patch.object(Kernel, "launch", timed_launch):
        result = consume()
    return sum(times_ms), result


@dataclass(frozen=True)
class UnitTimes:
    """How long a unit takes under one kind of queue."""

    first_ms: float  # the kernels of a first job
    tuned_ms: float  # the kernels, once the tuner has had its trials
    call_ms: float  # a whole tuned call, by the host's clock
    result: gpuqueue.Result


def time_unit(
    unit: Unit, columns: Mapping[str, Any], constants: Mapping[str, Any], kind: str = "auto"
) -> UnitTimes:
    """A job of a few milliseconds is one trial for the tuner, so the job is repeated."""
    queue = gpuqueue.WorkQueue(device="gpu", kind=kind)

    def consume() -> gpuqueue.Result:
        return queue.consume(unit, columns, constants=constants)

    first_ms = job_ms(consume)[0]
    for _ in range(_TUNING_JOBS - 1):
        job_ms(consume)
    tuned_ms = statistics.median(job_ms(consume)[0] for _ in range(_TIMED_JOBS))
    began_s = time.perf_counter()
    result = consume()
    return UnitTimes(first_ms, tuned_ms, (time.perf_counter() - began_s) * 1e3, result)
