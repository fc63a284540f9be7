// `threads` for a unit with several loops: each warp runs one loop at a time, on items that are all in that loop.
//
// A block has more slots than threads. An item that leaves its warp's loop is stored at its slot in `launch.spare`,
// and waits in the list of its new loop. Between bursts a warp fills its lanes from the list of its own loop,
// turns to a loop that has more to offer, or starts 32 fresh rows in free slots. `launch.capacity` counts the
// slots of the grid, and `launch.spare` holds a Stored<Unit> for each.
#pragma once

#include "queues/lane.cuh"
#include "queues/waiting_lists.cuh"

namespace gpuqueue {

// One warp's part in regrouping. All 32 lanes must call each method together.
template <class Unit, class Args> class Regrouper {
  static_assert(kLoopsOf<Unit> > 1 && !kYields<Unit>, "regrouping is for a unit with kLoops that does not yield");
  static constexpr int kLoops = kLoopsOf<Unit>;

 public:
  struct BlockState {
    WaitingLists<kLoops + 1> lists;
    u32 active_warps;
  };

  // Every thread of the block must call it.
  GPUQUEUE_FN Regrouper(Lane<Unit, Args>& lane, const Launch& launch, BlockState& block)
      : lane_(lane), launch_(launch), block_(block), dry_(slots() == 0) {
    if (threadIdx.x == 0) block.active_warps = blockDim.x / kWarpLanes;
    block.lists.open(slots());
  }

  GPUQUEUE_FN void run() {
    for (u32 visit = 1;; ++visit) {
      const bool stays = lane_.busy && lane_.held.unit.loop() == loop_;
      const u32 staying = __popc(__ballot_sync(kAllLanes, stays));
      const bool is_fair_turn = visit % kVisitsPerFairTurn == 0;
      if (!staying || kWarpLanes - staying > launch_.max_idle_lanes || is_fair_turn) {
        const int owed = is_fair_turn ? visit / kVisitsPerFairTurn % kLoops : kNoList;
        const int list = choose_list(staying, owed);
        put_back(has_slot_ && !(stays && list == loop_ && list != owed));
        __syncwarp();
        loop_ = list;
        if (list != kNoList) fill_lanes();
        else if (retire()) return;
        else __nanosleep(kPollNs);
      }
      __syncwarp();
      lane_.run_watched_burst(loop_ < kLoops ? 1u << loop_ : 0);
      if (loop_ == kFreeList) loop_ = lane_.lowest_loop();
    }
  }

 private:
  static constexpr int kFreeList = kLoops, kNoList = kLoops + 1;
  // Items that never end would hold every lane, while the item whose failure should end the run waits.
  // So now and then a warp puts back all that it holds, and serves each list in turn.
  static constexpr u32 kVisitsPerFairTurn = 128;
  static constexpr u32 kLanesWorthATurn = 2;  // what another loop must offer beyond the warp's own
  static constexpr u32 kPollNs = 1000;

  Lane<Unit, Args>& lane_;
  const Launch& launch_;
  BlockState& block_;
  int loop_ = kNoList;
  Flag has_slot_ = false;  // it outlasts the item, until the next `put_back`
  Flag dry_;               // the stream has no more for this warp

  GPUQUEUE_FN u32 slots_per_block() const {
    return smaller((launch_.capacity + gridDim.x - 1) / gridDim.x, kMostBlockSlots);
  }
  GPUQUEUE_FN u32 first_slot() const { return blockIdx.x * slots_per_block(); }
  GPUQUEUE_FN u32 slots() const {
    return smaller(larger(launch_.capacity, first_slot()) - first_slot(), slots_per_block());
  }
  GPUQUEUE_FN Stored<Unit>& stored(u32 slot) const { return static_cast<Stored<Unit>*>(launch_.spare)[slot]; }

  // The list that would fill the most lanes. Of equals it is the latest loop, whose items free slots soonest.
  GPUQUEUE_FN int choose_list(u32 staying, int owed) const {
    const int list = lane_id();
    u32 lanes = list < kFreeList || (list == kFreeList && !dry_) ? block_.lists.size(list) : 0;
    if (list == owed && lanes) lanes = 2 * kWarpLanes;
    else if (list == loop_ && lanes + staying) lanes = smaller<u32>(lanes + staying, kWarpLanes) + kLanesWorthATurn;
    else lanes = smaller<u32>(lanes, kWarpLanes);
    const u32 best = warp_max(lanes * kWarpLanes + (list < kLoops ? list + 1 : 0));
    if (best < kWarpLanes || (dry_ && __any_sync(kAllLanes, is_surplus(atomic::load(&block_.active_warps))))) {
      return kNoList;
    }
    return best % kWarpLanes ? best % kWarpLanes - 1 : kFreeList;
  }

  GPUQUEUE_FN void put_back(bool goes) {
    if (goes && lane_.busy) lane_.store(stored(lane_.held.slot));
    block_.lists.push(goes, lane_.busy ? lane_.held.unit.loop() : kFreeList, lane_.held.slot - first_slot());
    if (goes) lane_.busy = has_slot_ = false;
  }

  // Rows are claimed only once they have slots, so no row waits to start behind higher ones.
  GPUQUEUE_FN void fill_lanes() {
    u32 slot = 0;
    const bool got_slot = block_.lists.pop(!has_slot_, loop_, slot);
    has_slot_ |= got_slot;
    slot += first_slot();
    if (loop_ == kFreeList) {
      const u32 items = __popc(__ballot_sync(kAllLanes, got_slot));
      const i64 first = claim_rows(launch_, items), row = first + lane_id();
      dry_ = first + items >= lane_.horizon;
      if (items && first < lane_.horizon) lane_.count_fetch();
      if (got_slot) lane_.held.slot = slot;
      if (got_slot && row < lane_.horizon) lane_.start(row);
    } else if (got_slot) {
      lane_.load(stored(slot));
      lane_.busy = lane_.held.row < lane_.horizon;
    }
  }

  // Once the stream is dry, warps leave as the items grow fewer, which keeps the others full.
  GPUQUEUE_FN bool is_surplus(u32 active_warps) const {
    const u32 items = slots() - smaller(block_.lists.size(kFreeList), slots());
    return !items || active_warps > (items + kWarpLanes - 1) / kWarpLanes + kLoops - 1;
  }

  // The swap fails if another warp has left meanwhile, so the last warp has seen what all others put back.
  GPUQUEUE_FN bool retire() const {
    bool retires = false;
    if (lane_id() == 0 && dry_) {
      const u32 active_warps = atomic::load(&block_.active_warps);
      __threadfence_block();
      retires = is_surplus(active_warps) &&
                atomicCAS(&block_.active_warps, active_warps, active_warps - 1) == active_warps;
    }
    return __any_sync(kAllLanes, retires);
  }
};

template <class Unit, class Args> GPUQUEUE_FN void run_regroup(const Args& args, const Launch& launch) {
  __shared__ typename Regrouper<Unit, Args>::BlockState block;
  LaneLocals<Unit> locals;
  Lane<Unit, Args> lane(args, launch, 0, locals);
  Regrouper<Unit, Args>(lane, launch, block).run();
  lane.flush();
}

}  // namespace gpuqueue
