// Each pass runs a round of steps, then packs the unfinished items at the front of the other ping-pong
// queue. The stream tops up the rest. `launch.spare` holds the two queues, of `capacity` Stored<Unit> each.
#pragma once

#include "queues/pass_log.cuh"
#include "queues/passes.cuh"

namespace gpuqueue {

// With this in place of a mover an item keeps its slot, and slots are below the capacity. With a mover an
// item's slot is its place in the two queues, below twice the capacity, so that accesses stay coalesced.
struct KeepSlots {};

template <class Unit, class Args, class Mover = KeepSlots>
GPUQUEUE_FN void run_multipass(const Args& args, const Launch& launch, Mover move = {}) {
  constexpr bool kKeepsSlots = kSameType<Mover, KeepSlots>;
  const u32 place = pass_place(), capacity = launch.capacity;
  const u32 usable = usable_lanes(place, launch);
  Stored<Unit>* queues = static_cast<Stored<Unit>*>(launch.spare);
  LaneLocals<Unit> locals;
  Lane<Unit, Args> lane(args, launch, place, locals);
  i64 next_row = 0;
  u64 pass = 0;
  unpark(lane, launch, place, pass, next_row);

  for (;;) {
    // `size` counts the survivors in its low half and the freed slots in its high half. `cursor` is how many
    // rows the first warp saw given up, because all blocks must agree on when to end.
    const PassCounters& now = launch.counters->pass[pass % 3];
    PassCounters& next = launch.counters->pass[(pass + 1) % 3];
    const u32 survivors = u32(now.size);
    const i64 fresh_rows = larger<i64>(launch.count - i64(now.cursor) - next_row, 0);
    const u32 size = survivors + u32(smaller<i64>(fresh_rows, capacity - survivors));
    if (size == 0) break;
    if (place == 0) open_pass(launch, pass, size, launch.counters->pass[(pass + 2) % 3]);

    const u32 from = pass % 2 * capacity, to = capacity - from;
    const bool starts = place >= survivors && place < size;
    lane.busy = place < survivors;
    if (lane.busy) lane.load(queues[from + place]);
    else if (!kKeepsSlots) lane.held.slot = from + place;
    else if (pass && place < capacity) lane.held.slot = queues[from + place].held.slot;
    if (__any_sync(kAllLanes, starts)) lane.count_fetch();
    if (starts) lane.start(next_row + (place - survivors));
    next_row += size - survivors;

    if (__any_sync(kAllLanes, lane.busy)) {
      lane.run_burst(launch.burst * launch.round_bursts);
      lane.watch();
    }
    if (place == 0) next.cursor = launch.count - lane.horizon;

    // Survivors fill the other queue from the front, and freed slots fill it from the back.
    const u32 busy = __ballot_sync(kAllLanes, lane.busy), freed = usable & ~busy;
    u64 before = 0;
    if (lane_id() == 0 && usable) before = atomic::add(&next.size, u64(__popc(freed)) << 32 | u32(__popc(busy)));
    before = __shfl_sync(kAllLanes, before, 0);
    if (lane.busy) {
      const u32 target = to + u32(before) + __popc(busy & lanes_below());
      if constexpr (!kKeepsSlots) {
        move(lane.held.unit, lane.held.slot, target);
        lane.held.slot = target;
      }
      lane.store(queues[target]);
    } else if (kKeepsSlots && place < capacity) {
      queues[to + capacity - 1 - u32(before >> 32) - __popc(freed & lanes_below())].held.slot = lane.held.slot;
    }
    ++pass;
    // All blocks park together. The pass's number keeps a slow block from taking a later pass's word for this one's.
    if (lane.is_full()) atomic::max(&launch.counters->parked, pass);
    end_pass(launch);
    if (kYields<Unit> && atomic::load(&launch.counters->parked) == pass) break;
  }
  park(lane, launch, place, pass, next_row);
  lane.flush();
}

}  // namespace gpuqueue
