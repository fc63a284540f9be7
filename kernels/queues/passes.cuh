// What the queues that run in passes share. Their whole grid must be resident: launch them cooperatively.
#pragma once

#include "queues/lane.cuh"
#include "sync/sync_blocks.cuh"

namespace gpuqueue {

// The wait has no bound, since a block may be running a long item. A stop ends that item, and so the wait.
GPUQUEUE_FN void end_pass(const Launch& launch) {
  static_assert(kSyncBlocksWords * sizeof(u64) <= sizeof(Counters::barrier), "Counters::barrier is too small");
  SyncBlocks{launch.counters->barrier, 0}.wait();
}

// A thread's place in a pass. Consecutive warps of places lie in different blocks, so that a small pass
// spreads over the multiprocessors.
GPUQUEUE_FN u32 pass_place() { return (threadIdx.x / kWarpLanes * gridDim.x + blockIdx.x) * kWarpLanes + lane_id(); }

}  // namespace gpuqueue
