// A lane's place in its warp, and reductions across a warp.
#pragma once

#include "platform.cuh"

#if GPUQUEUE_WARPS
namespace gpuqueue {

GPUQUEUE_FN u32 lane_id() {
#ifdef __CUDACC__
  u32 lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
#else
  return threadIdx.x % kWarpLanes;
#endif
}

// The mask of the lanes whose id is lower than the caller's.
GPUQUEUE_FN u32 lanes_below() {
#ifdef __CUDACC__
  u32 mask;
  asm("mov.u32 %0, %%lanemask_lt;" : "=r"(mask));
  return mask;
#else
  return (1u << lane_id()) - 1;
#endif
}

// All 32 lanes must call the reductions, and all get the result. Sums wrap.

GPUQUEUE_FN u32 warp_max(u32 value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(kAllLanes, value);
#else
  GPUQUEUE_UNROLL
  for (int gap = kWarpLanes / 2; gap; gap /= 2) value = larger(value, __shfl_xor_sync(kAllLanes, value, gap));
  return value;
#endif
}

GPUQUEUE_FN u32 warp_sum(u32 value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_add_sync(kAllLanes, value);
#else
  GPUQUEUE_UNROLL
  for (int gap = kWarpLanes / 2; gap; gap /= 2) value += __shfl_xor_sync(kAllLanes, value, gap);
  return value;
#endif
}

GPUQUEUE_FN u64 warp_max(u64 value) {
  const u32 high = warp_max(u32(value >> 32));
  return u64(high) << 32 | warp_max(u32(value >> 32) == high ? u32(value) : 0u);
}

template <class T> GPUQUEUE_FN T warp_sum(T value) {
  GPUQUEUE_UNROLL
  for (int gap = kWarpLanes / 2; gap; gap /= 2) value += __shfl_xor_sync(kAllLanes, value, gap);
  return value;
}

}  // namespace gpuqueue
#endif
