// Joins an item's stores into its own row of an array output.
//
// The rows of a warp's lanes lie far apart, so each store is a request of its own to the L2 cache, and a GPU
// serves those far more slowly than it copies bytes. A unit mostly fills its row in order, so the buffer keeps
// the last few values in registers and writes each 32-byte sector once, whole. Any other order is as right, and
// as slow, as plain stores. All loads and stores of the row must go through the buffer, which starts as {}.
#pragma once

#include "platform.cuh"

namespace gpuqueue {

#if GPUQUEUE_WARPS

template <class T> class RowBuffer {
 public:
  GPUQUEUE_FN void store(T* place, T value) {
    if (GPUQUEUE_UNLIKELY(place != next_)) flush();
    GPUQUEUE_UNROLL
    for (int at = 1; at < kSize; ++at) last_[at - 1] = last_[at];
    last_[kSize - 1] = value;
    next_ = place + 1;
    held_ = smaller(held_ + 1, kSize);
    if (past_boundary() != 0) return;
    if (held_ == kSize) write_whole();
    else write_last(held_);
  }

  GPUQUEUE_FN T load(const T* place) const {
    const u64 age = (reinterpret_cast<u64>(next_) - reinterpret_cast<u64>(place + 1)) / sizeof(T);
    if (age >= u64(held_)) return *place;
    T found = last_[kSize - 1];
    GPUQUEUE_UNROLL
    for (int older = 1; older < kSize; ++older) {
      const T value = last_[kSize - 1 - older];
      found = int(age) == older ? value : found;
    }
    return found;
  }

  // Call it last. A failed item need not, since the host clears its row.
  GPUQUEUE_FN void flush() {
    write_last(smaller(held_, past_boundary()));
    held_ = 0;
  }

 private:
  static constexpr int kSize = sizeof(T) == 8 ? 4 : 8;
  static constexpr int kHalf = kSize / 2;

  struct alignas(kHalf * sizeof(T)) Half {
    T values[kHalf];
  };

  // The `held_` values before `next_` are the last of `last_`. Those before a boundary are in memory too.
  T last_[kSize];
  T* next_;
  int held_;

  GPUQUEUE_FN int past_boundary() const { return u32(reinterpret_cast<u64>(next_)) / sizeof(T) % kSize; }

  GPUQUEUE_FN void write_last(int count) const {
    GPUQUEUE_UNROLL
    for (int age = 0; age < kSize - 1; ++age) {
      if (age < count) next_[-1 - age] = last_[kSize - 1 - age];
    }
  }

  // A store takes at most half a sector. Two lanes that get here together each write half of both sectors,
  // which makes one request for each.
  GPUQUEUE_FN void write_whole() const {
    const u32 here = __activemask();
    const u32 paired = here & ((here & 0x55555555u) << 1 | (here & 0xaaaaaaaau) >> 1);
    const bool is_odd = threadIdx.x & 1;
    Half first, second;
    GPUQUEUE_UNROLL
    for (int at = 0; at < kHalf; ++at) first.values[at] = last_[at], second.values[at] = last_[kHalf + at];
    Half *first_place = reinterpret_cast<Half*>(next_) - 2, *second_place = first_place + 1;
    if (sizeof(T) < 4 || !(paired >> threadIdx.x % kWarpLanes & 1)) {
      *first_place = first, *second_place = second;
    } else if constexpr (sizeof(T) >= 4) {
      // The even lane trades its second half for the odd lane's first.
      GPUQUEUE_UNROLL
      for (int at = 0; at < kHalf; ++at) {
        const T low = first.values[at], high = second.values[at];
        const T taken = __shfl_xor_sync(paired, is_odd ? low : high, 1);
        first.values[at] = is_odd ? taken : low, second.values[at] = is_odd ? high : taken;
      }
      const u64 given = reinterpret_cast<u64>(is_odd ? first_place : second_place);
      Half* taken_place = reinterpret_cast<Half*>(__shfl_xor_sync(paired, given, 1));
      // The barriers order these stores against the owner's earlier and later accesses to its row.
      __syncwarp(paired);
      *(is_odd ? taken_place : first_place) = first;
      *(is_odd ? second_place : taken_place) = second;
      __syncwarp(paired);
    }
  }
};

#else

// A CPU's cache joins stores by itself.
template <class T> struct RowBuffer {
  GPUQUEUE_FN void store(T* place, T value) { *place = value; }
  GPUQUEUE_FN T load(const T* place) const { return *place; }
  GPUQUEUE_FN void flush() {}
};

#endif

template <class T> GPUQUEUE_FN void fill(RowBuffer<T>& buffer, T* row, i64 first, i64 length, T value) {
  for (i64 at = first; at < first + length; ++at) buffer.store(row + at, value);
}

}  // namespace gpuqueue
