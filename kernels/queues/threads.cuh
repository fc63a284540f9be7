// Resident warps refill their idle lanes. A warp claims a range of rows with one atomic and runs a burst of
// steps between votes, because a vote and an atomic for each step would cost more than cheap steps do.
// With `launch.spare` (see compact.cuh), the last items are packed into full warps.
#pragma once

#include "queues/compact.cuh"
#include "queues/screen.cuh"
#include "queues/stock.cuh"

namespace gpuqueue {

// With kStocks a full warp that tolerates no idle lane starts 32 items at once (see stock.cuh), and none screens.
// It is chosen at compile time, since the code of either way takes registers from the other's steps.
template <class Unit, bool kStocks = false, class Args>
GPUQUEUE_FN void run_threads(const Args& args, const Launch& launch) {
  constexpr u32 kDryRoundsPerRound = 4;
  GPUQUEUE_LOCALS_SPACE LaneLocals<Unit> locals;
  Lane<Unit, Args> lane(args, launch, grid_thread(), locals);
  const u32 usable = usable_lanes(grid_thread(), launch);
  const bool screens = !kStocks && kMayScreen<Unit> && launch.screens && usable == kAllLanes;
  const bool stocks = kStocks && kMayStock<Unit> && !launch.max_idle_lanes && usable == kAllLanes;
  const int max_idle = smaller<int>(launch.max_idle_lanes, __popc(usable) - 1);
  Claim claim;
  Screen screen;
  Stock<Unit> stock(launch);
  claim.dry = !usable;
  unpark(lane, launch, grid_thread(), claim, screen);
  const auto has_rows = [&] { return claim.has_rows() || (screens && screen.has_rows()) || stock.size(); };
  for (;;) {
    // Once the stream is dry, rounds shorten, so that the last items are packed more often.
    for (u32 burst = 0; burst < launch.round_bursts; burst += claim.dry ? kDryRoundsPerRound : 1) {
      if (lane.must_park()) break;
      const u32 busy = __ballot_sync(kAllLanes, lane.busy);
      u32 idle = usable & ~busy;
      if (claim.dry && !has_rows()) {
        if (!busy) break;
      } else if (stocks && (stock.size() >= u32(__popc(idle)) || (claim.dry && !claim.has_rows()))) {
        stock.give_to(lane, idle);
      } else if (__popc(idle) > max_idle) {
        if (stocks) stock.take_from(lane, busy), idle = kAllLanes;
        const int wanted = __popc(idle), rank = __popc(idle & lanes_below());
        i64 row = 0;
        const bool got_row = screens ? screen.take(lane, claim, launch, wanted, rank, row)
                                     : claim.take(launch, lane.horizon, wanted, rank, row);
        if (__any_sync(kAllLanes, got_row)) lane.count_fetch();
        if (got_row && !lane.busy) lane.start(row);
      }
      lane.run_burst(launch.burst);
    }
    if (lane.must_park()) break;
    if (stocks) stock.take_turn(lane);
    lane.watch();
    claim.review(launch, lane.horizon);
    if (!claim.dry) continue;
    // The stream stays dry, so each warp of the block gets here within a round, and in every round after.
    // That does not hold of a warp that parks.
    if (launch.spare && !kYields<Unit>) {
      if (!compact_block(lane, launch, has_rows())) break;
    } else if (!has_rows() && !__any_sync(kAllLanes, lane.busy)) {
      break;
    }
  }
  park(lane, launch, grid_thread(), claim, screen);
  lane.flush();
}

}  // namespace gpuqueue
