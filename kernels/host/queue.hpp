// The CPU's queue: `launch.capacity` threads claim ranges of items and run each item to its end.
#pragma once

#include "host/team.hpp"
#include "queues/generation.cuh"
#include "queues/parking.cuh"

namespace gpuqueue {

constexpr int kHostBurst = 4096;
constexpr u32 kHostItemsPerWatch = 64;

// Looks for a stop, and returns the first row that is no longer wanted.
GPUQUEUE_FN i64 watch_on_host(const Launch& launch) {
  if (atomic::load(launch.stop_flag)) atomic::store(&launch.counters->verdict, kStopVerdict);
  return horizon_of(atomic::load(&launch.counters->verdict), launch.count);
}

// Takes the next rows of the stream, given a thread's last. Claims shrink, so that the threads finish together.
GPUQUEUE_FN void claim_on_host(const Launch& launch, i64& row, i64& end) {
  constexpr i64 kClaimsPerThread = 64, kLargestClaim = 16384;
  const i64 items = smaller((launch.count - row) / (kClaimsPerThread * launch.capacity) + 1, kLargestClaim);
  row = i64(atomic::add(&launch.counters->cursor, u64(items)));
  end = row + items;
}

GPUQUEUE_FN void flush_on_host(const Launch& launch, u64 steps_sum, u64 steps_max) {
  atomic::add(&launch.counters->totals[0].steps, steps_sum);
  atomic::max(&launch.counters->totals[0].steps_max, steps_max);
}

// A Runner that lasts from one item to the next, for a unit whose item may have to wait for a later launch.
template <class Unit, class Args> class HostThread : public Runner<Unit, Args> {
 public:
  i64 horizon;

  GPUQUEUE_FN HostThread(const Args& args, const Launch& launch, u32 place, LaneLocals<Unit>& locals)
      : Runner<Unit, Args>(args, launch, place, locals), horizon(launch.count), launch_(launch) {}

  // Returns false if the item is blocked instead.
  GPUQUEUE_FN bool run_to_end() {
    do {
      this->advance(kHostBurst);
      if (GPUQUEUE_UNLIKELY(this->busy || ++unwatched_items_ % kHostItemsPerWatch == 0)) watch();
    } while (this->busy && !this->blocked && !this->is_full());
    return !this->busy;
  }

  GPUQUEUE_FN void flush() const { flush_on_host(launch_, this->steps_sum, this->steps_max); }

 private:
  const Launch& launch_;
  u32 unwatched_items_ = 0;

  GPUQUEUE_FN void watch() {
    horizon = watch_on_host(launch_);
    this->drop_from(horizon);
    // One thread that parks stops all, or it would stand idle until the stream was dry.
    if constexpr (kYields<Unit>) this->found_full |= atomic::load(&launch_.counters->parked) != 0;
  }
};

// Each item has a new Runner, and nothing else is live here, so that a CPU's few registers are left to the unit.
// The arguments are copies. The compiler can then see that no store changes them.
template <class Unit, bool kGuarded, class Args>
__attribute__((noinline)) void run_rows(const Args args, Launch launch, u32 place, i64 row, i64 end, Totals& totals) {
  if constexpr (!kGuarded) launch.max_steps = kNoStepLimit, launch.nulls = nullptr;
  LaneLocals<Unit> locals;
  for (; row < end; ++row) {
    Runner<Unit, Args> runner(args, launch, place, locals);
    runner.start(row);
    do runner.advance(kHostBurst);
    while (GPUQUEUE_UNLIKELY(runner.busy) && row < (end = smaller(end, watch_on_host(launch))));
    totals.steps += runner.steps_sum;
    if (GPUQUEUE_UNLIKELY(runner.steps_max > totals.steps_max)) totals.steps_max = runner.steps_max;
  }
}

template <class Unit, bool kGuarded, class Args> void run_ranges(const Args& args, const Launch& launch, u32 place) {
  Totals totals = {};
  i64 row = 0, end = 0;
  for (;;) {
    if (row >= end) claim_on_host(launch, row, end);
    const i64 stop = smaller(smaller(end, row + kHostItemsPerWatch), watch_on_host(launch));
    if (row >= stop) break;
    run_rows<Unit, kGuarded>(args, launch, place, row, stop, totals);
    row = stop;
  }
  flush_on_host(launch, totals.steps, totals.steps_max);
}

template <class Unit, class Args> void run_yielding_ranges(const Args args, const Launch launch, u32 place) {
  LaneLocals<Unit> locals;
  HostThread<Unit, Args> thread(args, launch, place, locals);
  i64 row = 0, end = 0;
  if (unpark(thread, launch, place, row, end)) thread.run_to_end();
  while (row < thread.horizon && !thread.is_full()) {
    if (row >= end) claim_on_host(launch, row, end);  // a thread that has parked may have rows left
    for (; row < end && row < thread.horizon && !thread.is_full(); ++row) {
      thread.start(row);
      thread.run_to_end();
    }
  }
  park(thread, launch, place, row, end);
  thread.flush();
}

template <class Unit, class Args> void run_passes(const Args args, const Launch launch, u32 place, Team& team) {
  LaneLocals<Unit> locals;
  HostThread<Unit, Args> thread(args, launch, place, locals);
  Generation<Unit, Args> generation(thread, launch, place);
  do {
    bool owes_own = generation.open();
    while (thread.run_to_end()) {
      const u64 position = owes_own ? place : launch.capacity + atomic::add(&generation.counters(0).cursor, u64(1));
      if (position >= (generation.pass ? generation.size : u64(thread.horizon))) break;
      generation.start(position, thread.horizon);
      owes_own = false;
    }
    team.wait();
  } while (generation.close());
  thread.flush();
}

// Returns false if the threads could not be started. Unless kGuarded, there must be no `max_steps` and no `nulls`.
template <class Unit, bool kSpawns, bool kGuarded = true, class Args>
bool run_on_host(const Args& args, const Launch& launch) {
  Team team;
  return team.run(launch.capacity, [&](u32 place) {
    if constexpr (kSpawns) run_passes<Unit>(args, launch, place, team);
    else if constexpr (kYields<Unit>) run_yielding_ranges<Unit>(args, launch, place);
    else run_ranges<Unit, kGuarded>(args, launch, place);
  });
}

}  // namespace gpuqueue
