// The views as a C++ program makes them, beside the standard library and the CUDA runtime.
#include <algorithm>
#include <vector>

#include "queues/consume.cuh"
#include "sync/conditions.cuh"
#include "sync/ping_pong.cuh"

__global__ void pass(gpuqueue::PingPongQueues<float2> queues, gpuqueue::SyncBlocks barrier, gpuqueue::ConditionSet done) {
  queues.push({1, 2});
  if (queues.swap(barrier)) done.signal(blockIdx.x);
}

cudaError_t launch(float2* arenas, gpuqueue::u64* words) {
  gpuqueue::SyncBlocks barrier{words, 1000000000};
  gpuqueue::PingPongQueues<float2> queues{arenas, words + gpuqueue::kSyncBlocksWords, 64};
  gpuqueue::ConditionSet done{queues.state + gpuqueue::kPingPongWords, 2, 0};
  std::vector<void*> args = {&queues, &barrier, &done};
  return cudaLaunchCooperativeKernel(pass, 2, 32, args.data());
}
