// How a launch of a unit that yields pauses on a full arena, and goes on in the next launch.
//
// A lane that finds the arena full takes no further step. At the end of that burst its warp saves each lane's
// item and the queue's own variables in `launch.parking`, and leaves. The host takes the rows, and launches
// the same grid again with `resuming`, so no item repeats a step. Before it parks, a lane makes at most three
// calls of the unit that add rows past the full size, which is what sizes the arena's margin.
//
// For a unit that does not yield, all of this compiles to nothing.
#pragma once

#include "queues/runner.cuh"

namespace gpuqueue {

template <class Unit> struct ParkedLane {
  static constexpr int kQueueWords = 8;

  Stored<Unit> item;
  u64 busy;
  u64 queue_words[kQueueWords];
};

template <class T> constexpr int kWordsOf = (sizeof(T) + sizeof(u64) - 1) / sizeof(u64);

template <class T> GPUQUEUE_FN void copy_bytes(void* target, const void* source) {
#ifdef __CUDACC__
  memcpy(target, source, sizeof(T));
#else
  __builtin_memcpy(target, source, sizeof(T));
#endif
}

// Call it first, with the variables that say which rows the lane has yet to start. Returns whether they and
// the lane's item were restored.
template <class Unit, class Args, class... State>
GPUQUEUE_FN bool unpark(Runner<Unit, Args>& runner, const Launch& launch, u32 place, State&... state) {
  if constexpr (kYields<Unit>) {
    // The margin is for the lanes that are resident together, so a block that starts late must add no row.
    runner.found_full = atomic::load(&launch.counters->parked) != 0;
    if (launch.resuming) {
      const ParkedLane<Unit>& parked = static_cast<const ParkedLane<Unit>*>(launch.parking)[place];
      runner.busy = Flag(parked.busy);
      if (runner.busy) runner.load(parked.item);
      const u64* words = parked.queue_words;
      ((copy_bytes<State>(&state, words), words += kWordsOf<State>), ...);
      return true;
    }
  }
  return false;
}

// Every lane calls it last, with the same variables: one that is done must resume as one that is done.
template <class Unit, class Args, class... State>
GPUQUEUE_FN void park(const Runner<Unit, Args>& runner, const Launch& launch, u32 place, const State&... state) {
  if constexpr (kYields<Unit>) {
    static_assert((kWordsOf<State> + ...) <= ParkedLane<Unit>::kQueueWords, "raise ParkedLane::kQueueWords");
    ParkedLane<Unit>& parked = static_cast<ParkedLane<Unit>*>(launch.parking)[place];
    parked.busy = runner.busy;
    if (runner.busy) runner.store(parked.item);
    u64* words = parked.queue_words;
    ((copy_bytes<State>(words, &state), words += kWordsOf<State>), ...);
    if (runner.found_full && !atomic::load(&launch.counters->parked)) atomic::max(&launch.counters->parked, u64(1));
#if GPUQUEUE_WARPS
    __threadfence();  // the block that takes this one's place must see `parked`
#endif
  }
}

}  // namespace gpuqueue
