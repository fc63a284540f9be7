// One ping-pong pass of a unit that spawns, on a GPU and on the host.
//
// Pass 0 runs the stream's items, and each later pass the children of the one before. An item that finds the
// arena full stays in its lane, blocked, while the others finish the pass. The lanes then park in
// `launch.spare` and the launch ends. The host grows the arena, lowers the size to the old capacity and
// launches again with `resuming`, so no item repeats a step.
#pragma once

#include "queues/pass_log.cuh"
#include "queues/runner.cuh"

namespace gpuqueue {

template <class Unit> struct Parked {
  Stored<Unit> item;
  bool busy;
};

template <class Unit, class Args> class Generation {
  static_assert(kHasNestedSteps<Unit>, "a unit that spawns must set kNestedSteps");

 public:
  u64 pass = 0;
  u64 size;

  GPUQUEUE_FN Generation(Runner<Unit, Args>& runner, const Launch& launch, u32 place)
      : size(launch.count), runner_(runner), launch_(launch), place_(place), resumed_(launch.resuming) {
    if (resumed_) {
      // Thread 0 rewrites this word as it opens the pass, but with the same value.
      pass = atomic::load(&launch.counters->passes) - 1;
      turn_ = pass % 3;
      if (pass) size = counters(0).size;
    }
  }

  // Call `unpark` before the first pass and `park` after the last. Their branches must stay apart from those
  // that set `pass` and `size`, or ptxas no longer sees that a warp shares them, which costs ten registers.
  GPUQUEUE_FN void unpark() const {
    if (!resumed_ || place_ >= launch_.capacity || !parked().busy) return;
    runner_.load(parked().item);
    runner_.busy = true;
  }

  GPUQUEUE_FN void park() const {
    if (size == 0 || place_ >= launch_.capacity) return;
    parked().busy = runner_.busy;
    if (runner_.busy) runner_.store(parked().item);
  }

  GPUQUEUE_FN PassCounters& counters(int passes_ahead) const {
    const u32 turn = turn_ + passes_ahead;
    return launch_.counters->pass[turn < 3 ? turn : turn - 3];
  }

  // Returns whether this lane still owes the item at its own place. The rest are claimed from `cursor`.
  GPUQUEUE_FN bool open() {
    if (place_ == 0) open_pass(launch_, pass, size, counters(2));
    const bool odd = pass % 2;
    runner_.sampling = pass == 0;
    runner_.nursery = {odd ? launch_.arenas[0] : launch_.arenas[1],
                       odd ? launch_.arena_capacities[0] : launch_.arena_capacities[1], &counters(1).size};
    return !resumed_ && place_ < launch_.capacity;
  }

  GPUQUEUE_FN void start(u64 position, i64 horizon) const {
    if (pass == 0) {
      if (i64(position) < horizon) runner_.start(i64(position));
    } else {
      const void* arena = pass % 2 ? launch_.arenas[1] : launch_.arenas[0];
      const Spawned<typename Unit::Child> spawned = static_cast<const Spawned<typename Unit::Child>*>(arena)[position];
      if (spawned.row < horizon) runner_.start(spawned);
    }
  }

  // Call it after the barrier. Returns whether another pass follows in this launch.
  GPUQUEUE_FN bool close() {
    // The barrier orders this plain load, and the L1 cache then serves a whole block with one request.
    size = counters(1).size;
    if (size > runner_.nursery.capacity) return false;
    if (place_ == 0) atomic::add(&launch_.counters->spawned, size);
    ++pass;
    turn_ = turn_ == 2 ? 0 : turn_ + 1;
    resumed_ = false;
    return size != 0;
  }

 private:
  Runner<Unit, Args>& runner_;
  const Launch& launch_;
  u32 place_;
  u32 turn_ = 0;  // pass % 3
  bool resumed_;

  GPUQUEUE_FN Parked<Unit>& parked() const { return static_cast<Parked<Unit>*>(launch_.spare)[place_]; }
};

}  // namespace gpuqueue
