// Two arenas that trade places: a pass reads the input queue and pushes to the output queue.
#pragma once

#include "sync/memory.cuh"
#include "sync/sync_blocks.cuh"
#include "sync/warp.cuh"

namespace gpuqueue {

// Adds one to `counter` and returns its value before. Any lanes may call, from divergent code too:
// those that arrive together with the same counter share one atomic, and are numbered in lane order.
// kOneCounter promises that a warp's lanes all give the same counter, which spares comparing them.
template <bool kOneCounter = false> GPUQUEUE_FN u64 reserve_one(u64* counter) {
#if GPUQUEUE_WARPS
  const u32 active = __activemask();
  const u32 peers = kOneCounter ? active : __match_any_sync(active, reinterpret_cast<u64>(counter));
  const u32 rank = __popc(peers & lanes_below());
  u64 first = 0;
  if (rank == 0) first = atomicAdd(counter, u64(__popc(peers)));
  return __shfl_sync(peers, first, __ffs(peers) - 1) + rank;
#else
  return add_relaxed(counter, 1ull);
#endif
}

// Three sizes, then the turn: the number of swaps, modulo 6. Arena `turn % 2` is the input, and size
// `turn % 3` is its length. The next size counts pushes, refused ones too. The third is a spare that can
// be zeroed while no block uses it, which is why a pass needs only one barrier.
constexpr int kPingPongWords = 4;

// The turn lives on the device, so one view serves every launch, whoever swaps: the host or a kernel.
template <class T> struct PingPongQueues {
  static_assert(__is_trivially_copyable(T), "PingPongQueues moves items as bytes; give T plain fields");

  T* arenas;   // 2 * capacity items
  u64* state;  // kPingPongWords words; all zero for two empty queues
  u64 capacity;

  // What this thread learnt in its last `swap`; zero at launch. The stored turn changes under a running
  // pass, so from then on only this copy is used.
  u32 has_swapped = 0, known_turn = 0;
  u64 known_input_size = 0;

  GPUQUEUE_FN u64 input_size() const { return has_swapped ? known_input_size : *size_word(turn()); }
  GPUQUEUE_FN T* input() const { return arena(turn()); }
  GPUQUEUE_FN T* output() const { return arena(turn() + 1); }
  GPUQUEUE_FN const T& operator[](u64 at) const { return input()[at]; }

  // The pushes so far. Their items are sure to be visible only after a swap.
  GPUQUEUE_FN u64 output_size() const { return smaller(load_relaxed(size_word(turn() + 1)), capacity); }

  // Any lanes may call. False if the arena is full: the item is dropped, and the next swap fails.
  GPUQUEUE_FN bool push(const T& item) const {
    const u32 next = turn() + 1;
    const u64 at = reserve_one(size_word(next));
    if (GPUQUEUE_UNLIKELY(at >= capacity)) return false;
    arena(next)[at] = item;
    return true;
  }

#if GPUQUEUE_WARPS
  // Ends a pass inside a kernel. All threads of all blocks must call it, each on the copy of the view that
  // it goes on using. False if the barrier timed out or a push was refused: the input is then unchanged.
  GPUQUEUE_FN bool swap(const SyncBlocks& barrier) {
    const bool is_keeper = is_first_block() && is_first_in_block();
    const u32 now = turn();
    // The spare was last read before the previous barrier, and is next added to after this one.
    if (is_keeper) store_relaxed(size_word(now + 2), 0ull);
    if (!barrier.wait()) return false;
    const u64 pushed = load_relaxed(size_word(now + 1));
    if (GPUQUEUE_UNLIKELY(pushed > capacity)) return false;
    has_swapped = 1;
    known_turn = (now + 1) % 6;
    known_input_size = pushed;
    // For the host and later launches. Every thread of this one read the turn before the barrier.
    if (is_keeper) store_relaxed(state + kTurnWord, u64(known_turn));
    return true;
  }
#endif

 private:
  static constexpr int kTurnWord = 3;

  GPUQUEUE_FN u32 turn() const { return has_swapped ? known_turn : u32(state[kTurnWord]); }
  GPUQUEUE_FN T* arena(u32 turn) const { return arenas + (turn % 2 ? capacity : 0); }
  GPUQUEUE_FN u64* size_word(u32 turn) const { return state + turn % 3; }
};

}  // namespace gpuqueue
