// Sizes a launch's working memory before it runs.
#pragma once

#include "queues/runner.cuh"

namespace gpuqueue {

// Raises `longest[pool]` to what rows `first`, `first + stride`, ... ask of each pool.
template <class Unit, int kPools, class Args>
GPUQUEUE_FN void measure_rows(const Args& args, const Launch& launch, i64 first, i64 stride, i64* longest) {
  i64 longest_here[kPools] = {};
  LaneLocals<Unit> locals;
  for (i64 row = first; row < launch.count; row += stride) {
    if (launch.nulls && launch.nulls[row]) continue;
    Item item = {};
    item.row = row;
    item.first_index = launch.first_index;
    item.allowed_steps = 1 << 30;
    item.lane_locals = &locals.fields;
    i64 lengths[kPools] = {};
    Unit::measure(args, item, lengths);
    for (int pool = 0; pool < kPools; ++pool) longest_here[pool] = larger(longest_here[pool], lengths[pool]);
  }
  for (int pool = 0; pool < kPools; ++pool) {
    if (longest_here[pool] > atomic::load(longest + pool)) atomic::max(longest + pool, longest_here[pool]);
  }
}

}  // namespace gpuqueue
