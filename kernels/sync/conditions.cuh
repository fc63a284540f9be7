// Counters by which blocks tell each other that something is ready.
#pragma once

#include "sync/memory.cuh"
#include "sync/spin_limit.cuh"

namespace gpuqueue {

// Any one thread may call any method. `set` and `signal` release the caller's earlier writes, and `value`,
// `test` and the waits acquire them. To speak for a block, put __syncthreads() before a signal and after a
// wait. Wait only for a block that has started or is sure to: one that is not resident cannot signal.
struct ConditionSet {
  u64* counters;  // `size` counters, then one word that is not zero once `wait` has timed out
  u64 size;
  u64 timeout_ns;  // the bound of `wait`; 0 for none

  GPUQUEUE_FN void set(u64 index, u64 value) const { store_release(counters + index, value); }
  GPUQUEUE_FN void signal(u64 index, u64 amount = 1) const { add_release(counters + index, amount); }
  GPUQUEUE_FN u64 value(u64 index) const { return load_acquire(counters + index); }
  GPUQUEUE_FN bool test(u64 index, u64 at_least = 1) const { return value(index) >= at_least; }
  GPUQUEUE_FN bool timed_out() const { return load_relaxed(counters + size) != 0; }

  // False after a timeout, which is recorded for the host and ends every other unmet `wait` too.
  GPUQUEUE_FN bool wait(u64 index, u64 at_least = 1) const {
    SpinLimit limit{timeout_ns};
    while (!test(index, at_least)) {
      if (GPUQUEUE_UNLIKELY(limit.reached())) store_relaxed(counters + size, 1ull);
      if (GPUQUEUE_UNLIKELY(limit.polls % SpinLimit::kPollsPerReading == 0 && timed_out())) return false;
    }
    return true;
  }

  // A wait with a bound of its own, 0 for none. Its timeout is the caller's affair, and is not recorded.
  GPUQUEUE_FN bool wait_for(u64 index, u64 at_least, u64 bound_ns) const {
    SpinLimit limit{bound_ns};
    while (!test(index, at_least))
      if (GPUQUEUE_UNLIKELY(limit.reached())) return false;
    return true;
  }
};

}  // namespace gpuqueue
