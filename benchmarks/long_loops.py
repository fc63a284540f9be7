"""Sparse rows of power-law lengths, summed with `range` and with `prange`, against cuSPARSE."""

from __future__ import annotations

import cupy
import cupy.testing
import cupyx.scipy.sparse
import numpy as np

import gpuqueue
from benchmarks.event_clock import best_plain_ms, kernel_ms, time_unit
from benchmarks.precompile import empty_cache
from benchmarks.table import print_heading, print_row
from gpuqueue import Array

ROWS, LONGEST_ROW = 2**22, 200_000
_PLAIN = """
extern "C" __global__ void sums(
    unsigned rows, float* out, const long long* ends, const int* entries, const float* x) {
  const unsigned row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  float sum = 0;
  for (long long at = ends[row]; at < ends[row + 1]; ++at) sum += x[entries[at]];
  out[row] = sum;
}"""


def with_range(row: int, ends: Array[int], entries: Array[np.int32], x: Array[np.float32]) -> np.float32:
    total = np.float32(0)
    for at in range(ends[row], ends[row + 1]):
        total += x[entries[at]]
    return total


def with_prange(row: int, ends: Array[int], entries: Array[np.int32], x: Array[np.float32]) -> np.float32:
    total = np.float32(0)
    for at in gpuqueue.prange(ends[row], ends[row + 1]):
        total += x[entries[at]]
    return total


def matrix() -> dict[str, cupy.ndarray]:
    rng = np.random.default_rng(5)
    lengths = np.minimum(4 * (1 + rng.pareto(1.2, ROWS)), LONGEST_ROW).astype(np.int64)
    ends = np.concatenate([[0], np.cumsum(lengths)])
    arrays = {
        "ends": ends,
        "entries": rng.integers(0, ROWS, ends[-1], np.int32),
        "x": rng.random(ROWS, np.float32),
    }
    return {name: cupy.asarray(array) for name, array in arrays.items()}


def main() -> None:
    arrays = matrix()
    ends, entries, x = arrays.values()
    in_order = cupy.zeros(ROWS, np.float32)
    plain_ms = best_plain_ms(cupy.RawKernel(_PLAIN, "sums"), ROWS, in_order, ends, entries, x)
    ones = cupy.ones(len(entries), np.float32)
    sparse = cupyx.scipy.sparse.csr_matrix((ones, entries, ends.astype(np.int32)), (ROWS, ROWS))
    cupy.testing.assert_allclose(sparse.dot(x), in_order, rtol=1e-4)
    sparse_ms = kernel_ms(lambda: sparse.dot(x))

    print(f"{cupy.cuda.runtime.getDeviceProperties(0)['name'].decode()}; {len(entries):,} entries; kernel ms")
    print_heading("Loop", "gpuqueue", "First job", "Plain CUDA", "Speed-up", "cuSPARSE", "Speed-up", "Queue")
    for name, function, tolerance in (("`range`", with_range, 0.0), ("`prange`", with_prange, 1e-4)):
        times = time_unit(gpuqueue.unit(function), {"row": range(ROWS)}, arrays)
        cupy.testing.assert_allclose(times.result[function.__name__], in_order, rtol=tolerance)
        own_ms = times.tuned_ms
        versus = (plain_ms, plain_ms / own_ms, sparse_ms, sparse_ms / own_ms)
        print_row(name, own_ms, times.first_ms, *versus, times.result.stats.kind)


if __name__ == "__main__":
    with empty_cache():
        main()
