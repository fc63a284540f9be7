// The queues, for a stream of your own, from inside a kernel of your own.
//
//   struct Stream {
//     struct Item { __device__ bool step(const Stream&); };         // true if it needs another step
//     __device__ long long size() const;
//     __device__ void get(long long index, Item& item, unsigned slot) const;
//   };
//   __global__ void run(Stream stream, gpuqueue::Counters* zeroed) {
//     gpuqueue::consume<gpuqueue::Kind::kThreads>(stream, gpuqueue::Queue{zeroed});
//   }
//
// No two running items share a slot, so a slot can index working memory.
#pragma once

#include "queues/inplace.cuh"
#include "queues/multipass.cuh"
#include "queues/threads.cuh"
#include "queues/warps.cuh"

namespace gpuqueue {

enum class Kind { kInplace, kWarps, kThreads, kMultipass };

struct Queue {
  Counters* counters;     // zeroed before each launch
  void* spare = nullptr;  // kSpareBytesPerThread for each thread: kMultipass needs it, kThreads gains by it
  u32 capacity = ~0u;     // the most items that run at once, at least 1; the grid's threads bound it too
  float min_utilization = 0.75f;
  u32 burst = 16;  // the steps between two votes; a pass of kMultipass runs 16 bursts
  u32 claim = 32;  // the items that a warp claims with one atomic
};

template <class Stream> struct StreamUnit {
  typename Stream::Item work;

  GPUQUEUE_FN bool start(const Stream& stream, Item& item) {
    stream.get(item.row, work, item.slot);
    return true;
  }
  GPUQUEUE_FN bool step(const Stream& stream, Item&) { return work.step(stream); }
};

template <class Stream> constexpr u64 kSpareBytesPerThread = 2 * sizeof(Stored<StreamUnit<Stream>>);

// Every thread of a one-dimensional grid must call it, in blocks of whole warps. kMultipass needs a grid that
// is resident, and is the one kind that changes an item's slot: given `move(item, from_slot, to_slot)`, it
// calls that at each change, and its slots are below twice the capacity.
template <Kind kKind, class Stream, class Mover = KeepSlots>
GPUQUEUE_FN void consume(const Stream& stream, const Queue& queue, Mover move = {}) {
  using Unit = StreamUnit<Stream>;
  Launch launch;
  launch.counters = queue.counters;
  launch.count = stream.size();
  launch.spare = queue.spare;
  launch.capacity = smaller(queue.capacity, gridDim.x * blockDim.x);
  launch.burst = larger(queue.burst, 1u);
  launch.claim = larger<u32>(queue.claim, kWarpLanes);
  launch.max_idle_lanes = u32((1 - queue.min_utilization) * kWarpLanes);

  if constexpr (kKind == Kind::kInplace) run_inplace<Unit>(stream, launch);
  else if constexpr (kKind == Kind::kWarps) run_warps<Unit>(stream, launch);
  else if constexpr (kKind == Kind::kThreads) run_threads<Unit>(stream, launch);
  else if constexpr (kSameType<Mover, KeepSlots>) run_multipass<Unit>(stream, launch);
  else run_multipass<Unit>(stream, launch, [&](Unit& unit, u32 from, u32 to) { move(unit.work, from, to); });
}

struct QueueStats {
  double fetch_utilization;  // the share of lanes that took an item when their warp fetched
  double lane_utilization;   // the share of lanes that were busy while their warp ran steps
  double steps_mean;
  u64 steps_max;
};

// The figures of a launch that has ended, over a stream of `items`.
GPUQUEUE_FN QueueStats read_stats(const Counters& counters, i64 items) {
  Totals sum = {};
  for (const Totals& shard : counters.totals) {
    sum.steps += shard.steps;
    sum.steps_max = larger(sum.steps_max, shard.steps_max);
    sum.warp_steps += shard.warp_steps;
    sum.warp_fetches += shard.warp_fetches;
  }
  if (items == 0) return {};
  return {double(items) / double(sum.warp_fetches * kWarpLanes), double(sum.steps) / double(sum.warp_steps * kWarpLanes),
          double(sum.steps) / double(items), sum.steps_max};
}

}  // namespace gpuqueue
