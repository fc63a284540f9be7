"""Runs every kind of queue on a little work, for compute-sanitizer to watch."""

import cupy
import numpy as np

from gpuqueue import WorkQueue
from tests.engine.units import edit_distance, three_loops, tree, visit

cupy.cuda.set_allocator(None)  # a pool's spare bytes would hide a small overrun

for kind in ("inplace", "warps", "threads", "multipass"):
    count = 20_011  # several warps a block, so that the tail is compacted
    constants = {"visits": np.zeros(count, int), "total": [0.0], "parity": [0, 0]}
    result = WorkQueue(device="gpu", kind=kind).consume(visit, count, constants=constants)
    assert (result["visits"] == 1).all() and result["parity"].sum() == count

    lengths = [at * 37 % 100 for at in range(6_001)]
    pairs = {"query": ["AA"] * len(lengths), "target": ["C" * length for length in lengths]}
    result = WorkQueue(device="gpu", kind=kind, capacity=5_003).consume(edit_distance, pairs)
    assert result["edit_distance"].tolist() == [max(length, 2) for length in lengths]

    starts = np.arange(count) % 99  # under `threads` these are regrouped by loop
    result = WorkQueue(device="gpu", kind=kind).consume(three_loops, {"n": starts})
    assert (result["three_loops"] == np.array([three_loops(n) for n in range(99)])[starts]).all()

constants = {"depth": 2, "width": 520, "leaves": np.zeros(520**2, int)}
assert (WorkQueue(device="gpu").consume(tree, {"node": [0]}, constants=constants)["leaves"] == 1).all()
print("all answers are right")
