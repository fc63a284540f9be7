// For streams in which most items end at once and the rest are long. A brief item would hold a lane for a whole
// burst, so fresh rows are tried 32 at a time, and only those that prove long are handed to idle lanes.
#pragma once

#include "queues/claim.cuh"

namespace gpuqueue {

// Costlier steps get bursts too short for screening to gain.
template <class Unit> constexpr bool kMayScreen = kMaySprint<Unit> && kUnrollOf<Unit> >= 8;

class Screen {
 public:
  GPUQUEUE_FN bool has_rows() const { return waiting_ != 0; }

  // As Claim::take. The rank of a lane that is not idle does not matter.
  template <class Unit, class Args>
  GPUQUEUE_FN bool take(Lane<Unit, Args>& lane, Claim& claim, const Launch& launch, int wanted, int rank, i64& row) {
    int handed = 0;
    for (int batch = 0; handed < wanted && batch < kBatchesPerRefill; ++batch) {
      if (!waiting_) {
        if (claim.dry && !claim.has_rows()) break;
        const bool has_row = claim.take(launch, lane.horizon, kWarpLanes, lane_id(), row_);
        if constexpr (kMayScreen<Unit>) waiting_ = lane.run_if_brief(row_, has_row);
      }
      for (; waiting_ && handed < wanted; waiting_ &= waiting_ - 1, ++handed) {
        const i64 long_row = __shfl_sync(kAllLanes, row_, __ffs(waiting_) - 1);
        if (rank == handed) row = long_row;
      }
    }
    return rank < handed;
  }

 private:
  static constexpr int kBatchesPerRefill = 64;  // so that a run of brief items still watches for a stop

  u32 waiting_ = 0;  // the lanes whose `row_` proved long and has not been handed out
  i64 row_ = 0;
};

}  // namespace gpuqueue
