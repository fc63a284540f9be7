// Resident warps refill their idle lanes. A warp claims a range of rows with one atomic and runs a burst of
// steps between votes, because a vote and an atomic for each step would cost more than cheap steps do.
// With `launch.spare` (see compact.cuh), the last items are packed into full warps.
#pragma once

#include "queues/compact.cuh"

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

template <class Unit, class Args> GPUQUEUE_FN void run_threads(const Args& args, const Launch& launch) {
  Lane<Unit, Args> lane(args, launch, grid_thread());
  const u32 usable = usable_lanes(grid_thread(), launch);
  const int max_idle = smaller<int>(launch.max_idle_lanes, __popc(usable) - 1);
  Claim claim;
  claim.dry = !usable;
  for (;;) {
    for (u32 burst = 0; burst < launch.round_bursts; ++burst) {
      const u32 busy = __ballot_sync(kAllLanes, lane.busy), idle = usable & ~busy;
      if (claim.dry && !claim.has_rows()) {
        if (!busy) break;
      } else if (__popc(idle) > max_idle) {
        i64 row;
        const bool got_row = claim.take(launch, lane.horizon, __popc(idle), __popc(idle & lanes_below()), row);
        if (__any_sync(kAllLanes, got_row)) lane.count_fetch();
        if (got_row && !lane.busy) lane.start(row);
      }
      lane.run_burst(launch.burst);
    }
    lane.watch();
    claim.review(launch, lane.horizon);
    if (!claim.dry) continue;
    // The stream stays dry, so each warp of the block gets here within a round, and in every round after.
    if (launch.spare) {
      if (!compact_block(lane, launch, claim.has_rows())) break;
    } else if (!claim.has_rows() && !__any_sync(kAllLanes, lane.busy)) {
      break;
    }
  }
  lane.flush();
}

}  // namespace gpuqueue
