"""Runs a translated unit in the GPU's kernels, on the lane emulator. The CPU engine does the rest."""

from types import SimpleNamespace
from unittest import mock

import numpy as np

import gpuqueue
from gpuqueue.core.options import QueueOptions, RunOptions
from gpuqueue.engine.cpu import engine
from gpuqueue.engine.gpu.source import kernel_source
from gpuqueue.engine.native.arguments import address
from gpuqueue.engine.native.launch import WARP_LANES, SizesWords
from gpuqueue.engine.tuning.cost_model import UnitCosts
from gpuqueue.streams.open import open_stream
from gpuqueue.units.prepare import prepare
from gpuqueue.units.unit import as_unit
from tests.kernels.emulator import cupy as emulator

BLOCKS, THREADS, CAPACITY = 2, 96, 160
SPARE_BYTES_PER_THREAD = 4096


def _library(program, kind, guarded, shares_locals):
    stocks = kind == "threads" and UnitCosts.of(program).may_stock
    source = kernel_source(program, kind, guarded, shares_locals, stocks)
    module = emulator.RawModule(code=source, options=(f"-I{gpuqueue.include_dir()}",))

    def call(name, packed, launch, *more):
        parts = (packed[:-8], launch)  # the last word only pads an empty struct
        module.get_function(name)(
            (BLOCKS,), (THREADS,), (*(np.frombuffer(part, np.uint8) for part in parts), *more)
        )

    def measure(packed, launch, lengths):
        found = emulator.zeros(len(lengths), np.int64)
        call("gpuqueue_measure", packed, launch._obj, found)
        lengths[:] = found.tolist()

    def run(packed, launch):
        launch, spare = launch._obj, np.empty(BLOCKS * THREADS * SPARE_BYTES_PER_THREAD, np.uint8)
        launch.spare, launch.stop_flag = 0 if shares_locals else address(spare), 0
        launch.burst, launch.round_bursts, launch.claim, launch.max_idle_lanes = (
            48 if kind == "warps" else 3,  # an outermost loop's stretch grows with it
            2,
            WARP_LANES,
            0 if stocks else 8,
        )
        launch.inner_slack = 8 if kind == "threads" else 32  # so both lengths of stretch are run
        call("gpuqueue_run", packed, launch)
        return True

    return SimpleNamespace(gpuqueue_measure=measure, gpuqueue_run=run)


def consume_on_emulator(unit, stream, kind="threads", constants=None, shares_locals=False, **options):
    """For a unit that neither spawns nor yields."""
    unit = as_unit(unit)
    source = open_stream(stream, unit.parameters, frozenset(constants or ()))
    work = prepare(unit, source.column_names, constants, RunOptions(**options))
    host, library = engine.CpuEngine(), _library(work.program, kind, "max_steps" in options, shares_locals)
    host._library = lambda *_: library
    with (
        mock.patch.object(engine, "CPU_COUNT", CAPACITY),
        mock.patch.object(engine, "SizesWords", SimpleNamespace(in_dll=lambda *_: SizesWords())),
        mock.patch.object(engine, "Pools", _interleaved(engine.Pools)),
    ):
        return work.result(host.run(work, source.read(0, source.count), QueueOptions()))


def _interleaved(pools):
    return lambda *arguments, group: pools(*arguments, group=WARP_LANES)
