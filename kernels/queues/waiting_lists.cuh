// Lists of slots that the warps of one block share, with no barrier and no lock. regroup.cuh has a list for the
// items that wait in each loop, and one for the free slots.
#pragma once

#include "atomic.cuh"
#include "sync/warp.cuh"

namespace gpuqueue {

constexpr u32 kMostBlockSlots = 1024;

// It lives in shared memory. A slot is counted from the block's first, and is in at most one list.
template <int kLists> class WaitingLists {
 public:
  // Every thread of the block must call it, first. The last list starts with all `slots`.
  GPUQUEUE_FN void open(u32 slots) {
    GPUQUEUE_ROLLED
    for (u32 at = threadIdx.x; at < kMostBlockSlots; at += blockDim.x) {
      for (int list = 0; list < kLists; ++list) rings_[list][at] = list == kLists - 1 && at < slots ? at + 1 : kEmpty;
    }
    if (threadIdx.x < kLists) {
      heads_[threadIdx.x] = 0;
      tails_[threadIdx.x] = threadIdx.x == kLists - 1 ? slots : 0;
    }
    __syncthreads();
  }

  // A recent size. The head is read first, so that it cannot have passed the tail.
  GPUQUEUE_FN u32 size(int list) const {
    const u32 head = atomic::load(heads_ + list);
    return atomic::load(tails_ + list) - head;
  }

  // All 32 lanes must call `push` and `pop`. They wait as a warp, or the compiler would take it to be split.

  // Whoever pops `slot` sees what this lane wrote before.
  GPUQUEUE_FN void push(bool has_slot, int list, u32 slot) {
    __threadfence_block();
    const u32 place = has_slot ? atomic::add(tails_ + list, 1u) % kMostBlockSlots : 0;
    // An entry of the ring's last turn may still be there, but a lane has claimed it and is about to take it.
    do has_slot = has_slot && atomicCAS(rings_[list] + place, kEmpty, slot + 1) != kEmpty;
    while (__any_sync(kAllLanes, has_slot));
  }

  // Gives the oldest slots to the first lanes that want one, and returns whether this lane got one.
  GPUQUEUE_FN bool pop(bool wants_slot, int list, u32& slot) {
    const u32 wanting = __ballot_sync(kAllLanes, wants_slot), rank = __popc(wanting & lanes_below());
    u32 head, count;
    do {
      head = atomic::load(heads_ + list);
      count = smaller<u32>(atomic::load(tails_ + list) - head, __popc(wanting));
    } while (__any_sync(kAllLanes, lane_id() == 0 && count && atomicCAS(heads_ + list, head, head + count) != head));
    head = __shfl_sync(kAllLanes, head, 0);
    count = __shfl_sync(kAllLanes, count, 0);

    // The lane that moved the tail may not have written its entry yet.
    const bool gets_slot = wants_slot && rank < count;
    u32 entry = kEmpty;
    do {
      if (gets_slot && entry == kEmpty) entry = atomicExch(rings_[list] + (head + rank) % kMostBlockSlots, kEmpty);
    } while (__any_sync(kAllLanes, gets_slot && entry == kEmpty));
    __threadfence_block();
    slot = entry - 1;
    return gets_slot;
  }

 private:
  static constexpr u32 kEmpty = 0;

  u32 heads_[kLists];
  u32 tails_[kLists];
  u32 rings_[kLists][kMostBlockSlots];  // each entry is a slot plus one
};

}  // namespace gpuqueue
