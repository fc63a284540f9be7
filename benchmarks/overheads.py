"""What gpuqueue costs beside its kernels, and one real table. `benchmarks.queues` prints these."""

from __future__ import annotations

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import cupy
import numpy as np
import pyarrow.csv

import gpuqueue
from benchmarks import workloads, yardsticks
from benchmarks.event_clock import best_plain_ms, time_unit
from examples.orbits import distance

Check = tuple[str, str, str, float | str]  # what, gpuqueue's figure, the baseline's, and their ratio


def median_s(run: Callable[[], object], runs: int = 5) -> float:
    times = []
    for _ in range(runs):
        began_s = time.perf_counter()
        run()
        times.append(time.perf_counter() - began_s)
    return statistics.median(times)


def require(right: object, what: str) -> None:
    if not right:
        raise SystemExit(f"wrong answers in {what}")


@gpuqueue.unit
def doubled(x: np.float32) -> np.float32:
    return 2 * x


@gpuqueue.unit
def relay(left: int, arrivals: gpuqueue.Tally[int]) -> None:
    if left > 0:
        gpuqueue.spawn(left=left - 1)
    else:
        arrivals[0] += 1


@gpuqueue.unit(fastmath=True)
def count_steps(i: np.uint32, steps: gpuqueue.Tally[int]) -> None:
    steps[0] += workloads.van_der_pol(i)


def new_process() -> Check:
    script = (
        "import gpuqueue, benchmarks.workloads as workloads\n"
        "gpuqueue.WorkQueue(device='gpu').consume(workloads.photon, {'i': [1]}, max_steps=10**6)"
    )
    own_s = median_s(lambda: subprocess.run([sys.executable, "-c", script], check=True), runs=1)
    cupy_s = median_s(
        lambda: subprocess.run([sys.executable, "-c", "import cupy; cupy.empty(1)"], check=True), runs=1
    )
    return (
        "The same from a new process",
        f"{own_s:.2f} s",
        f"{cupy_s:.2f} s to start CuPy",
        own_s / cupy_s,
    )


def new_unit(queue: gpuqueue.WorkQueue) -> Check:
    def run() -> None:
        result = queue.consume(workloads.dopri5, {"i": [1]}, max_steps=10**6)
        require(result["dopri5"][0] == result.stats.steps > 0, "the new unit")

    def compile_by_hand() -> None:
        source = f"{yardsticks.SOURCE}// {time.time_ns()}"  # new to CuPy's cache
        cupy.RawModule(code=source, options=("-std=c++17",), name_expressions=["plain<Dopri5>"]).compile()

    own_s, hand_s = median_s(run, runs=1), median_s(compile_by_hand, runs=1)
    return (
        "A new unit's first result",
        f"{own_s:.2f} s",
        f"{hand_s:.2f} s to compile the plain kernel",
        own_s / hand_s,
    )


def small_consume(queue: gpuqueue.WorkQueue) -> Check:
    x = cupy.arange(1000, dtype=np.float32)
    require((queue.consume(doubled, {"x": x})["doubled"] == 2 * x).all(), "the small array")
    own_s = median_s(lambda: queue.consume(doubled, {"x": x}), runs=201)
    cupy_s = median_s(lambda: (2 * x, cupy.cuda.get_current_stream().synchronize()), runs=201)
    return (
        "A later `consume` of 1,000 items on the GPU",
        f"{own_s * 1e3:.2f} ms",
        f"{cupy_s * 1e3:.3f} ms for `2 * x`",
        own_s / cupy_s,
    )


def tuner_cost(queue: gpuqueue.WorkQueue) -> Check:
    def run() -> tuple[float, int]:
        result = queue.consume(count_steps, {"i": range(2**29)}, constants={"steps": [0]})
        return result.stats.wall_s - result.stats.compile_s, int(result["steps"][0])

    count_steps.program(frozenset(["i"]))  # translating is part of compiling
    (first_s, first_steps), _, (tuned_s, tuned_steps) = run(), run(), run()
    require(first_steps == tuned_steps, "the tuned job")
    return (
        "A first job, tuning included",
        f"{first_s:.3f} s",
        f"{tuned_s:.3f} s once tuned",
        first_s / tuned_s,
    )


