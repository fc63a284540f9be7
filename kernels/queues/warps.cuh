// Resident warps take 32 items at a time, and take more when all of those are done.
#pragma once

#include "queues/lane.cuh"

namespace gpuqueue {

template <class Unit, class Args> GPUQUEUE_FN void run_warps(const Args& args, const Launch& launch) {
  LaneLocals<Unit> locals;
  Lane<Unit, Args> lane(args, launch, grid_thread(), locals);
  const u32 width = __popc(usable_lanes(grid_thread(), launch));
  while (width) {
    i64 first = claim_rows(launch, launch.claim);
    if (first >= lane.horizon) break;
    for (const i64 end = first + launch.claim; first < smaller(end, lane.horizon); first += width) {
      const i64 row = first + lane_id();
      lane.count_fetch();
      if (lane_id() < width && row < smaller(end, lane.horizon)) lane.start(row);
      lane.run_to_end();
    }
  }
  lane.flush();
}

}  // namespace gpuqueue
