// Packs a block's last items into full warps. When the stream is dry nothing refills a lane, and each warp
// would otherwise issue every step of its longest item for ever fewer lanes.
#pragma once

#include "queues/lane.cuh"

namespace gpuqueue {

// Every thread of the block must call it. Returns false when the block has nothing left to run.
// `launch.spare` holds a Stored<Unit> for each thread of the grid. An item keeps its slot, so nothing
// moves while any warp still has rows to start.
template <class Unit, class Args>
GPUQUEUE_FN bool compact_block(Lane<Unit, Args>& lane, const Launch& launch, bool has_rows_to_start) {
  constexpr u32 kStillStarting = 1u << 16;
  __shared__ u32 warp_items[kWarpLanes];
  const u32 warp = threadIdx.x / kWarpLanes, warps = blockDim.x / kWarpLanes;
  const u32 busy = __ballot_sync(kAllLanes, lane.busy);
  if (lane_id() == 0) warp_items[warp] = has_rows_to_start ? kStillStarting : __popc(busy);
  __syncthreads();

  const u32 items_there = lane_id() < warps ? warp_items[lane_id()] : 0;
  const u32 items = warp_sum(items_there);
  const u32 items_before = warp_sum(lane_id() < warp ? items_there : 0);
  const u32 occupied_warps = __popc(__ballot_sync(kAllLanes, items_there != 0));
  const bool frees_a_warp = items < kStillStarting && (items + kWarpLanes - 1) / kWarpLanes < occupied_warps;
  Stored<Unit>* spare = static_cast<Stored<Unit>*>(launch.spare) + blockIdx.x * blockDim.x;
  if (frees_a_warp && lane.busy) lane.store(spare[items_before + __popc(busy & lanes_below())]);
  __syncthreads();

  if (frees_a_warp) {
    // Blocks fill from different warps, which puts the survivors on different warp schedulers.
    const u32 place = (warp + blockIdx.x) % warps * kWarpLanes + lane_id();
    lane.busy = place < items;
    if (lane.busy) lane.load(spare[place]);
  }
  return items != 0;
}

}  // namespace gpuqueue
