// Sums a tally's replicas.
#pragma once

#include "sync/warp.cuh"

namespace gpuqueue {

struct TallyFold {
  const void* cells;
  void* sums;
  i64 size, replica_stride, replicas, is_float;

  // A warp sums each cell, since a small tally has few cells and many replicas.
  GPUQUEUE_FN void run() const { is_float ? fold<f64>() : fold<u64>(); }

 private:
  template <class T> GPUQUEUE_FN void fold() const {
    const i64 cell = (i64(blockIdx.x) * blockDim.x + threadIdx.x) / kWarpLanes;
    if (cell >= size) return;
    T sum = 0;
    for (i64 replica = lane_id(); replica < replicas; replica += kWarpLanes) {
      sum += static_cast<const T*>(cells)[replica * replica_stride + cell];
    }
    sum = warp_sum(sum);
    if (lane_id() == 0) static_cast<T*>(sums)[cell] = sum;
  }
};

}  // namespace gpuqueue
