// Kernels that exercise kernels/sync/.
#include "sync/conditions.cuh"
#include "sync/ping_pong.cuh"

using namespace gpuqueue;

__device__ u32 block_number() { return (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }
__device__ u32 block_threads() { return blockDim.x * blockDim.y * blockDim.z; }
__device__ u32 grid_threads() { return gridDim.x * gridDim.y * gridDim.z * block_threads(); }
__device__ u32 thread_number() {
  return block_number() * block_threads() + (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

extern "C" __global__ void describe_warp(const u64* values, u64* rows) {
  u64 value = values[threadIdx.x], swapped = 7;
  u64* row = rows + 7 * threadIdx.x;
  row[0] = lane_id();
  row[1] = lanes_below();
  row[2] = warp_max(u32(value));
  row[3] = warp_sum(u32(value));
  row[4] = warp_max(value);
  row[5] = warp_sum(value);
  swap(value, swapped);
  row[6] = swapped - value;
}

// Lanes reserve unequal numbers of times, from two branches, and on two counters within one branch.
extern "C" __global__ void reserve_divergently(u64* counters, u32* takers, u64 room) {
  const u32 thread = thread_number();
  for (u32 turn = 0; turn < thread % 4; ++turn) {
    const u32 which = thread / 4 % 2;
    if (thread % 3) atomicAdd(takers + which * room + reserve_one(counters + which), 1u);
    else atomicAdd(takers + reserve_one(counters), 1u);
  }
}

// Each round, every thread takes over the value of the thread one block further on, plus one.
extern "C" __global__ void pass_along(SyncBlocks barrier, u32* cells, u32 rounds) {
  const u32 threads = grid_threads(), thread = thread_number();
  for (u32 round = 0; round < rounds; ++round) {
    cells[(round + 1) % 2 * threads + thread] = cells[round % 2 * threads + (thread + block_threads()) % threads] + 1;
    if (!barrier.wait()) return;
  }
}

// The last block leaves after the first wait. Each thread records its answers as bits.
extern "C" __global__ void desert_barrier(SyncBlocks barrier, u32* answers, u32 waits) {
  for (u32 wait = 0; wait < waits; ++wait) {
    if (wait == 1 && blockIdx.x == gridDim.x - 1) return;
    if (barrier.wait()) answers[thread_number()] |= 1u << smaller(wait, 31u);
  }
}

// Block b waits for block b + 1, against the order in which blocks start.
extern "C" __global__ void chain_backwards(ConditionSet ready, u64* sums) {
  const u32 block = blockIdx.x;
  if (threadIdx.x != 0) return;
  const bool last = block == gridDim.x - 1;
  if (!last && !ready.wait(block + 1)) return;
  sums[block] = block + (last ? 0 : sums[block + 1]);
  ready.signal(block);
}

extern "C" __global__ void gather_signals(ConditionSet ready, u64* seen) {
  ready.signal(0, 2);
  if (thread_number() != 0) return;
  seen[0] = ready.wait(0, 2 * grid_threads());
  seen[1] = ready.value(0);
  ready.set(1, 1ull << 40);
  seen[2] = ready.test(1, 1ull << 40);
  seen[3] = ready.test(1, (1ull << 40) + 1);
  seen[4] = ready.wait_for(1, 5, 1000);
  seen[5] = ready.wait_for(2, 1, 100000);
}

extern "C" __global__ void wait_in_vain(ConditionSet ready, u32* answers) {
  if (threadIdx.x == 0) answers[blockIdx.x] = 1 + ready.wait(0);
}

struct Node {
  u8 depth;
  u64 number;
};

// Node n of a binary tree has the children 2n and 2n + 1.
__device__ void branch(const PingPongQueues<Node>& queues, u32* visits, u64 nodes, u32* refusals) {
  for (u64 at = thread_number(); at < queues.input_size(); at += grid_threads()) {
    const Node node = queues[at];
    atomicAdd(visits + node.number, 1u + node.depth);
    for (u64 child = 2 * node.number; child < smaller(2 * node.number + 2, nodes); ++child)
      if (!queues.push({u8(node.depth + 1), child})) atomicAdd(refusals, 1u);
  }
}

extern "C" __global__ void branch_once(PingPongQueues<Node> queues, u32* visits, u64 nodes, u32* refusals) {
  branch(queues, visits, nodes, refusals);
}

extern "C" __global__ void branch_passes(PingPongQueues<Node> queues, u32* visits, u64 nodes, u32* refusals,
                                         SyncBlocks barrier, u32 most_passes) {
  for (u32 pass = 0; pass < most_passes && queues.input_size(); ++pass) {
    branch(queues, visits, nodes, refusals);
    if (!queues.swap(barrier)) return;
  }
}

extern "C" __global__ void count_down(PingPongQueues<u32> queues, SyncBlocks barrier, u64* sum) {
  while (queues.input_size()) {
    const u32 from_end = grid_threads() - 1 - thread_number();
    if (from_end < queues.input_size()) {
      atomicAdd(sum, u64(queues[from_end]));
      if (queues[from_end]) queues.push(queues[from_end] - 1);
    }
    if (!queues.swap(barrier)) return;
  }
}
