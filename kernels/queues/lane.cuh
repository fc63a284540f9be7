// A Runner on a GPU lane, with the duties that its warp shares: lane statistics, watching for a stop, and
// flushing sums. All 32 lanes of a warp must call each method together.
#pragma once

#include "queues/parking.cuh"
#include "sync/memory.cuh"
#include "sync/warp.cuh"
#include "unit/tally.cuh"

namespace gpuqueue {

GPUQUEUE_FN u32 grid_thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

// The lanes of this warp whose place is below the capacity: a run of low bits, empty for a surplus warp.
GPUQUEUE_FN u32 usable_lanes(u32 place, const Launch& launch) {
  return __ballot_sync(kAllLanes, place < launch.capacity);
}

// Claims `items` rows for the warp with one atomic, and returns the first to every lane.
GPUQUEUE_FN i64 claim_rows(const Launch& launch, u32 items) {
  u64 first = 0;
  if (lane_id() == 0) first = atomic::add(&launch.counters->cursor, u64(items));
  return i64(__shfl_sync(kAllLanes, first, 0));
}

// An item that is tried on the side would overwrite the Locals of the one that its lane holds.
template <class Unit>
constexpr bool kMaySprint =
    kIsRepeatable<Unit> && !kHasNestedSteps<Unit> && !kHasLocals<Unit> && kLoopsOf<Unit> == 1 && kUnrollOf<Unit> > 1;
template <class Unit> constexpr int kSprintSteps = kUnrollOf<Unit> < 8 ? 2 * kUnrollOf<Unit> : 16;

template <class Unit, class Args> class Lane : public Runner<Unit, Args> {
 public:
  i64 horizon;  // as the warp last saw it

  GPUQUEUE_FN Lane(const Args& args, const Launch& launch, u32 slot, LaneLocals<Unit>& locals)
      : Runner<Unit, Args>(args, launch, slot, locals), horizon(launch.count), args_(args), launch_(launch) {
    if (grid_thread() == 0) launch.counters->began_ns = clock_ns();
#ifdef __CUDACC__
    GPUQUEUE_ROLLED
    for (u32 cell = 0; cell < launch.lane_cells; ++cell) lane_cell<u64>(cell) = 0;
#endif
  }

  GPUQUEUE_FN void count_fetch() { ++warp_fetches_; }

  GPUQUEUE_FN bool must_park() const { return kYields<Unit> && __any_sync(kAllLanes, this->found_full); }

  // A burst of each of the unit's `loops`, a mask. While the warp runs one, the lanes in another count as idle.
  GPUQUEUE_FN void run_burst(int burst, u32 loops = kAllLoops) {
    if constexpr (kLoopsOf<Unit> > 1) {
      run_loops_from<0>(burst, loops);
      this->settle_if_ended();
      if constexpr (kHasNestedSteps<Unit>) warp_steps_ += warp_max(this->take_steps());
    } else {
      warp_steps_ += warp_max(this->advance(burst));
    }
  }

  // The first loop that any lane is in, or kLoops if there is none.
  GPUQUEUE_FN int lowest_loop() const { return kLoopsOf<Unit> - warp_max(u32(kLoopsOf<Unit> - this->next_loop())); }

  // A burst, and after every round of them a look at the verdict.
  GPUQUEUE_FN void run_watched_burst(u32 loops = kAllLoops) {
    run_burst(launch_.burst, loops);
    if (GPUQUEUE_UNLIKELY(++unwatched_bursts_ == launch_.round_bursts)) {
      unwatched_bursts_ = 0;
      watch();
    }
  }

  // Returns the steps that the warp issued.
  GPUQUEUE_FN u64 run_to_end() {
    const u64 before = warp_steps_;
    do run_watched_burst(loops_in_step());
    while (__any_sync(kAllLanes, this->busy) && !must_park());
    return warp_steps_ - before;
  }

  // Runs `row` on each lane if all 32 items are brief, and otherwise returns false with nothing done.
  GPUQUEUE_FN bool sprint(i64 row) {
    Runner<Unit, Args> sprinter(args_, launch_, this->held.slot, this->locals_);
    const bool is_brief = sprinter.template try_whole<kSprintSteps<Unit>>(row) && !this->is_full();
    if (GPUQUEUE_UNLIKELY(!__all_sync(kAllLanes, is_brief))) return false;
    count_sprint(sprinter.advance(0), 0);
    this->found_full |= sprinter.is_full();
    return true;
  }

  // Runs `row` on the side, on the lanes that have one, if it is brief. Returns the lanes where it is not.
  GPUQUEUE_FN u32 run_if_brief(i64 row, bool has_row) {
    Runner<Unit, Args> sprinter(args_, launch_, this->held.slot, this->locals_);
    const bool is_brief = has_row && !this->is_full() && sprinter.template try_whole<kSprintSteps<Unit>>(row);
    const u32 long_lanes = __ballot_sync(kAllLanes, has_row && !is_brief);
    count_sprint(is_brief ? sprinter.advance(0) : 0, long_lanes ? kSprintSteps<Unit> : 0);
    this->found_full |= sprinter.is_full();
    return long_lanes;
  }

  GPUQUEUE_FN void watch() {
    u64 verdict = 0;
    if (lane_id() == 0) verdict = read_verdict();
    horizon = horizon_of(__shfl_sync(kAllLanes, verdict, 0), launch_.count);
    this->drop_from(horizon);
  }

  // Call it once, last.
  GPUQUEUE_FN void flush() {
    // Steps in `start` or `finish` are taken with the next burst of a loop, and there may have been none.
    if constexpr (kLoopsOf<Unit> > 1 && !kHasNestedSteps<Unit>) warp_steps_ += warp_max(this->take_steps());
    const u32 warp = grid_thread() / kWarpLanes;
    const u64 steps = warp_sum(this->steps_sum), steps_max = larger<u64>(warp_max(this->steps_max), sprint_steps_max_);
    if (lane_id() == 0 && (warp_fetches_ || warp_steps_)) {
      Totals& totals = launch_.counters->totals[warp % kTotalsShards];
      atomic::add(&totals.steps, steps);
      atomic::max(&totals.steps_max, steps_max);
      atomic::add(&totals.warp_steps, warp_steps_);
      atomic::add(&totals.warp_fetches, u64(warp_fetches_));
      atomic::max(&totals.ended_ns, clock_ns());
    }
#ifdef __CUDACC__
    u64* sums = launch_.lane_cell_sums + warp % kLaneCellReplicas * kLaneCells;
    GPUQUEUE_ROLLED
    for (u32 cell = 0; cell < launch_.lane_cells; ++cell) {
      if (launch_.lane_float_cells >> cell & 1) flush_cell(reinterpret_cast<f64*>(sums) + cell, lane_cell<f64>(cell));
      else flush_cell(sums + cell, lane_cell<u64>(cell));
    }
#endif
  }

 private:
  static constexpr u64 kStopFlagPeriodNs = 1000000;
  static constexpr u32 kAllLoops = ~0u;

  const Args& args_;
  const Launch& launch_;
  u64 warp_steps_ = 0;
  u32 warp_fetches_ = 0;
  u32 sprint_steps_max_ = 0;
  u32 unwatched_bursts_ = 0;

  template <int kLoop> GPUQUEUE_FN void run_loops_from(int burst, u32 loops) {
    if (loops >> kLoop & 1) {
      this->template run_loop<kLoop>(burst);
      warp_steps_ += warp_max(this->take_steps());
    }
    if constexpr (kLoop + 1 < kLoopsOf<Unit>) run_loops_from<kLoop + 1>(burst, loops);
  }

  // As in a plain kernel, lanes wait at the end of a loop for the others. But once in a round all go on, so that
  // an item that never ends cannot hide the failure of another.
  GPUQUEUE_FN u32 loops_in_step() const {
    if constexpr (kLoopsOf<Unit> > 1) {
      if (unwatched_bursts_ + 1 != launch_.round_bursts) return 1u << lowest_loop();
    }
    return kAllLoops;
  }

  GPUQUEUE_FN void count_sprint(u32 steps, u32 discarded_steps) {
    const u32 most_steps = warp_max(steps);
    count_fetch();
    this->steps_sum += steps;
    warp_steps_ += larger(most_steps, discarded_steps);
    sprint_steps_max_ = larger(sprint_steps_max_, most_steps);
  }

  // The stop flag is in host memory, so that setting it needs no CUDA call, which a running kernel could
  // block. Reading it crosses the bus, so one warp does that in each period and tells the others.
  GPUQUEUE_FN u64 read_verdict() const {
    Counters& counters = *launch_.counters;
    const u64 verdict = atomic::load(&counters.verdict);
    if (!launch_.stop_flag) return verdict;
    const u64 read_ns = atomic::load(&counters.stop_flag_read_ns), now_ns = clock_ns();
    if (i64(now_ns - read_ns) < i64(kStopFlagPeriodNs)) return verdict;
    if (atomic::swap_if_bits_equal(&counters.stop_flag_read_ns, read_ns, now_ns) != read_ns) return verdict;
    if (!atomic::load(launch_.stop_flag)) return verdict;
    atomic::store(&counters.verdict, kStopVerdict);
    return kStopVerdict;
  }

  template <class T> static GPUQUEUE_FN void flush_cell(T* sum, T value) {
    value = warp_sum(value);
    if (lane_id() == 0 && value != 0) atomic::add(sum, value);
  }
};

}  // namespace gpuqueue
