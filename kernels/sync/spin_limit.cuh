// The bound of a spinning wait.
#pragma once

#include "sync/memory.cuh"

namespace gpuqueue {

// Ask `reached` once a poll. The clock is first read after some tens of microseconds, so a short wait
// never pays for it, and a long one may last that much more than its bound.
struct SpinLimit {
  static constexpr u32 kPollsPerReading = 64;

  u64 timeout_ns;  // 0 for no bound
  u64 start_ns = 0;
  u32 polls = 0;

  GPUQUEUE_FN bool reached() {
    if (++polls % kPollsPerReading != 0 || timeout_ns == 0) return false;
    const u64 now_ns = clock_ns();
    if (start_ns == 0) start_ns = now_ns;
    return now_ns > start_ns && now_ns - start_ns >= timeout_ns;  // the driver may set the clock back
  }
};

}  // namespace gpuqueue
