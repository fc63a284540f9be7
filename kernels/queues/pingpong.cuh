// All the passes of a unit that spawns, inside one kernel. generation.cuh describes them.
#pragma once

#include "queues/generation.cuh"
#include "queues/passes.cuh"

namespace gpuqueue {

template <class Unit, class Args> GPUQUEUE_FN void run_pingpong(const Args& args, const Launch& launch) {
  const u32 place = pass_place();
  LaneLocals<Unit> locals;
  Lane<Unit, Args> lane(args, launch, place, locals);
  Generation<Unit, Args> generation(lane, launch, place);
  generation.unpark();
  do {
    // A pass that fits in the lanes costs no claim, which keeps the smallest passes quick.
    bool owes_own = generation.open() && place < generation.size;
    bool may_claim = place < launch.capacity && generation.size > launch.capacity;
    // Most warps of a small pass have nothing to do, and go straight to the barrier.
    for (bool has_work = __any_sync(kAllLanes, owes_own || may_claim || lane.busy); has_work;) {
      const bool wants_item = !lane.busy && (owes_own || may_claim);
      const u32 wanting = __ballot_sync(kAllLanes, wants_item);
      const u32 running = __ballot_sync(kAllLanes, lane.busy && !lane.blocked);
      if (!wanting && !running) break;
      if (!running || u32(__popc(wanting)) > launch.max_idle_lanes) {
        bool fetched = false;
        if (wants_item) {
          const u64 position = owes_own ? place : launch.capacity + reserve_one<true>(&generation.counters(0).cursor);
          fetched = position < (generation.pass ? generation.size : u64(lane.horizon));
          if (fetched) generation.start(position, lane.horizon);
          may_claim = may_claim && fetched;
          owes_own = false;
        }
        if (__any_sync(kAllLanes, fetched)) lane.count_fetch();
      }
      lane.run_watched_burst();
    }
    end_pass(launch);
  } while (generation.close());
  generation.park();
  lane.flush();
}

}  // namespace gpuqueue
