// Lets a warp run part of one item's long loop, while the item is suspended at that loop's head.
// For each k below its kShares, such a unit has:
//
//   u64 offered(Loop<k>) const;                // the iterations left, or 0 if the item is elsewhere
//   Share lend(Loop<k>, Pass pass) const;      // with pass(x) for each value that the loop needs
//   void take_back(const Share&, int count, bool will_fail);  // after `count` more iterations
//
// and its Share has:
//
//   kLoop        // the unit's outermost loop that holds this one
//   kStages      // the parts of `gather`; a lane runs each for kOverlap iterations before the next part
//   kMostAskers  // the loop is shared if it is at least 1 / kMostAskers of what the warp's lanes offer
//   kInOrder     // the carries must run in the order of their iterations
//   kRequired    // it is shared on every device, so that a float sum has one order
//   void skip(int count);                          // moves the counter on
//   bool gather(args, item, Loop<stage>);          // needs no earlier iteration, and has no effect
//   void take_terms(const Share& from, Pass pass); // what the gather leaves for the carry
//   bool carry(args, item);                        // the rest of the iteration
//   void clear(); void join(const Share&, Pass);   // unless kInOrder: empties, or adds to, a partial result
//
// Nothing here fails an item. Iterations that would fail are left to the item, which then meets the failure
// that Python would.
#pragma once

#include "queues/unit_traits.cuh"
#include "sync/warp.cuh"
#include "unit/item.cuh"

namespace gpuqueue {

// These two fix the order of a prange's float sum, so changing them changes answers by rounding.
constexpr u32 kFewestShared = 256;
constexpr u32 kMostSharedAtOnce = 8192;

// The steps that sharing added to this lane's item, and those that the warp issued for all its items.
struct SharedSteps {
  u32 own, issued;
};

struct Unchanged {
  template <class T> GPUQUEUE_FN T operator()(T value) const { return value; }
};

// The item keeps the last iteration, which sets the variables that are read after the loop.
GPUQUEUE_FN int iterations_to_share(u64 offered) {
  return offered > kFewestShared ? int(smaller<u64>(offered - 1, kMostSharedAtOnce)) : 0;
}

// Returns false if one fails. Only the steps of the first `wanted` count.
template <int kStage = 0, class Share, int kCount, class Args>
GPUQUEUE_FN bool gather_all(Share (&turns)[kCount], int wanted, const Args& args, Item& helper) {
  bool passed = true;  // with an exit after each turn, the compiler would put off each load until its use
  GPUQUEUE_UNROLL
  for (int at = 0; at < kCount; ++at) {
    const int steps = helper.steps;
    passed &= turns[at].gather(args, helper, Loop<kStage>{});
    if (at >= wanted) helper.steps = steps;
  }
  if (!passed) return false;
  if constexpr (kStage + 1 < Share::kStages) return gather_all<kStage + 1>(turns, wanted, args, helper);
  else return true;
}

GPUQUEUE_FN Item helper_for(const Item& item, i64 row) {
  Item helper = item;
  helper.row = row;
  helper.steps = 0;
  helper.allowed_steps = kUnlimitedSteps;
  return helper;
}

#if GPUQUEUE_WARPS

// Gives each lane the value that lane `from` has.
struct FromLane {
  int from;

