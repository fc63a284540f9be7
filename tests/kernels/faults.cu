// Kernels with known faults, which the emulator must expose if its other verdicts are to mean anything.
#include "sync/memory.cuh"

extern "C" __global__ void split_collective(unsigned*) {
  if (threadIdx.x < 16) __syncwarp();
  else __syncthreads();
}

extern "C" __global__ void mixed_collectives(unsigned* out) {
  *out = threadIdx.x < 16 ? __ballot_sync(~0u, true) : __shfl_sync(~0u, 1u, 0);
}

extern "C" __global__ void outside_own_mask(unsigned*) { __syncwarp(1); }

extern "C" __global__ void split_barrier(unsigned*) {
  if (threadIdx.x < 32) __syncthreads();
  else __syncthreads();
}

extern "C" __global__ void wait_for_last_block(unsigned* flag) {
  if (blockIdx.x == gridDim.x - 1) gpuqueue::store_release(flag, 1u);
  while (!gpuqueue::load_acquire(flag)) {}
}

extern "C" __global__ void lose_updates(unsigned* count) {
  if (threadIdx.x == 0) gpuqueue::store_relaxed(count, gpuqueue::load_relaxed(count) + 1);
}

extern "C" __global__ void share_in_block(unsigned* seen, unsigned waits) {
  __shared__ unsigned owner;
  if (threadIdx.x == 0) owner = blockIdx.x;
  if (waits) __syncthreads();
  seen[blockIdx.x * blockDim.x + threadIdx.x] = owner;
}
