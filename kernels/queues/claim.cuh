// Hands a stream's rows to a warp's lanes, with one atomic for many rows.
#pragma once

#include "queues/lane.cuh"

namespace gpuqueue {

// The rows that a warp has claimed and not yet started. Its lanes hold equal copies.
class Claim {
 public:
  Flag dry = false;  // the stream has no more to claim

  GPUQUEUE_FN bool has_rows() const { return left_ > 0; }

  // Hands out up to `wanted` rows. Returns whether there is one for the lane of this `rank`.
  GPUQUEUE_FN bool take(const Launch& launch, i64 horizon, int wanted, int rank, i64& row) {
    row = next_ + rank;
    if (left_ < wanted && !dry) {
      // The last claims are small, so that no warp is left with a long queue of its own.
      const bool near_end = horizon - next_ < i64(launch.claim) * (launch.capacity / (kWarpLanes / 2));
      const u32 items = near_end ? kWarpLanes : launch.claim;
      const i64 first = claim_rows(launch, items);
      dry = first + items >= horizon;
      next_ = first - left_;
      if (rank >= left_) row = next_ + rank;
      left_ += int(larger<i64>(smaller<i64>(horizon - first, items), 0));
    }
    const int taken = smaller(wanted, left_);
    next_ += taken;
    left_ -= taken;
    return rank < taken;
  }

  // Learns what other warps have found: a lower horizon, or the end of the stream.
  GPUQUEUE_FN void review(const Launch& launch, i64 horizon) {
    left_ = int(larger<i64>(smaller<i64>(horizon - next_, left_), 0));
    dry = dry || __any_sync(kAllLanes, i64(atomic::load(&launch.counters->cursor)) >= horizon);
  }

 private:
  i64 next_ = 0;
  int left_ = 0;
};

}  // namespace gpuqueue
