// A `Tally` parameter. Items that add to one cell would queue for it, so a tally has many replicas, which
// are folded once at the end. The smallest tallies have a private copy in each lane's shared memory.
#pragma once

#include "atomic.cuh"
#include "unit/extreme_keys.cuh"
#include "unit/item.cuh"

namespace gpuqueue {

constexpr int kLaneCells = 8;  // the most cells that a lane sums privately
constexpr int kLaneCellReplicas = 64;

#ifdef __CUDACC__
extern __shared__ u64 lane_cell_words[];

template <class T> GPUQUEUE_FN T& lane_cell(u32 cell) {
  return reinterpret_cast<T*>(lane_cell_words)[cell * blockDim.x + threadIdx.x];
}
#endif

template <class T> struct Tally {
  static_assert(sizeof(T) == 8, "a tally's sums are 64 bits wide: use i64, u64 or f64");

  T* cells;
  i64 size;
  i64 shape[kMaxRank];
  i64 replica_stride;
  i64 replica_mask;
  // Not negative where each lane has its own copy, which then needs no atomic. On a GPU it is the
  // tally's first lane cell.
  i64 private_cell;

  GPUQUEUE_FN void add(const Item& item, i64 at, T value) const {
    T* replica = cells + (item.slot & u32(replica_mask)) * replica_stride;
    if (int(private_cell) < 0) {
      atomic::add(replica + at, value);
    } else {
#ifdef __CUDACC__
      lane_cell<T>(u32(private_cell) + u32(at)) += value;
#else
      replica[at] += value;
#endif
    }
  }

  // A tally takes only one of add, min and max. The last two pass over a NaN.
  GPUQUEUE_FN void min(const Item& item, i64 at, T value) const { keep(item, at, value, TallyKind::kMin); }
  GPUQUEUE_FN void max(const Item& item, i64 at, T value) const { keep(item, at, value, TallyKind::kMax); }

 private:
  // Few values are records, so most calls only read, and a warp's lanes read one replica together.
  GPUQUEUE_FN void keep(const Item& item, i64 at, T value, TallyKind kind) const {
    const u32 replica = item.slot / (GPUQUEUE_WARPS ? kWarpLanes : 1) & u32(replica_mask);
    u64* cell = reinterpret_cast<u64*>(cells) + replica * replica_stride + at;
#ifdef __CUDACC__
    const u64 best = *cell;  // a stale copy in the L1 cache is only lower, which costs one needless atomic
#else
    const u64 best = atomic::load(cell);
#endif
    const u64 key = extreme_key(value, kind);
    if (GPUQUEUE_UNLIKELY(key > best && value == value)) atomic::max(cell, key);
  }
};

}  // namespace gpuqueue
