// The bookkeeping of ping-pong passes, on a GPU and on the host.
#pragma once

#include "atomic.cuh"
#include "queues/launch.cuh"

namespace gpuqueue {

// One thread calls it as pass number `pass` begins. Nobody uses the set that it clears until the next pass.
GPUQUEUE_FN void open_pass(const Launch& launch, u64 pass, u64 size, PassCounters& after_next) {
  after_next = {0, 0};
  launch.counters->passes = pass + 1;
  if (pass < launch.kept_passes) launch.pass_sizes[pass] = size;
}

}  // namespace gpuqueue
