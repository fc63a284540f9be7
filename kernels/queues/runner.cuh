// Runs one item at a time on one lane or host thread: starts it, advances it by bursts, counts its steps
// and records how it ended. Every queue and the host share it.
#pragma once

#include "atomic.cuh"
#include "queues/launch.cuh"
#include "queues/running.cuh"
#include "queues/share.cuh"
#include "unit/item.cuh"

namespace gpuqueue {

// NVVM would otherwise derive further loop counters from this one, some of 64 bits, and update them all.
GPUQUEUE_FN void hide_from_optimizer([[maybe_unused]] int& counter) {
#ifdef __CUDACC__
  asm("" : "+r"(counter));
#endif
}

// Whether `vote` holds on any lane of the warp. A host thread is alone.
GPUQUEUE_FN bool any_lane(bool vote) {
#if GPUQUEUE_WARPS
  return __any_sync(kAllLanes, vote);
#else
  return vote;
#endif
}

// The rows from this one on are no longer wanted, after a stop or a failure that ends the run.
// Lower rows still run, so the failure that is reported is the one that Python would meet first.
GPUQUEUE_FN i64 horizon_of(u64 verdict, i64 count) { return verdict ? i64(~verdict >> kCauseBits) : count; }

template <class Unit, class Args> class Runner {
  static_assert(kLoopsOf<Unit> <= kMostLoops, "a unit has at most kMostLoops loops with a step of their own");

 public:
#ifdef __CUDACC__
  Running<Unit> held;
#else
  // GCC 12 merges `!ended_ && loop() == 0` into one test that takes the unit's unset members to be in range.
  // An item that ended in `start` would then enter a loop. The stores that nothing reads are removed.
  Running<Unit> held = {};
#endif
  Flag busy = false;     // holds an item, which the next `advance` continues or settles
  Flag blocked = false;  // that item waits for room in the arena
  Flag found_full = false;  // the lane has filled the arena of yielded rows, and must park
  bool sampling = true;
  Nursery nursery = {};
  u64 steps_sum = 0;
  u64 steps_max = 0;

  GPUQUEUE_FN Runner(const Args& args, const Launch& launch, u32 slot, LaneLocals<Unit>& locals)
      : locals_(locals), args_(args), launch_(launch) {
    held.slot = slot;
  }

  GPUQUEUE_FN void store(Stored<Unit>& to) const {
    to.held = held;
    if constexpr (kHasLocals<Unit>) to.locals.copy_from(locals_);
  }

  GPUQUEUE_FN void load(const Stored<Unit>& from) {
    held = from.held;
    if constexpr (kHasLocals<Unit>) locals_.copy_from(from.locals);
  }

  GPUQUEUE_FN bool is_full() const { return kYields<Unit> && found_full; }

  // `advance` must follow, before the item may move or be dropped.
  GPUQUEUE_FN void start(i64 row) {
    Item item = admit(row, 0);
    if (GPUQUEUE_UNLIKELY(launch_.nulls && launch_.nulls[row])) item.failure = kNullInput;
    else ended_ = !held.unit.start(args_, item);
    absorb(item);
  }

  template <class Child> GPUQUEUE_FN void start(const Spawned<Child>& spawned) {
    Item item = admit(spawned.row, spawned.steps);
    if (GPUQUEUE_UNLIKELY(spawned.steps > launch_.max_steps)) item.failure = kStepLimit;
    else ended_ = !held.unit.start_child(args_, item, spawned.child);
    absorb(item);
  }

  // Runs about `burst` steps if the lane is busy. Returns the steps taken since the last call.
  // For a unit with nested steps, all 32 lanes of a warp must call it together.
  GPUQUEUE_FN u32 advance(int burst) {
    run_loops_from<0>(burst);
    settle_if_ended();
    return take_steps();
  }

  // Runs a whole item of a kRepeatable unit, short of `finish`, if it takes at most kSteps and does not fail.
  // Returns whether it did: if so `advance` must follow, and if not the item must be started afresh.
  // No state need be kept for a later step, so this is much less code than `start` and `advance` run.
  template <int kSteps> GPUQUEUE_FN bool try_whole(i64 row) {
    Item item = admit(row, 0);
    if (launch_.nulls && launch_.nulls[row]) return false;
    if (held.unit.start(args_, item)) {
      GPUQUEUE_UNROLL
      for (int step = 1; step <= kSteps; ++step) {
        ++item.steps;
        if (!held.unit.step(args_, item)) break;
        if (step == kSteps) item.steps = kLongestCall;
      }
    }
    if (item.failure) item.steps = kLongestCall;
    hide_from_optimizer(item.steps);
    held.steps = taken_ = item.steps;
    return item.steps <= smaller(item.allowed_steps, kLongestCall - 1);
  }

  GPUQUEUE_FN void drop_from(i64 horizon) {
    if (busy && held.row >= horizon) busy = blocked = false;
  }

 protected:
  LaneLocals<Unit>& locals_;

  // The three parts of `advance`.

  template <int kLoop> GPUQUEUE_FN void run_loop(int burst) {
    bool runs = busy && !ended_ && !blocked && !is_full();
    if constexpr (kLoopsOf<Unit> > 1) runs = runs && held.unit.loop() == kLoop;
    // The best burst goes with the inverse root of a step's cost.
    constexpr int kCheapness = kDearestStep<Unit> / kShapeOf<Unit, kLoop>.step_cost;
    burst *= kCheapness >= 32 ? 8 : kCheapness >= 8 ? 4 : kCheapness >= 2 ? 2 : 1;
    constexpr bool kIsNested = kShapeOf<Unit, kLoop>.nested_steps;
    if constexpr (kShapeOf<Unit, kLoop>.straight_steps > 0) {
      if (runs) run_straight<kLoop>(burst);
    } else if constexpr (kIsNested) {
      run_nested<kLoop>(burst, runs);
    } else if (runs) {
      run_flat<kLoop>(burst);
    }
    if constexpr (kLoopsOf<Unit> > 1) {
      if (runs && ended_ && !failure_) {
        Item item = view(0);
        ended_ = !held.unit.leave(args_, item, Loop<kLoop>{});
        absorb(item);
      }
    }
  }

  GPUQUEUE_FN void settle_if_ended() {
    if (ended_) settle();
  }

  GPUQUEUE_FN u32 take_steps() {
    const u32 taken = taken_;
    steps_sum += taken;
    taken_ = 0;
    const SharedSteps shared = shared_;
    shared_ = {};
    return kSharesOf<Unit> ? taken - shared.own + shared.issued : taken;
  }

  // The loop of the item's next step, or kLoops if there is none.
  GPUQUEUE_FN int next_loop() const { return busy && !ended_ ? held.unit.loop() : kLoopsOf<Unit>; }

 private:
  static constexpr int kLongestCall = 1 << 30;

  const Args& args_;
  const Launch& launch_;
  Flag ended_ = false;
  u32 failure_ = kNoFailure;
  u32 taken_ = 0;
  SharedSteps shared_ = {};

  GPUQUEUE_FN bool is_limited() const { return launch_.max_steps != kNoStepLimit; }

  GPUQUEUE_FN Item admit(i64 row, i64 steps) {
    held.row = row;
    held.steps = steps;
    busy = ended_ = true;
    return view(0);
  }

  GPUQUEUE_FN Item view(int suspend_steps) {
    const int allowed = is_limited() ? int(smaller<i64>(launch_.max_steps - held.steps, kLongestCall)) : kUnlimitedSteps;
    Item item = {};
    item.row = held.row;
    item.first_index = launch_.first_index;
    item.seed = launch_.seed;
    item.slot = held.slot;
    item.earlier_steps = held.steps;
    item.suspend_steps = smaller(allowed, suspend_steps);
    item.allowed_steps = allowed;
    item.nursery = &nursery;
    item.lane_locals = &locals_.fields;
    return item;
  }

  GPUQUEUE_FN void absorb(const Item& item) {
    held.steps += u32(item.steps);
    taken_ += item.steps;
    failure_ = item.failure;
    if (item.failure) ended_ = true;
    if constexpr (kYields<Unit>) found_full |= item.blocked;
    if constexpr (kHasNestedSteps<Unit>) {
      held.paused = item.paused;
      blocked = item.blocked;
    }
  }

  template <int kLoop> GPUQUEUE_FN void run_loops_from(int burst) {
    run_loop<kLoop>(burst);
    if constexpr (kLoop + 1 < kLoopsOf<Unit>) run_loops_from<kLoop + 1>(burst);
  }

  template <int kLoop> GPUQUEUE_FN bool step(Item& item) {
    if constexpr (kLoopsOf<Unit> > 1) return held.unit.step(args_, item, Loop<kLoop>{});
    else return held.unit.step(args_, item);
  }

  // Each call of `step` is one step, so the count is the loop's own counter.
  template <int kLoop> GPUQUEUE_FN void run_flat(int burst) {
    constexpr int kUnroll = GPUQUEUE_WARPS ? kShapeOf<Unit, kLoop>.unroll : 1;  // a CPU does better with one loop exit
    Item item = view(burst);
    if (!is_limited() || item.suspend_steps > 0) {
      // One loop or the other: a remainder loop after the unrolled one would cost an instruction a step.
      if (kUnroll > 1 && item.suspend_steps % kUnroll == 0) take_flat_steps<kLoop, kUnroll>(item);
      else take_flat_steps<kLoop, 1>(item);
    }
    if (GPUQUEUE_UNLIKELY(is_limited() && !ended_ && item.steps == item.allowed_steps)) item.failure = kStepLimit;
    absorb(item);
  }

  // `suspend_steps` must be a positive multiple of kUnroll.
  template <int kLoop, int kUnroll> GPUQUEUE_FN void take_flat_steps(Item& item) {
    ended_ = true;
    GPUQUEUE_ROLLED
    do {
      GPUQUEUE_UNROLL
      for (int copy = 0; copy < kUnroll; ++copy) {
        ++item.steps;
        if constexpr (kUnroll == 1) hide_from_optimizer(item.steps);
        const bool goes_on = step<kLoop>(item);
        // A full arena sets `suspend_steps` to zero. One branch serves both ways out.
        if (!goes_on | (kYields<Unit> && item.suspend_steps == 0)) return void(ended_ = !goes_on);
      }
    } while (item.steps < item.suspend_steps);
    ended_ = false;
  }

  // No inner loop suspends, so lanes stay together with no vote if each makes the same number of calls.
  template <int kLoop> GPUQUEUE_FN void run_straight(int burst) {
    constexpr int kCallSteps = kShapeOf<Unit, kLoop>.straight_steps, kMostOverrun = 4096;
    Item item = view(burst);
    int left = burst;
    ended_ = true;
    GPUQUEUE_ROLLED
    while (item.charge_steps(1) && step<kLoop>(item)) {
      if (((left -= kCallSteps) <= 0) | (item.steps > burst + kMostOverrun)) {
        ended_ = false;
        break;
      }
    }
    absorb(item);
  }

  // A warp's lanes begin each step together, and stop together. One whose inner loops are short would otherwise
  // go on with ever less company. But a ping-pong pass waits for its slowest lane, so there each has its whole burst.
  template <int kLoop> GPUQUEUE_FN void run_nested(int burst, bool runs) {
    constexpr bool kStopsTogether = !kHasChildren<Unit>;
    Item item = view(burst + launch_.inner_slack);
    item.paused = held.paused;
    item.short_stretches = launch_.inner_slack < kShortStretch;
    item.burst = burst;
    Flag goes_on = runs;
    GPUQUEUE_ROLLED
    do {
      share_loops<kLoop>(held.unit, args_, item, goes_on, shared_);
      if (goes_on) {
        if (item.paused || item.charge_steps(1)) {
          item.paused = false;
          ended_ = !step<kLoop>(item);
        }
        goes_on = !ended_ && !item.failure && !item.blocked && (kStopsTogether || item.steps < burst);
      }
    } while (any_lane(goes_on) && !(kStopsTogether && any_lane(item.steps >= burst)));
    if (runs) absorb(item);
  }

  GPUQUEUE_FN void settle() {
    if constexpr (kHasFinish<Unit>) {
      if (!failure_) {
        Item item = view(0);
        held.unit.finish(args_, item);
        absorb(item);
      }
    }
    if (GPUQUEUE_UNLIKELY(failure_)) record_failure();
    steps_max = larger(steps_max, u64(held.steps));
    // The golden-ratio multiplier spreads the sample evenly over any stream, periodic ones too.
    if (GPUQUEUE_UNLIKELY(sampling && u32(held.row) * 0x9e3779b1u <= launch_.sample_below)) record_sample();
    busy = ended_ = false;
  }

  GPUQUEUE_FN void record_failure() const {
    if (launch_.failures) {
      atomic::max(launch_.failures + held.row, failure_);  // a root's descendants may fail at once
      atomic::store(&launch_.counters->any_skipped, u64(1));
    } else {
      atomic::max(&launch_.counters->verdict, ~(u64(held.row) << kCauseBits | failure_));
    }
  }

  GPUQUEUE_FN void record_sample() const {
#ifdef __CUDACC__
    const int bits = 64 - __clzll(held.steps);
#else
    const int bits = held.steps ? 64 - __builtin_clzll(held.steps) : 0;
#endif
    const u64 place = bits > 1 ? u64(held.steps) << (65 - bits) >> (64 - kBinPlaceBits) : 0;
    atomic::add(launch_.counters->histogram + bits, place << 32 | 1);
  }
};

}  // namespace gpuqueue
