// A user's own stream and mover, on the public header alone.
#include "queues/consume.cuh"

// Item i sums 1 to lengths[i] in its slot's working memory.
struct Sums {
  const long long* lengths;
  long long* results;
  long long* memory;
  long long count;

  struct Item {
    long long index, left;
    unsigned slot;

    __device__ bool step(const Sums& stream) {
      stream.memory[slot] += left;
      if (--left > 0) return true;
      stream.results[index] += stream.memory[slot];
      return false;
    }
  };

  __device__ long long size() const { return count; }
  __device__ void get(long long index, Item& item, unsigned slot) const {
    item = {index, lengths[index], slot};
    memory[slot] = 0;
  }
};

struct MoveSum {
  long long* memory;
  unsigned* moves;

  __device__ void operator()(Sums::Item& item, unsigned from_slot, unsigned to_slot) const {
    memory[to_slot] = memory[from_slot];
    item.slot = to_slot;
    atomicAdd(moves, 1u);
  }
};

static_assert(sizeof(gpuqueue::Counters) <= 4096 && gpuqueue::kSpareBytesPerThread<Sums> <= 128,
              "test_consume.py sizes these");

extern "C" __global__ void run(Sums stream, gpuqueue::Counters* counters, char* spare, unsigned capacity,
                               unsigned kind, unsigned* moves) {
  using gpuqueue::Kind;
  gpuqueue::Queue queue{counters, spare, capacity};
  queue.burst = 2;
  if (kind == 0) gpuqueue::consume<Kind::kInplace>(stream, queue);
  if (kind == 1) gpuqueue::consume<Kind::kWarps>(stream, queue);
  if (kind == 2) gpuqueue::consume<Kind::kThreads>(stream, queue);
  if (kind == 3) gpuqueue::consume<Kind::kMultipass>(stream, queue);
  if (kind == 4) gpuqueue::consume<Kind::kMultipass>(stream, queue, MoveSum{stream.memory, moves});
}

extern "C" __global__ void report(const gpuqueue::Counters* counters, long long items, double* figures) {
  const gpuqueue::QueueStats stats = gpuqueue::read_stats(*counters, items);
  figures[0] = stats.fetch_utilization;
  figures[1] = stats.lane_utilization;
  figures[2] = stats.steps_mean;
  figures[3] = double(stats.steps_max);
}
