// Sums a tally's replicas.
#pragma once

#include "sync/warp.cuh"

namespace gpuqueue {

// A warp sums each cell, since a small tally has few cells and many replicas.
template <class T> GPUQUEUE_FN void fold_tally(const T* cells, i64 size, i64 stride, i64 replicas, T* sums) {
  const i64 cell = (i64(blockIdx.x) * blockDim.x + threadIdx.x) / kWarpLanes;
  if (cell >= size) return;
  T sum = 0;
  for (i64 replica = lane_id(); replica < replicas; replica += kWarpLanes) sum += cells[replica * stride + cell];
  for (int distance = kWarpLanes / 2; distance; distance /= 2) sum += __shfl_xor_sync(kAllLanes, sum, distance);
  if (lane_id() == 0) sums[cell] = sum;
}

}  // namespace gpuqueue
