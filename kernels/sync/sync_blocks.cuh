// A reusable barrier across all blocks of a grid. Every block must be resident: launch cooperatively.
#pragma once

#include "sync/memory.cuh"
#include "sync/spin_limit.cuh"

namespace gpuqueue {

// Only the first word is used. The rest keeps other data off the cache line that every block polls.
constexpr int kSyncBlocksWords = 16;

#if GPUQUEUE_WARPS

GPUQUEUE_FN bool is_first_in_block() { return (threadIdx.x | threadIdx.y | threadIdx.z) == 0; }
GPUQUEUE_FN bool is_first_block() { return (blockIdx.x | blockIdx.y | blockIdx.z) == 0; }

struct SyncBlocks {
  u64* state;      // kSyncBlocksWords words, zero before the first use; later grids may differ in size
  u64 timeout_ns;  // 0 for no bound

  // All threads of all blocks must call this, and the threads of a block get one answer. On true, every
  // block has arrived and its earlier writes are visible. On false, some block's wait has timed out: that
  // frees the others, and every later wait fails at once until the state is zeroed.
  GPUQUEUE_FN bool wait() const {
    __syncthreads();
    return !__syncthreads_or(is_first_in_block() && !arrive_and_spin());
  }

  GPUQUEUE_FN bool timed_out() const { return load_relaxed(state) & kTimedOut; }

 private:
  // One word holds it all, so that one load a poll sees both a release and a timeout.
  static constexpr u64 kTimedOut = 1, kArrival = 2, kPhase = 1ull << 63;

  GPUQUEUE_FN bool arrive_and_spin() const {
    // The shares add up to kPhase, so the last arrival flips that bit and leaves the count at zero.
    const u64 others = u64(gridDim.x) * gridDim.y * gridDim.z - 1;
    const u64 share = is_first_block() ? kPhase - others * kArrival : kArrival;
    // Releases this block's writes to the other blocks' acquires, here or in the loop.
    const u64 before = add_acquire_release(state, share);
    SpinLimit limit{timeout_ns};
    for (u64 now = before + share; !(now & kTimedOut); now = load_acquire(state)) {
      if ((now ^ before) & kPhase) return true;
      if (GPUQUEUE_UNLIKELY(limit.reached())) atomicOr(state, kTimedOut);
    }
    return false;
  }
};

#endif

}  // namespace gpuqueue
