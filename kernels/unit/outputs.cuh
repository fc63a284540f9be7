// The fields of `Args` that a unit gives its answers through.
#pragma once

#include "unit/item.cuh"
#include "unit/row_buffer.cuh"

namespace gpuqueue {

// A number in each row.
template <class T> struct Output {
  T* data;
  GPUQUEUE_FN T& operator[](i64 row) const { return data[row]; }
};

// An array of `size` elements in each row, in C order. An item's row is zero when the item starts, and no
// other item touches it, so the item may use it as a working array.
template <class T> struct ArrayOutput {
  T* data;
  i64 size;
  GPUQUEUE_FN T* operator[](i64 row) const { return data + row * size; }
};

template <class T> GPUQUEUE_FN void fill_row(T* row, i64 first, i64 length, T value) {
  for (i64 at = first; at < first + length; ++at) row[at] = value;
}

// Hands out the rows of the outputs to a unit that yields:
//
//   const i64 row = args.yields.add_row(item);
//   args.t[row] = t;
//
// Adding a row never fails. One that lies past `full_size` goes into a margin, and makes the item suspend at
// its next step; queues/parking.cuh says what follows. So yielding adds no resume point to a unit's loops.
struct YieldArena {
  static constexpr int kSizeStride = 16;  // keeps the host threads' sizes on cache lines of their own

  i64* items;  // the item that gave each row
  u64* sizes;  // the rows added to each segment. A GPU has one segment, and the host one for each thread
  u64 full_size;
  u64 segment_rows;  // `full_size` and the margin
  i64 first_item;

  // An item's rows get ascending places, so a stable sort by item puts all rows in order.
  GPUQUEUE_FN i64 add_row(Item& item) const {
#if GPUQUEUE_WARPS
    const u64 first = 0;
    u64 position = atomic::add(sizes, u64(1));  // ptxas makes it one atomic for the warp
#else
    const u64 first = item.slot * segment_rows;
    u64 position = sizes[item.slot * kSizeStride]++;
#endif
    if (GPUQUEUE_UNLIKELY(position >= full_size)) {
      item.blocked = true;
      item.suspend_steps = 0;
      position = smaller(position, segment_rows - 1);  // the host sees an overrun in `sizes`, and raises
    }
    items[first + position] = first_item + item.row;
    return i64(first + position);
  }
};

}  // namespace gpuqueue
