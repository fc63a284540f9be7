// An `Atomic` parameter. Updates are relaxed: only the end of a ping-pong pass orders them among items.
#pragma once

#include "atomic.cuh"

namespace gpuqueue {

template <class T> struct Atomic {
  T* data;
  i64 size;
  i64 shape[kMaxRank];

  GPUQUEUE_FN T load(i64 at) const { return atomic::load(data + at); }
  GPUQUEUE_FN void store(i64 at, T value) const { atomic::store(data + at, value); }
  GPUQUEUE_FN T add(i64 at, T value) const { return atomic::add(data + at, value); }
  GPUQUEUE_FN T min(i64 at, T value) const { return atomic::min(data + at, value); }
  GPUQUEUE_FN T max(i64 at, T value) const { return atomic::max(data + at, value); }
  GPUQUEUE_FN T compare_and_swap(i64 at, T expected, T value) const {
    return atomic::compare_and_swap(data + at, expected, value);
  }
};

}  // namespace gpuqueue
