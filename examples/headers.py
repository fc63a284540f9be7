"""The headers on their own, from a plain CuPy module. Needs a GPU: python examples/headers.py

A prefix sum in one launch, chained across blocks by conditions, and Collatz sequences as ping-pong passes
that all run inside one kernel, behind the barrier.
"""

import cupy
import numpy as np

import gpuqueue

BLOCK_THREADS = 128
WALKER = np.dtype([("value", np.uint64), ("start", np.uint32)], align=True)

SOURCE = r"""
#include "sync/conditions.cuh"
#include "sync/ping_pong.cuh"

using namespace gpuqueue;

extern "C" __global__ void prefix_sum(const u64* values, u64* sums, u64 count, u32* tickets,
                                      ConditionSet done) {
  __shared__ u32 tile;
  __shared__ u64 warp_sums[kWarpLanes], earlier_tiles;
  // Tiles go to blocks in the order in which they start, so a block never waits for one that cannot run.
  if (threadIdx.x == 0) tile = atomicAdd(tickets, 1u);
  __syncthreads();

  const u64 first = u64(tile) * blockDim.x, at = first + threadIdx.x;
  const u32 warp = threadIdx.x / kWarpLanes;
  u64 sum = at < count ? values[at] : 0;
  for (u32 gap = 1; gap < kWarpLanes; gap *= 2) {
    const u64 below = __shfl_up_sync(kAllLanes, sum, gap);
    if (lane_id() >= gap) sum += below;
  }
  if (lane_id() == kWarpLanes - 1) warp_sums[warp] = sum;
  if (threadIdx.x == 0) earlier_tiles = tile > 0 && done.wait(tile - 1) ? sums[first - 1] : 0;
  __syncthreads();

  for (u32 other = 0; other < warp; ++other) sum += warp_sums[other];
  if (at < count) sums[at] = earlier_tiles + sum;
  if (threadIdx.x == blockDim.x - 1) done.signal(tile);  // it wrote the sum that the next tile reads
}

struct Walker {
  u64 value;
  u32 start;
};

// A pass takes one step of every sequence that has not reached 1.
extern "C" __global__ void collatz(PingPongQueues<Walker> queues, SyncBlocks barrier, u32* steps) {
  const u32 thread = blockIdx.x * blockDim.x + threadIdx.x;
  for (u32 pass = 0; queues.input_size() > 0; ++pass) {
    for (u64 at = thread; at < queues.input_size(); at += gridDim.x * blockDim.x) {
      const Walker walker = queues[at];
      if (walker.value == 1) steps[walker.start - 1] = pass;
      else queues.push({walker.value % 2 ? 3 * walker.value + 1 : walker.value / 2, walker.start});
    }
    if (!queues.swap(barrier)) return;
  }
}
"""

module = cupy.RawModule(code=SOURCE, options=(f"-I{gpuqueue.include_dir()}",))


def prefix_sum(values: np.ndarray) -> np.ndarray:
    tiles = len(values) // BLOCK_THREADS + 1
    sums, tickets = cupy.zeros(len(values), np.uint64), cupy.zeros(1, np.uint32)
    with gpuqueue.ConditionSet(tiles, timeout_s=5) as done:
        args = (cupy.asarray(values, np.uint64), sums, np.uint64(len(values)), tickets, done.view)
        module.get_function("prefix_sum")((tiles,), (BLOCK_THREADS,), args)
        done.check()
    return sums.get()


def collatz_steps(count: int) -> np.ndarray:
    """The steps that each of 1 to `count` takes to reach 1."""
    walkers = np.zeros(count, WALKER)
    walkers["value"] = walkers["start"] = np.arange(1, count + 1)
    kernel, steps = module.get_function("collatz"), cupy.zeros(count, np.uint32)
    with gpuqueue.PingPongQueues(WALKER, count) as queues, gpuqueue.SyncBlocks(timeout_s=5) as barrier:
        queues.load(walkers)
        blocks = barrier.max_blocks(kernel, BLOCK_THREADS)
        barrier.launch(kernel, blocks, BLOCK_THREADS, (queues.view, barrier.view, steps))
        queues.check()
    return steps.get()


if __name__ == "__main__":
    steps = collatz_steps(10_000)
    print(
        f"The longest sequence up to 10,000 starts at {steps.argmax() + 1:,} and takes {steps.max()} steps."
    )
    print(f"All of them take {prefix_sum(steps)[-1]:,} steps.")
