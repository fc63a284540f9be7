// The plain kernel: thread t runs rows t, t + capacity, ... each to its end. Any grid will do.
#pragma once

#include "queues/lane.cuh"

namespace gpuqueue {

template <class Unit, class Args> GPUQUEUE_FN void run_inplace(const Args& args, const Launch& launch) {
  const u32 slot = grid_thread();
  Lane<Unit, Args> lane(args, launch, slot);
  lane.watch();  // a block that starts after a stop may not live for a whole round
  i64 row = slot < launch.capacity ? slot : launch.count;
  for (; __any_sync(kAllLanes, row < lane.horizon); row += launch.capacity) {
    lane.count_fetch();
    if (row < lane.horizon) lane.start(row);
    lane.run_to_end();
  }
  lane.flush();
}

}  // namespace gpuqueue
