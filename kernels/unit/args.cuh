// The fields of a unit's `Args`. Each is a whole number of 8-byte words, in the order in which
// gpuqueue/engine/native/arguments.py packs them. No accessor checks its index: that is the unit's task.
#pragma once

#include "unit/atomic_array.cuh"
#include "unit/complex.cuh"
#include "unit/item.cuh"
#include "unit/outputs.cuh"
#include "unit/tally.cuh"

namespace gpuqueue {

// A scalar parameter that the stream gives. A Python range arrives as its two numbers, with no data.
template <class T> struct Column {
  const T* data;
  u64 first, stride;
  GPUQUEUE_FN T operator[](i64 row) const {
    if constexpr (kIsFloat<T> || kIsComplex<T>) return data[row];
    else return data ? data[row] : T(first + stride * u64(row));
  }
};

// A scalar parameter that all items share. It is indexed like a Column, so that a unit can take either.
template <class T> struct alignas(8) Constant {
  T value;
  GPUQUEUE_FN T operator[](i64) const { return value; }
};

template <class T> struct Row {
  const T* data;
  i64 size;
  GPUQUEUE_FN T operator[](i64 at) const { return data[at]; }
};

// A Ragged parameter. Given as a constant, it is one row and `row_mask` is zero.
template <class T> struct RaggedColumn {
  const T* values;
  const i64* offsets;
  i64 row_mask;
  GPUQUEUE_FN Row<T> operator[](i64 row) const {
    const i64* ends = offsets + (row & row_mask);
    return {values + ends[0], ends[1] - ends[0]};
  }
};

// Indexed flat, in C order, like Tally and Atomic.
template <class T> struct Array {
  const T* data;
  i64 size;
  i64 shape[kMaxRank];
  GPUQUEUE_FN T operator[](i64 at) const { return data[at]; }
};

// The slots of a warp are interleaved, so that its lanes' accesses to one element coalesce.
constexpr int kInterleavedSlots = GPUQUEUE_WARPS ? kWarpLanes : 1;

// A handle to an item's working array. It stays valid when the item moves to another lane.
template <class T> struct Scratch {
  T* data;
  i64 size;
  GPUQUEUE_FN T& operator[](i64 at) const { return data[at * kInterleavedSlots]; }
};

// One working array for each slot, as long as the longest that `Unit::measure` reported.
template <class T> struct Pool {
  T* data;
  i64 length;

  // `size` must be from 0 to `length`.
  GPUQUEUE_FN Scratch<T> zeros(const Item& item, i64 size) const {
    const u32 lane = item.slot % kInterleavedSlots;
    const Scratch<T> array{data + i64(item.slot - lane) * length + lane, size};
    for (i64 at = 0; at < size; ++at) array[at] = T(0);
    return array;
  }
};

}  // namespace gpuqueue
