// Folds a tally's replicas into one.
#pragma once

#include "sync/warp.cuh"
#include "unit/extreme_keys.cuh"

namespace gpuqueue {

struct TallyFold {
  const void* cells;
  void* sums;
  i64 size, replica_stride, replicas, is_float;
  TallyKind kind;

  // A warp folds each cell, since a small tally has few cells and many replicas.
  GPUQUEUE_FN void run() const {
    const i64 cell = (i64(blockIdx.x) * blockDim.x + threadIdx.x) / kWarpLanes;
    if (cell >= size) return;
    if (kind != TallyKind::kSum) keep_largest_key(cell);
    else is_float ? add_up<f64>(cell) : add_up<u64>(cell);
  }

 private:
  GPUQUEUE_FN void keep_largest_key(i64 cell) const {
    u64 key = 0;
    for (i64 replica = lane_id(); replica < replicas; replica += kWarpLanes) {
      key = larger(key, static_cast<const u64*>(cells)[replica * replica_stride + cell]);
    }
    key = warp_max(key);
    if (lane_id() == 0) static_cast<u64*>(sums)[cell] = key;
  }

  template <class T> GPUQUEUE_FN void add_up(i64 cell) const {
    T sum = 0;
    for (i64 replica = lane_id(); replica < replicas; replica += kWarpLanes) {
      sum += static_cast<const T*>(cells)[replica * replica_stride + cell];
    }
    sum = warp_sum(sum);
    if (lane_id() == 0) static_cast<T*>(sums)[cell] = sum;
  }
};

}  // namespace gpuqueue
