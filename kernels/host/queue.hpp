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

// One thread that parks stops all, or it would stand idle until the stream was dry.
template <class Unit, class Args> GPUQUEUE_FN bool must_park_on_host(Runner<Unit, Args>& runner, const Launch& launch) {
  if constexpr (kYields<Unit>) runner.found_full |= atomic::load(&launch.counters->parked) != 0;
  return runner.is_full();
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
    must_park_on_host(*this, launch_);
  }
};

// Each item has a new Runner, and nothing else is live here, so that a CPU's few registers are left to the unit.
// The arguments are copies. The compiler can then see that no store changes them.
// Returns false if the thread has parked, with the rest of its claim.
template <class Unit, bool kGuarded, class Args>
__attribute__((noinline)) bool run_rows(const Args args, Launch launch, u32 place, i64 row, i64 end, i64 claim_end,
                                        Totals& totals) {
  if constexpr (!kGuarded) launch.max_steps = kNoStepLimit, launch.nulls = nullptr;
  LaneLocals<Unit> locals;
  for (; row < end; ++row) {
    Runner<Unit, Args> runner(args, launch, place, locals);
    runner.start(row);
    do runner.advance(kHostBurst);
    while (GPUQUEUE_UNLIKELY(runner.busy) && row < (end = smaller(end, watch_on_host(launch))) &&
           !must_park_on_host(runner, launch));
    totals.steps += runner.steps_sum;
    if (GPUQUEUE_UNLIKELY(runner.steps_max > totals.steps_max)) totals.steps_max = runner.steps_max;
    if (GPUQUEUE_UNLIKELY(runner.is_full())) {
      park(runner, launch, place, row + 1, claim_end);
      return false;
    }
  }
  return true;
}

template <class Unit, bool kGuarded, class Args> void run_ranges(const Args& args, const Launch& launch, u32 place) {
  Totals totals = {};
  i64 row = 0, end = 0;
  LaneLocals<Unit> locals;
  HostThread<Unit, Args> thread(args, launch, place, locals);  // only for an item that an earlier launch parked
  if constexpr (kYields<Unit>) {
    if (unpark(thread, launch, place, row, end)) thread.run_to_end();
    thread.flush();
  }
  for (;;) {
    if (row >= end) claim_on_host(launch, row, end);
    const i64 stop = smaller(smaller(end, row + kHostItemsPerWatch), watch_on_host(launch));
    if (must_park_on_host(thread, launch) || row >= stop) {
      park(thread, launch, place, row, end);
      break;
    }
    if (!run_rows<Unit, kGuarded>(args, launch, place, row, stop, end, totals)) break;
    row = stop;
  }
  flush_on_host(launch, totals.steps, totals.steps_max);
}

template <class Unit, class Args> void run_passes(const Args args, const Launch launch, u32 place, Team& team) {
  LaneLocals<Unit> locals;
  HostThread<Unit, Args> thread(args, launch, place, locals);
  Generation<Unit, Args> generation(thread, launch, place);
  generation.unpark();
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
  generation.park();
  thread.flush();
}

// Returns false if the threads could not be started. Unless kGuarded, there must be no `max_steps` and no `nulls`.
template <class Unit, bool kSpawns, bool kGuarded = true, class Args>
bool run_on_host(const Args& args, const Launch& launch) {
  Team team;
  return team.run(launch.capacity, [&](u32 place) {
    if constexpr (kSpawns) run_passes<Unit>(args, launch, place, team);
    else run_ranges<Unit, kGuarded>(args, launch, place);
  });
}

}  // namespace gpuqueue