  template <class T> GPUQUEUE_FN T operator()(T value) const {
    if constexpr (sizeof(T) < 4) return T(__shfl_sync(kAllLanes, int(value), from));
    else if constexpr (sizeof(T) == 4) return bit_cast<T>(__shfl_sync(kAllLanes, bit_cast<u32>(value), from));
    else return bit_cast<T>(__shfl_sync(kAllLanes, bit_cast<u64>(value), from));
  }
};

// Every lane runs every carry, on terms that it reads from the lane that gathered them.
template <class Share, int kCount, class Args>
GPUQUEUE_FN bool carry_in_order(Share& whole, const Share (&turns)[kCount], int count, const Args& args, Item& helper) {
  GPUQUEUE_UNROLL
  for (int at = 0; at < kCount; ++at) {
    const int lanes = smaller(count - at * kWarpLanes, kWarpLanes);
    GPUQUEUE_UNROLL_BY(16)
    for (int from = 0; from < lanes; ++from) {
      whole.take_terms(turns[at], FromLane{from});
      if (!whole.carry(args, helper)) return false;
    }
  }
  return true;
}

// All 32 lanes run `count` iterations of the item on lane `owner`, in rounds of kOverlap for each lane.
template <int kShare, class Unit, class Args>
GPUQUEUE_FN void serve(Unit& unit, const Args& args, Item& item, int owner, int count, SharedSteps& counted) {
  const FromLane from_owner{owner};
  const auto lent = unit.lend(Loop<kShare>{}, from_owner);
  using Share = decltype(unit.lend(Loop<kShare>{}, from_owner));
  constexpr int kOverlap = Share::kOverlap, kRound = kOverlap * kWarpLanes;
  const int lane = lane_id(), allowed = from_owner(item.allowed_steps - item.steps);
  Item helper = helper_for(item, from_owner(item.row));
  Share whole = lent, part = lent;
  if constexpr (!Share::kInOrder) part.clear();
  int done = 0, steps = 0;
  __syncwarp();  // the lanes may read what the owner stored
  GPUQUEUE_ROLLED
  while (done < count) {
    const int round = smaller(count - done, kRound);
    Share turns[kOverlap];
    GPUQUEUE_UNROLL
    for (int at = 0; at < kOverlap; ++at) {
      turns[at] = lent;
      turns[at].skip(smaller(done + at * kWarpLanes + lane, count - 1));  // repeating the last saves a branch
    }
    const int wanted = (round - lane + kWarpLanes - 1) / kWarpLanes;
    const bool has_failed = !gather_all(turns, wanted, args, helper);
    const int reached = done + round + int(warp_sum(u32(helper.steps)));
    if (__any_sync(kAllLanes, has_failed) || reached > allowed) break;
    if constexpr (Share::kInOrder) {
      Share next = whole;
      if (!carry_in_order(next, turns, round, args, helper)) break;
      whole = next;
    } else {
      GPUQUEUE_UNROLL
      for (int at = 0; at < kOverlap; ++at) {
        part.take_terms(turns[at], Unchanged{});
        if (at < wanted) part.carry(args, helper);
      }
    }
    done += round;
    steps = reached;
  }
  if constexpr (!Share::kInOrder) {
    GPUQUEUE_UNROLL
    for (int gap = kWarpLanes / 2; gap; gap /= 2) part.join(part, FromLane{lane ^ gap});
    whole.join(part, Unchanged{});
  }
  __syncwarp();  // and the owner what they stored
  counted.issued += (steps + kWarpLanes - 1) / kWarpLanes;
  if (lane == owner) {
    unit.take_back(whole, done, done < count);
    item.steps += steps;
    counted.own += steps;
  }
}

// All 32 lanes must call it. A loop that need not be shared is, if it is among the warp's few longest.
template <int kShare, class Share, class Unit, class Args>
GPUQUEUE_FN void share_loop(Unit& unit, const Args& args, Item& item, bool runs, SharedSteps& counted) {
  const u64 offered = runs ? unit.offered(Loop<kShare>{}) : 0;
  const int count = iterations_to_share(offered);
  u32 owners = __ballot_sync(kAllLanes, count > 0);
  if (!Share::kRequired && owners) {
    const u32 length = u32(smaller<u64>(offered, 1 << 26));
    const u32 total = warp_sum(length);
    owners &= __ballot_sync(kAllLanes, length * Share::kMostAskers >= total);
  }
  GPUQUEUE_ROLLED
  for (; owners; owners &= owners - 1) {
    const int owner = __ffs(owners) - 1;
    serve<kShare>(unit, args, item, owner, FromLane{owner}(count), counted);
  }
}

#else

// A host thread gains nothing by it, but must add a prange's floats in the order in which a warp does.
template <int kShare, class Share, class Unit, class Args>
GPUQUEUE_FN void share_loop(Unit& unit, const Args& args, Item& item, bool runs, SharedSteps&) {
  if constexpr (Share::kRequired) {
    const int count = runs ? iterations_to_share(unit.offered(Loop<kShare>{})) : 0;
    if (!count) return;
    Share whole = unit.lend(Loop<kShare>{}, Unchanged{}), parts[kWarpLanes];
    for (Share& part : parts) (part = whole).clear();
    Item helper = helper_for(item, item.row);
    int done = 0, steps = 0;
    for (; done < count; steps = ++done + helper.steps) {
      Share turn[] = {whole};
      turn[0].skip(done);
      if (!gather_all(turn, 1, args, helper) || done + 1 + helper.steps > item.allowed_steps - item.steps) break;
      parts[done % kWarpLanes].take_terms(turn[0], Unchanged{});
      parts[done % kWarpLanes].carry(args, helper);
    }
    for (int gap = kWarpLanes / 2; gap; gap /= 2) {
      for (int lane = 0; lane < gap; ++lane) parts[lane].join(parts[lane + gap], Unchanged{});
    }
    whole.join(parts[0], Unchanged{});
    unit.take_back(whole, done, done < count);
    item.steps += steps;
  }
}

#endif

// Each of the shared loops that lie within the unit's outermost loop `kLoop`.
template <int kLoop, int kShare = 0, class Unit, class Args>
GPUQUEUE_FN void share_loops(Unit& unit, const Args& args, Item& item, bool runs, SharedSteps& counted) {
  if constexpr (kShare < kSharesOf<Unit>) {
    using Share = decltype(unit.lend(Loop<kShare>{}, Unchanged{}));
    if constexpr (Share::kLoop == kLoop) share_loop<kShare, Share>(unit, args, item, runs, counted);
    share_loops<kLoop, kShare + 1>(unit, args, item, runs, counted);
  }
}

}  // namespace gpuqueue
