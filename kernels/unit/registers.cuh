// An item's small working arrays, and tables of constants.
#pragma once

#include "unit/args.cuh"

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

// A working array in memory, for a unit's Locals.
template <class T, int kSize> struct alignas(16) Elements {
#ifdef GPUQUEUE_SHARED_LOCALS_LANES  // see queues/running.cuh; each lane has a bank to itself, at any index
  T values[kSize][GPUQUEUE_SHARED_LOCALS_LANES];
  GPUQUEUE_FN T& element(int at) { return values[at][threadIdx.x]; }
  Elements& operator=(const Elements&) = delete;
  GPUQUEUE_FN void operator=(decltype(nullptr)) {  // `= {}` zeroes only this lane's
    for (int at = 0; at < kSize; ++at) element(at) = T();
  }
#else
  T values[kSize];
  GPUQUEUE_FN T& element(int at) { return values[at]; }
#endif

  GPUQUEUE_FN T get(int at) { return element(at); }
  GPUQUEUE_FN void set(int at, T value, bool wanted = true) {
    if (wanted) element(at) = value;
  }
};

template <class T, int kSize> GPUQUEUE_FN void fill(Registers<T, kSize>& array, int first, int length, T value) {
  GPUQUEUE_UNROLL
  for (int at = 0; at < kSize; ++at) array.set(at, value, at >= first && at < first + length);
}

template <class T, int kSize> GPUQUEUE_FN void fill(Elements<T, kSize>& array, int first, int length, T value) {
  for (int at = 0; at < length; ++at) array.set(first + at, value);
}

template <class T> GPUQUEUE_FN void fill(T* slot, i64 first, i64 length, T value) {
  for (i64 at = first; at < first + length; ++at) slot[at * kInterleavedSlots] = value;
}

// Lets the GPU read neighbouring elements with one load. The array must start at a multiple of 16 bytes.
template <class T> GPUQUEUE_FN const T* aligned(const T* data) {
#ifdef __CUDACC__
  return static_cast<const T*>(__builtin_assume_aligned(data, 16));
#else
  return data;
#endif
}

// data[group * kWidth + at] of an aligned array that nothing changes. `at` should be known at compile time.
// A GPU reads the element's whole group, which its compiler then does once for all of its elements.
template <int kWidth, class T, class At> GPUQUEUE_FN T wide_load(const T* data, At group, At at) {
#ifdef __CUDACC_RTC_INT128__  // as one integer, since NVVM takes a load of any vector type apart
  const int place = at & (kWidth - 1);
  const T* first = data + i64(group + (at - place) / kWidth) * kWidth;
  if constexpr (kWidth * sizeof(T) == 8) {
    return bit_cast<T>(u32(*reinterpret_cast<const u64*>(first) >> 32 * place));
  } else {
    const unsigned __int128 bits = *reinterpret_cast<const unsigned __int128*>(first) >> 8 * sizeof(T) * place;
    if constexpr (sizeof(T) == 8) return bit_cast<T>(u64(bits));
    else return bit_cast<T>(u32(bits));
  }
#else
  return data[group * kWidth + at];
#endif
}

}  // namespace gpuqueue

// Declares a table of constants, which the compiler reads itself where it knows the index.
#ifdef __CUDACC__
#define GPUQUEUE_TABLE static __device__ const
// A table's numbers must be constant expressions, and NVRTC has no built-in for these two.
#define GPUQUEUE_INF (1.0 / 0.0)
#define GPUQUEUE_NAN (-(0.0 / 0.0))
#else
#define GPUQUEUE_TABLE static const
#define GPUQUEUE_INF __builtin_inf()
#define GPUQUEUE_NAN __builtin_nan("")
#endif