def empty_pass(queue: gpuqueue.WorkQueue) -> Check:
    passes, items = 5000, 1024

    def run() -> None:
        result = queue.consume(relay, items, constants={"left": passes - 1, "arrivals": [0]})
        require((result["arrivals"][0], result.stats.passes) == (items, passes), "the relay")

    one_pass = cupy.RawModule(code=yardsticks.SOURCE, options=("-std=c++17",)).get_function("one_pass")

    def run_from_host() -> None:
        source, target, size = (cupy.zeros(length, np.uint32) for length in (items, items, 1))
        count = items
        for _ in range(passes):
            size.fill(0)
            one_pass((8,), (128,), (source, np.uint32(count), target, size))
            count, source, target = int(size[0]), target, source
        require((source == passes).all(), "the host's loop")

    own_us, host_us = (median_s(loop, runs=3) / passes * 1e6 for loop in (run, run_from_host))
    return (
        "A ping-pong pass of 1,024 items",
        f"{own_us:.2f} µs",
        f"{host_us:.1f} µs from the host",
        own_us / host_us,
    )


def host_copies(queue: gpuqueue.WorkQueue) -> Iterator[Check]:
    x = np.random.default_rng(0).random(2**28, np.float32)
    require((queue.consume(doubled, {"x": x})["doubled"] == 2 * x).all(), "the host's array")
    own_s = median_s(lambda: queue.consume(doubled, {"x": x}))
    on_gpu = cupy.empty(x.shape, x.dtype)
    pinned = np.frombuffer(
        cupy.cuda.PinnedMemoryPointer(cupy.cuda.PinnedMemory(x.nbytes), 0), x.dtype, x.size
    )
    copies: dict[str, Callable[[], object]] = {
        "copy the same arrays": lambda: (on_gpu.set(x), on_gpu.get()),
        "copy pinned arrays": lambda: (on_gpu.set(pinned), on_gpu.get(out=pinned)),
    }
    for name, copy in copies.items():
        copy_s = median_s(copy)
        yield (
            "1 GiB from the host and back",
            f"{own_s * 1e3:.0f} ms",
            f"{copy_s * 1e3:.0f} ms to {name}",
            own_s / copy_s,
        )


def orbits(path: Path) -> Iterator[Check]:
    what = "The JPL table, shuffled and repeated 400 times"
    if not path.exists():
        yield what, "not run: give --orbits", "", ""
        return
    table = pyarrow.csv.read_csv(path)
    order = np.random.default_rng(0).permutation(400 * len(table)) % len(table)
    columns = {name: cupy.asarray(table[name].to_numpy()[order]) for name in ("q", "e", "days")}
    expected = cupy.empty(len(order))
    for mode, options in (("default", ()), ("fastmath", ("--use_fast_math",))):
        module = cupy.RawModule(code=yardsticks.SOURCE, options=("-std=c++17", *options))
        plain_ms = best_plain_ms(module.get_function("plain_orbits"), len(order), expected, *columns.values())
        times = time_unit(gpuqueue.unit(fastmath=mode == "fastmath")(distance), columns, {})
        require(cupy.allclose(times.result["distance"], expected, rtol=1e-6), what)
        own_ms = times.tuned_ms
        yield f"{what}, {mode}", f"{own_ms:.1f} ms", f"{plain_ms:.1f} ms, plain CUDA", own_ms / plain_ms


def checks(orbits_path: Path) -> Iterator[Check]:
    queue = gpuqueue.WorkQueue(device="gpu")
    yield new_unit(queue)
    yield new_process()
    yield small_consume(queue)
    yield tuner_cost(queue)
    yield empty_pass(queue)
    yield from host_copies(queue)
    yield from orbits(orbits_path)
