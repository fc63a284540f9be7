// A small working array that stays in registers.
#pragma once

#include "platform.cuh"

namespace gpuqueue {

// One indexed access would move the whole unit to a GPU's local memory. These compare the index with
// each place instead, which costs nothing once a loop is unrolled and the index is a constant.
template <class T, int kSize> struct Registers {
  static_assert(kSize > 0 && kSize <= 64, "Registers holds 1 to 64 elements; use a Pool for more");
  T values[kSize];

  GPUQUEUE_FN T get(int at) const {
    if constexpr (!GPUQUEUE_WARPS) return values[at];
    T found = values[0];
    GPUQUEUE_UNROLL
    for (int place = 1; place < kSize; ++place) {
      const T value = values[place];
      found = at == place ? value : found;
    }
    return found;
  }

  GPUQUEUE_FN void set(int at, T value, bool wanted = true) {
    if constexpr (GPUQUEUE_WARPS) {
      GPUQUEUE_UNROLL
      for (int place = 0; place < kSize; ++place) {
        const T old = values[place];
        values[place] = wanted && at == place ? value : old;
      }
    } else if (wanted) {
      values[at] = value;
    }
  }
};

}  // namespace gpuqueue

// Declares a table of constants, which the compiler reads itself where it knows the index.
#ifdef __CUDACC__
#define GPUQUEUE_TABLE static __device__ const
#else
#define GPUQUEUE_TABLE static const
#endif
