// The plain kernel: thread t runs rows t, t + capacity, ... each to its end. Any grid will do.
#pragma once

#include "queues/lane.cuh"

namespace gpuqueue {

template <class Unit, bool kSprints = true, class Args>
GPUQUEUE_FN void run_inplace(const Args& args, const Launch& launch) {
  constexpr i64 kSprintsPerWatch = 256;
  const u32 slot = grid_thread();
  GPUQUEUE_LOCALS_SPACE LaneLocals<Unit> locals;
  Lane<Unit, Args> lane(args, launch, slot, locals);
  i64 row = slot < launch.capacity ? slot : launch.count;
  const bool resumed = unpark(lane, launch, slot, row);
  lane.watch();  // a block that starts after a stop may never finish a round
  if (resumed) lane.run_to_end();
  for (bool were_brief = true; !lane.must_park(); row += launch.capacity) {
    // Items of a few tiny steps would be all overhead, so full warps of them take a shorter way.
    if constexpr (kSprints && kMaySprint<Unit>) {
      const i64 end = smaller(row + kSprintsPerWatch * launch.capacity, lane.horizon);
      GPUQUEUE_ROLLED
      while (were_brief && __all_sync(kAllLanes, row < end) && lane.sprint(row)) row += launch.capacity;
    }
    if (!__any_sync(kAllLanes, row < lane.horizon)) break;
    lane.count_fetch();
    if (row < lane.horizon) lane.start(row);
    were_brief = lane.run_to_end() <= kSprintSteps<Unit>;
  }
  park(lane, launch, slot, row);
  lane.flush();
}

}  // namespace gpuqueue
