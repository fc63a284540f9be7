"""Wraps a program in the kernels that the GPU engine launches."""

from __future__ import annotations

from gpuqueue.core.types import Role
from gpuqueue.engine.native.launch import sizes_definition
from gpuqueue.engine.tuning.cost_model import UnitCosts
from gpuqueue.engine.tuning.schedule import SPAWNING_KIND, shared_locals_lanes
from gpuqueue.units.program import Program

_ARGUMENTS = "const __grid_constant__ Args args, const __grid_constant__ gpuqueue::Launch launch"


def kernel_source(
    program: Program, kind: str, guarded: bool = False, shares_locals: bool = False, stocks: bool = False
) -> str:
    """The whole CUDA C++ text of `program` under the queue `kind`, but for the shipped headers.

    `auto` stands for the form of `threads` that the tuner starts with.
    A unit that spawns has only the one queue. Only a `guarded` kernel pays for `max_steps` and null inputs.
    """
    kind = (
        SPAWNING_KIND
        if program.spawns
        else UnitCosts.of(program).refilling_kinds[0]
        if kind == "auto"
        else kind
    )
    known = [] if guarded else ["max_steps = gpuqueue::kNoStepLimit", "nulls = nullptr"]
    known += [] if program.having(Role.TALLY) else ["lane_cells = 0"]
    lanes = shared_locals_lanes(program.locals_bytes) if shares_locals else 0
    bounds = f"__launch_bounds__({lanes}) " if lanes else ""
    lines = [
        *([f"#define GPUQUEUE_SHARED_LOCALS_LANES {lanes}"] if lanes else []),
        program.source,
        '#line 1 "gpuqueue_kernels.cu"',
        f'#include "queues/{kind}.cuh"',
        f'extern "C" __global__ void {bounds}gpuqueue_run({_ARGUMENTS}) {{',
        "  gpuqueue::Launch known = launch;",
        *(f"  known.{setting};" for setting in known),
        f"  gpuqueue::run_{kind}<Unit{', true' if stocks else ''}>(args, known);",
        "}",
        f"__device__ {sizes_definition(program.spawns)}",
    ]
    if program.pools:
        lines += [
            '#include "queues/measure.cuh"',
            f'extern "C" __global__ void gpuqueue_measure({_ARGUMENTS}, long long* longest) {{',
            f"  gpuqueue::measure_rows<Unit, {len(program.pools)}>(",
            "      args, launch, gpuqueue::grid_thread(), gridDim.x * blockDim.x, longest);",
            "}",
        ]
    if program.having(Role.TALLY):
        lines += [
            '#include "unit/fold_tally.cuh"',
            'extern "C" __global__ void gpuqueue_fold(gpuqueue::TallyFold fold) { fold.run(); }',
        ]
    return "\n".join(lines) + "\n"
