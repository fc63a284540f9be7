"""The yardstick for shortest paths: a CuPy frontier loop, with one launch and one read-back a pass."""

import cupy
import cupyx
import numpy as np

from examples.paths_frontier import WHOLE_UNREACHED, Graph

BLOCK_THREADS = 256

# A block shares the edges of a hub, a warp those of a middling vertex, and a thread takes the rest alone
# (Merrill, Garland and Grimshaw, 2012). A vertex enters a frontier once, and a warp pushes with one atomic.
SOURCE = r"""
extern "C" __global__ void advance(const unsigned* starts, const unsigned* targets, const int* weights,
                                   int weighted, int* distances, int* stamps, const unsigned* frontier,
                                   int size, unsigned* next, int* sizes, int pass) {
  const unsigned lane = threadIdx.x % 32;
  auto relax = [&](unsigned edge, int distance) {
    const unsigned end = targets[edge];
    const int offer = distance + (weighted ? weights[edge] : 1);
    if (offer >= distances[end] || offer >= atomicMin(distances + end, offer)) return;
    if (weighted && atomicExch(stamps + end, pass) == pass) return;
    const unsigned peers = __activemask(), rank = __popc(peers & ((1u << lane) - 1));
    int place = 0;
    if (rank == 0) place = atomicAdd(sizes + pass % 2, __popc(peers));
    next[__shfl_sync(peers, place, __ffs(peers) - 1) + rank] = end;
  };

  const int at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at == 0) sizes[1 - pass % 2] = 0;
  unsigned first = 0, last = 0;
  int distance = 0;
  if (at < size) {
    const unsigned vertex = frontier[at];
    first = starts[vertex], last = starts[vertex + 1], distance = distances[vertex];
  }

  __shared__ unsigned owner, hub_first, hub_last;
  __shared__ int hub_distance;
  while (__syncthreads_or(last - first >= blockDim.x)) {
    if (last - first >= blockDim.x) owner = threadIdx.x;
    __syncthreads();
    if (owner == threadIdx.x) hub_first = first, hub_last = last, hub_distance = distance, first = last;
    __syncthreads();
    for (unsigned edge = hub_first + threadIdx.x; edge < hub_last; edge += blockDim.x)
      relax(edge, hub_distance);
  }
  while (const unsigned wanting = __ballot_sync(~0u, last - first >= 32)) {
    const int leader = __ffs(wanting) - 1;
    const unsigned from = __shfl_sync(~0u, first, leader), to = __shfl_sync(~0u, last, leader);
    const int base = __shfl_sync(~0u, distance, leader);
    if (lane == leader) first = last;
    for (unsigned edge = from + lane; edge < to; edge += 32) relax(edge, base);
  }
  for (unsigned edge = first; edge < last; ++edge) relax(edge, distance);
}
"""


class FrontierLoop:
    """For a graph on the GPU, with whole weights. Its buffers are made once."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._vertices = len(graph.starts) - 1
        self._advance = cupy.RawKernel(SOURCE, "advance")
        self._frontiers = [cupy.empty(self._vertices, np.uint32) for _ in range(2)]
        self._host_sizes = cupyx.empty_pinned(2, np.int32)
        self.passes = 0

    def search(self, source: int) -> cupy.ndarray:
        distances = cupy.full(self._vertices, WHOLE_UNREACHED, np.int32)
        stamps, sizes = cupy.zeros(self._vertices, np.int32), cupy.zeros(2, np.int32)
        frontier, following = self._frontiers
        distances[source], frontier[0] = 0, source
        starts, targets, weights, _ = self._graph
        fixed = (starts, targets, weights, np.int32(len(weights) > 0), distances, stamps)
        host_address = self._host_sizes.ctypes.data
        size, passes = np.int32(1), 0
        while size:
            passes += 1
            blocks = (int(size) + BLOCK_THREADS - 1) // BLOCK_THREADS
            self._advance(
                (blocks,), (BLOCK_THREADS,), (*fixed, frontier, size, following, sizes, np.int32(passes))
            )
            sizes.data.copy_to_host(host_address, sizes.nbytes)
            size = self._host_sizes[passes % 2]
            frontier, following = following, frontier
        self.passes = passes
        return distances
