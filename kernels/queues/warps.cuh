// Resident warps take 32 items at a time, and take more when all of those are done.
#pragma once

#include "queues/lane.cuh"

namespace gpuqueue {

template <class Unit, class Args> GPUQUEUE_FN void run_warps(const Args& args, const Launch& launch) {
  GPUQUEUE_LOCALS_SPACE LaneLocals<Unit> locals;
  Lane<Unit, Args> lane(args, launch, grid_thread(), locals);
  const u32 width = __popc(usable_lanes(grid_thread(), launch));
  i64 first = 0, end = 0;
  if (unpark(lane, launch, grid_thread(), first, end)) lane.run_to_end();
  while (width && !lane.must_park()) {
    if (!kYields<Unit> || first >= end) {  // a warp that has parked may have rows left
      first = claim_rows(launch, launch.claim);
      end = first + launch.claim;
    }
    if (first >= lane.horizon) break;
    for (; first < smaller(end, lane.horizon) && !lane.must_park(); first += width) {
      const i64 row = first + lane_id();
      lane.count_fetch();
      if (lane_id() < width && row < smaller(end, lane.horizon)) lane.start(row);
      lane.run_to_end();
    }
  }
  park(lane, launch, grid_thread(), first, end);
  lane.flush();
}

}  // namespace gpuqueue
