// Where spawned items wait for the next ping-pong pass.
#pragma once

#include "atomic.cuh"
#if GPUQUEUE_WARPS
#include "sync/ping_pong.cuh"
#endif

namespace gpuqueue {

template <class Child> struct Spawned {
  Child child;
  i64 row;
  i64 steps;
};

struct Nursery {
  void* arena;
  u64 capacity;
  u64* size;  // passes `capacity` when a push fails, which is how the end of the pass learns of it

  // The barrier at the end of the pass makes the record visible to the lane that takes it.
  template <class Record> GPUQUEUE_FN bool push(const Record& record) const {
#if GPUQUEUE_WARPS
    const u64 position = reserve_one<true>(size);
#else
    const u64 position = atomic::add(size, u64(1));
#endif
    if (position >= capacity) return false;
    static_cast<Record*>(arena)[position] = record;
    return true;
  }
};

}  // namespace gpuqueue
