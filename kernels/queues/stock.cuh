// Lets a warp start 32 items at once, though only a few of its lanes are idle. The running items step aside into
// the warp's stock, from which lanes are then refilled. So `start` runs on full warps, and reads whole cache lines.
#pragma once

#include "queues/lane.cuh"

namespace gpuqueue {

// A stocked item has no slot and no Locals of its own, and cannot park.
template <class Unit> constexpr bool kMayStock = !kHasLocals<Unit> && !kYields<Unit>;

// A ring of up to 32 items. It follows the room of compact.cuh in `launch.spare`, and is as large again, with each
// item rounded up to 16 bytes. All 32 lanes must call each method together.
template <class Unit> class Stock {
 public:
  GPUQUEUE_FN explicit Stock(const Launch& launch) : launch_(launch) {}

  GPUQUEUE_FN u32 size() const { return size_; }

  // Takes the items of the `busy` lanes. They must fit.
  template <class Args> GPUQUEUE_FN void take_from(Lane<Unit, Args>& lane, u32 busy) {
    if (lane.busy) {
      const Chunks own = chunks_of(lane.held);
      MoveChunk* const place = entry(size_ + __popc(busy & lanes_below()));
      GPUQUEUE_UNROLL
      for (int at = 0; at < kChunks; ++at) place[at * kWarpLanes] = own.chunks[at];
    }
    lane.busy = false;
    size_ += __popc(busy);
    __syncwarp();
  }

  // Gives the oldest items to the `idle` lanes.
  template <class Args> GPUQUEUE_FN void give_to(Lane<Unit, Args>& lane, u32 idle) {
    const u32 rank = __popc(idle & lanes_below()), given = smaller<u32>(size_, __popc(idle));
    if (!lane.busy && rank < size_) {
      Chunks own;
      const MoveChunk* const place = entry(rank);
      GPUQUEUE_UNROLL
      for (int at = 0; at < kChunks; ++at) own.chunks[at] = place[at * kWarpLanes];
      copy_bytes<Running<Unit>>(&lane.held, &own);
      lane.busy = true;
    }
    head_ += given;
    size_ -= given;
    __syncwarp();
  }

  // Items that never end would hold every lane, while the item whose failure should end the run waits here.
  // So once in a round the stock changes places with a full warp.
  template <class Args> GPUQUEUE_FN void take_turn(Lane<Unit, Args>& lane) const {
    if (__all_sync(kAllLanes, lane.busy) && lane_id() < size_) {
      Chunks own = chunks_of(lane.held);
      MoveChunk* const place = entry(lane_id());
      GPUQUEUE_UNROLL
      for (int at = 0; at < kChunks; ++at) swap(own.chunks[at], place[at * kWarpLanes]);
      copy_bytes<Running<Unit>>(&lane.held, &own);
    }
    __syncwarp();
  }

 private:
  static constexpr int kChunks = (sizeof(Running<Unit>) + sizeof(MoveChunk) - 1) / sizeof(MoveChunk);
  struct Chunks {
    MoveChunk chunks[kChunks];
  };

  const Launch& launch_;
  u32 head_ = 0, size_ = 0;

  static GPUQUEUE_FN Chunks chunks_of(const Running<Unit>& held) {
    Chunks all = {};
    copy_bytes<Running<Unit>>(&all, &held);
    return all;
  }

  // The first chunk of an entry. Its others are 32 apart, so that a warp's accesses lie together.
  GPUQUEUE_FN MoveChunk* entry(u32 rank) const {
    void* const stocks = static_cast<Stored<Unit>*>(launch_.spare) + gridDim.x * blockDim.x;
    const u32 first = grid_thread() / kWarpLanes * (kWarpLanes * kChunks);
    return static_cast<MoveChunk*>(stocks) + (first + (head_ + rank) % kWarpLanes);
  }
};

}  // namespace gpuqueue
