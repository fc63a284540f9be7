// A Runner on a GPU lane, with the duties that its warp shares: lane statistics, watching for a stop, and
// flushing sums. All 32 lanes of a warp must call each method together.
#pragma once

#include "queues/runner.cuh"
#include "sync/memory.cuh"
#include "sync/warp.cuh"
#include "unit/tally.cuh"

namespace gpuqueue {

// Short items can end in `run_to_end` with no look at the verdict, so its callers must watch this often.
constexpr int kFetchesPerWatch = 128;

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

template <class Unit, class Args> class Lane : public Runner<Unit, Args> {
 public:
  i64 horizon;  // as the warp last saw it

  GPUQUEUE_FN Lane(const Args& args, const Launch& launch, u32 slot)
      : Runner<Unit, Args>(args, launch, slot), horizon(launch.count), launch_(launch) {
#ifdef __CUDACC__
    GPUQUEUE_ROLLED
    for (u32 cell = 0; cell < launch.lane_cells; ++cell) lane_cell<u64>(cell) = 0;
#endif
  }

  GPUQUEUE_FN void count_fetch() { ++warp_fetches_; }

  GPUQUEUE_FN void run_burst(int burst) { warp_steps_ += warp_max(this->advance(burst)); }

  // A burst, and after every round of them a look at the verdict.
  GPUQUEUE_FN void run_watched_burst() {
    run_burst(launch_.burst);
    if (GPUQUEUE_UNLIKELY(++unwatched_bursts_ == launch_.round_bursts)) {
      unwatched_bursts_ = 0;
      watch();
    }
  }

  // Starts `row` on the lanes that have one, and returns when all are done. No lane may be busy.
  GPUQUEUE_FN void run_to_end(i64 row, bool has_row) {
    count_fetch();
    this->busy = false;  // as it is already, but the compiler cannot tell
    if constexpr (kUnrollOf<Unit> > 1) {
      // Items of a few tiny steps end in this straight line, where their counts are known to be small.
      u32 taken = 0;
      if (has_row) {
        this->start(row);
        taken = this->template advance<1>(kFirstBurst);
      }
      warp_steps_ += warp_max(taken);
    } else {
      if (has_row) this->start(row);
    }
    while (__any_sync(kAllLanes, this->busy)) run_watched_burst();
  }

  GPUQUEUE_FN void watch() {
    u64 verdict = 0;
    if (lane_id() == 0) verdict = read_verdict();
    horizon = horizon_of(__shfl_sync(kAllLanes, verdict, 0), launch_.count);
    this->drop_from(horizon);
  }

  // Call it once, last.
  GPUQUEUE_FN void flush() const {
    const u32 warp = grid_thread() / kWarpLanes;
    const u64 steps = warp_sum(this->steps_sum), steps_max = warp_max(this->steps_max);
    if (lane_id() == 0 && (warp_fetches_ || warp_steps_)) {
      Totals& totals = launch_.counters->totals[warp % kTotalsShards];
      atomic::add(&totals.steps, steps);
      atomic::max(&totals.steps_max, steps_max);
      atomic::add(&totals.warp_steps, warp_steps_);
      atomic::add(&totals.warp_fetches, u64(warp_fetches_));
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
  static constexpr int kFirstBurst = 16;
  static constexpr u64 kStopFlagPeriodNs = 1000000;

  const Launch& launch_;
  u64 warp_steps_ = 0;
  u32 warp_fetches_ = 0;
  u32 unwatched_bursts_ = 0;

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
