"""Times the hand-written kernels of yardsticks.cu, each at its best settings."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from pathlib import Path

import cupy
import numpy as np

from benchmarks.event_clock import best_plain_ms, kernel_ms
from benchmarks.workloads import Workload

SOURCE = Path(__file__).with_suffix(".cu").read_text()
_BURSTS = (1, 2, 4, 8, 16, 32, 64, 128)
_BURST_BLOCK_THREADS = 128


@dataclass(frozen=True)
class Yardstick:
    plain_ms: float
    fast_plain_ms: float  # with every shortcut in arithmetic that fastmath takes
    burst_ms: float
    sorted_ms: float
    answers: np.ndarray


def compile_workload(workload: Workload) -> tuple[cupy.RawModule, cupy.RawModule]:
    """All its kernels, and the plain one under fast math."""
    names = [f"plain<{workload.name}>", f"sorted<{workload.name}>"]
    names += [f"burst<{workload.name},{burst}>" for burst in _BURSTS]
    module = cupy.RawModule(code=SOURCE, options=("-std=c++17",), name_expressions=names)
    fast_options = ("-std=c++17", "--use_fast_math", "-DRECIPROCALS")
    fast_module = cupy.RawModule(code=SOURCE, options=fast_options, name_expressions=names[:1])
    module.compile()
    fast_module.compile()
    return module, fast_module


def measure(workload: Workload, module: cupy.RawModule, fast_module: cupy.RawModule) -> Yardstick:
    items, name = workload.items, workload.name
    answers, out = cupy.zeros(items, np.uint32), cupy.zeros(items, np.uint32)
    plain_ms = best_plain_ms(module.get_function(f"plain<{name}>"), items, answers)
    fast_plain_ms = best_plain_ms(fast_module.get_function(f"plain<{name}>"), items, out)
    order = cupy.argsort(answers)[::-1].astype(np.uint32)
    sorted_ms = best_plain_ms(module.get_function(f"sorted<{name}>"), items, out, order)
    processors = cupy.cuda.Device().attributes["MultiProcessorCount"]

    def burst_ms(setting: tuple[int, int, int], runs: int = 1) -> float:
        burst, claim, max_idle = setting
        kernel = module.get_function(f"burst<{name},{burst}>")
        resident = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(
            kernel.kernel.ptr, _BURST_BLOCK_THREADS, 0
        )
        cursors = list(cupy.zeros((runs, 1), np.uint32))

        def launch() -> None:
            arguments = (np.uint32(items), out, cursors.pop(), np.uint32(claim), np.uint32(max_idle))
            kernel((processors * resident,), (_BURST_BLOCK_THREADS,), arguments)

        return kernel_ms(launch, runs)

    finalists = sorted(itertools.product(_BURSTS, (32, 128, 1024), (0, 4, 8, 31)), key=burst_ms)[:4]
    out.fill(0)
    best_burst_ms = min(burst_ms(setting, runs=5) for setting in finalists)
    if not (out == answers).all():
        raise SystemExit(f"{name}: the burst kernel's answers differ from the plain kernel's")
    return Yardstick(plain_ms, fast_plain_ms, best_burst_ms, sorted_ms, answers.get())
