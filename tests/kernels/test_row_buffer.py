"""A row that is written through a buffer ends as one that is written directly, in any order."""

import ctypes

import numpy as np
import pytest

import gpuqueue
from gpuqueue.core.batch import Batch
from gpuqueue.core.options import RunOptions
from gpuqueue.engine.gpu.source import kernel_source
from gpuqueue.engine.native.arguments import Arguments, address, column_words
from gpuqueue.engine.native.launch import WARP_LANES, Counters, new_launch
from gpuqueue.units.prepare import prepare

LANES, LENGTH, TURNS = 70, 37, 120
TYPES = {"f64": np.float64, "f32": np.float32, "i16": np.int16, "u8": np.uint8}
OPTIONS = ("-std=c++17", f"-I{gpuqueue.include_dir()}")

# At each turn a lane stores, at one place, what it finds at another plus the turn.
SOURCE = f"""
#include "unit/row_buffer.cuh"
using namespace gpuqueue;
template <class T> GPUQUEUE_FN void follow(T* rows, const int* places) {{
  if (threadIdx.x >= {LANES}) return;
  T* row = rows + threadIdx.x * {LENGTH};
  places += threadIdx.x * {TURNS} * 2;
  RowBuffer<T> buffer = {{}};
  for (int turn = 0; turn < {TURNS}; ++turn) {{
    buffer.store(row + places[2 * turn], T(int(buffer.load(row + places[2 * turn + 1])) % 100 + turn));
  }}
  buffer.flush();
}}
""" + "".join(
    f'extern "C" __global__ void follow_{name}({name}* rows, const int* places) {{ follow(rows, places); }}\n'
    for name in TYPES
)


def test_any_order_of_loads_and_stores_gives_the_plain_answer(cupy):
    rng = np.random.default_rng(0)
    jumps = rng.random((LANES, TURNS)) < rng.choice([0, 0.1, 0.7], (LANES, 1))
    stored = np.where(jumps, rng.integers(-9, 9, jumps.shape), 1).cumsum(1)
    places = np.stack([stored, stored - rng.integers(-1, 11, jumps.shape)], 2) % LENGTH
    expected = np.zeros((LANES, LENGTH), int)
    for row, turns in zip(expected, places, strict=True):
        for turn, (target, source) in enumerate(turns):
            row[target] = row[source] % 100 + turn
    module = cupy.RawModule(code=SOURCE, options=OPTIONS)
    for name, dtype in TYPES.items():
        rows = cupy.zeros((LANES, LENGTH), dtype)
        module.get_function(f"follow_{name}")((1,), (96,), (rows, cupy.asarray(places, np.int32)))
        np.testing.assert_array_equal(rows.get(), expected, err_msg=name)


def recurrence(length: int, n: int):
    """One array is made in its row, and the other is copied there."""
    terms, counts = np.full((n, 3), 0.5), np.zeros(n + 1)
    for i in range(1, length):
        for j in range(3):
            terms[i, j] = terms[i - 1, j] + terms[i // 2, 0] + j
        counts[i * i % n] += 1
    return terms, counts[1:]


@pytest.mark.parametrize("kind", ["inplace", "multipass"])
def test_a_buffer_moves_with_its_item(emulator, kind):
    lengths, n = np.random.default_rng(0).choice([0, 2, 9, 21], 300), 21
    work = prepare(recurrence, frozenset({"length"}), {"n": n}, RunOptions())
    assert work.program.source.count("RowBuffer<") >= 2
    outputs = [column.allocate(len(lengths)) for column in work.outputs]
    fields = column_words(work.program, Batch(0, len(lengths), {"length": lengths}), np.asarray)
    arguments = Arguments(work, {**fields, "n": [(n, 0)]}, outputs)
    counters, spare, pool = Counters(), np.empty(2**20, np.uint8), np.empty((192, n + 1))
    launch = new_launch(work.options, 0, len(lengths))
    launch.counters, launch.spare, launch.capacity = ctypes.addressof(counters), address(spare), 150
    launch.burst, launch.round_bursts, launch.claim, launch.max_idle_lanes = 3, 2, WARP_LANES, 8
    packed = arguments.pack(pools=[(address(pool), n + 1)])[:-8]  # the last word only pads an empty struct
    run = emulator.RawModule(code=kernel_source(work.program, kind), options=OPTIONS).get_function(
        "gpuqueue_run"
    )
    run((2,), (96,), [np.frombuffer(data, np.uint8) for data in (packed, launch)])
    for found, expected in zip(
        outputs, zip(*(recurrence(length, n) for length in lengths), strict=True), strict=True
    ):
        np.testing.assert_array_equal(found, expected)
