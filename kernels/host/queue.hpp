// The CPU's queue: `launch.capacity` threads claim ranges of items and run each item to its end.
#pragma once

#include "host/team.hpp"
#include "queues/generation.cuh"
#include "queues/parking.cuh"

namespace gpuqueue {

template <class Unit, class Args> class HostThread : public Runner<Unit, Args> {
 public:
  i64 horizon;

  GPUQUEUE_FN HostThread(const Args& args, const Launch& launch, u32 place, LaneLocals<Unit>& locals)
      : Runner<Unit, Args>(args, launch, place, locals), horizon(launch.count), launch_(launch) {}

  // Returns false if the item is blocked instead.
  GPUQUEUE_FN bool run_to_end() {
    do {
      this->advance(kBurst);
      if (GPUQUEUE_UNLIKELY(this->busy || ++unwatched_items_ % kItemsPerWatch == 0)) watch();
    } while (this->busy && !this->blocked && !this->is_full());
    return !this->busy;
  }

  GPUQUEUE_FN void flush() const {
    atomic::add(&launch_.counters->totals[0].steps, this->steps_sum);
    atomic::max(&launch_.counters->totals[0].steps_max, this->steps_max);
  }

 private:
  static constexpr int kBurst = 4096;
  static constexpr u32 kItemsPerWatch = 64;

  const Launch& launch_;
  u32 unwatched_items_ = 0;

  GPUQUEUE_FN void watch() {
    if (atomic::load(launch_.stop_flag)) atomic::store(&launch_.counters->verdict, kStopVerdict);
    horizon = horizon_of(atomic::load(&launch_.counters->verdict), launch_.count);
    this->drop_from(horizon);
    // One thread that parks stops all, or it would stand idle until the stream was dry.
    if constexpr (kYields<Unit>) this->found_full |= atomic::load(&launch_.counters->parked) != 0;
  }
};

// Each thread has its own copies of the arguments. The compiler can then see that no store changes them.
template <class Unit, class Args> void run_ranges(const Args args, const Launch launch, u32 place) {
  constexpr i64 kClaimsPerThread = 64, kLargestClaim = 16384;
  LaneLocals<Unit> locals;
  HostThread<Unit, Args> thread(args, launch, place, locals);
  i64 row = 0, end = 0;
  if (unpark(thread, launch, place, row, end)) thread.run_to_end();
  while (row < thread.horizon && !thread.is_full()) {
    if (!kYields<Unit> || row >= end) {  // a thread that has parked may have rows left
      // Claims shrink toward the end, so that the threads finish together.
      const i64 items = smaller((launch.count - row) / (kClaimsPerThread * launch.capacity) + 1, kLargestClaim);
      row = i64(atomic::add(&launch.counters->cursor, u64(items)));
      end = row + items;
    }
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

// Returns false if the threads could not be started.
template <class Unit, bool kSpawns, class Args> bool run_on_host(const Args& args, const Launch& launch) {
  Team team;
  return team.run(launch.capacity, [&](u32 place) {
    if constexpr (kSpawns) run_passes<Unit>(args, launch, place, team);
    else run_ranges<Unit>(args, launch, place);
  });
}

}  // namespace gpuqueue
