// The plain kernel: thread t runs rows t, t + capacity, ... each to its end. Any grid will do.
#pragma once

#include "queues/lane.cuh"

namespace gpuqueue {

template <class Unit, class Args> GPUQUEUE_FN void run_inplace(const Args& args, const Launch& launch) {
  const u32 slot = grid_thread();
  Lane<Unit, Args> lane(args, launch, slot);
  i64 row = slot < launch.capacity ? slot : launch.count;
  for (;;) {
    lane.watch();  // first of all, since a block that starts after a stop may never finish a round
    GPUQUEUE_ROLLED
    for (int fetch = 0; fetch < kFetchesPerWatch; ++fetch, row += launch.capacity) {
      if (!__any_sync(kAllLanes, row < lane.horizon)) return lane.flush();
      lane.run_to_end(row, row < lane.horizon);
    }
  }
}

}  // namespace gpuqueue
