// What the host tells a queue, and what the queue tells the host.
// gpuqueue/engine/native/launch.py mirrors both structs, field for field.
#pragma once

#include "platform.cuh"

namespace gpuqueue {

constexpr int kTotalsShards = 16;
constexpr int kHistogramBins = 64;
constexpr int kBinPlaceBits = 12;
constexpr int kCauseBits = 16;
constexpr u64 kStopVerdict = ~0ull;
constexpr i64 kNoStepLimit = 0x7fffffffffffffffll;

struct alignas(64) Totals {
  u64 steps;
  u64 steps_max;
  u64 warp_steps;    // the steps that warps issued, each for 32 lanes whether busy or not
  u64 warp_fetches;  // the times that warps fetched items
  u64 ended_ns;      // when the last warp ended, by the GPU's clock
};

// The three sets rotate: pass p reads set p, fills set p + 1 and clears set p + 2, so one barrier is enough.
struct PassCounters {
  u64 size;
  u64 cursor;
};

// All zero before a launch. The groups that different warps contend for lie 128 bytes apart.
struct Counters {
  u64 cursor;  // the first row that no warp has claimed
  u64 cursor_padding[15];

  u64 verdict;  // ~(row << kCauseBits | cause) of the lowest row that ends the run, or kStopVerdict
  u64 stop_flag_read_ns;
  u64 any_skipped;
  u64 passes;
  u64 spawned;
  u64 began_ns;
  u64 parked;  // nonzero if lanes wait for room for their rows; see parking.cuh
  u64 verdict_padding[9];

  PassCounters pass[3];
  u64 pass_padding[10];

  u64 barrier[16];
  // Of sampled items, by the bits in their step count. A bin's low half counts them. Its high half sums their
  // places in it: the kBinPlaceBits bits of the step count that follow its leading one.
  u64 histogram[kHistogramBins];
  Totals totals[kTotalsShards];
};

struct Launch {
  Counters* counters = nullptr;
  i64 count = 0;
  i64 first_index = 0;
  u64 seed = 0;
  i64 max_steps = kNoStepLimit;
  const u32* stop_flag = nullptr;  // in host memory; nonzero stops the launch
  const bool* nulls = nullptr;     // the rows that fail without starting
  u32* failures = nullptr;         // each row's Failure; without it, a failure ends the run
  void* spare = nullptr;           // room for running items that change lanes; see each queue
  void* parking = nullptr;         // a ParkedLane for each thread, if the unit yields
  u64* lane_cell_sums = nullptr;   // kLaneCellReplicas rows of kLaneCells

  // Ping-pong passes. Pass p reads arena p % 2, except that pass 0 reads the stream.
  void* arenas[2] = {nullptr, nullptr};
  u64 arena_capacities[2] = {0, 0};
  u64* pass_sizes = nullptr;
  u32 kept_passes = 0;
  u32 resuming = 0;  // the last launch ended on a full arena, and `spare` or `parking` holds its lanes

  u32 capacity = 0;        // the lanes that may hold an item; at most the grid's threads
  u32 burst = 16;          // the steps between two votes
  u32 round_bursts = 16;   // the bursts between two looks at the verdict
  u32 claim = 32;          // the items that one atomic claims; at least 32
  u32 max_idle_lanes = 8;  // a warp refills when more lanes than this are idle
  u32 sample_below = 0;    // the share of the items that enter the histogram, in 2^32ths
  u32 screens = 0;         // nonzero where `threads` should try fresh rows first; see screen.cuh
  u32 inner_slack = 32;    // the steps by which an inner loop may overrun a burst before it is suspended
  u32 lane_cells = 0;
  u32 lane_float_cells = 0;  // bit c is set where lane cell c holds a float
};

}  // namespace gpuqueue
