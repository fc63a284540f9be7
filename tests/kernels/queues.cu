// Runs kernels/queues/ on hand-written units that record what the queue did to them.
#include "queues/consume.cuh"
#include "queues/pingpong.cuh"
#include "queues/regroup.cuh"

using namespace gpuqueue;

// The part of a Launch that tests set, in 64-bit fields.
struct Settings {
  Counters* counters;
  void* spare;
  const u32* stop_flag;
  const bool* nulls;
  u32* failures;
  void* arenas[2];
  u64 arena_capacities[2];
  u64* pass_sizes;
  u64 count, first_index, max_steps, capacity, burst, round_bursts, claim, max_idle_lanes, resuming, screens;
};

constexpr u32 kKeptPasses = 16;

__device__ Launch to_launch(const Settings& settings) {
  Launch launch;
  launch.counters = settings.counters;
  launch.spare = settings.spare;
  launch.stop_flag = settings.stop_flag;
  launch.nulls = settings.nulls;
  launch.failures = settings.failures;
  for (int side = 0; side < 2; ++side) {
    launch.arenas[side] = settings.arenas[side];
    launch.arena_capacities[side] = settings.arena_capacities[side];
  }
  launch.pass_sizes = settings.pass_sizes;
  launch.kept_passes = kKeptPasses;
  launch.count = settings.count;
  launch.first_index = settings.first_index;
  launch.max_steps = settings.max_steps;
  launch.capacity = settings.capacity;
  launch.burst = settings.burst;
  launch.round_bursts = settings.round_bursts;
  launch.claim = settings.claim;
  launch.max_idle_lanes = settings.max_idle_lanes;
  launch.resuming = settings.resuming;
  launch.screens = settings.screens;
  return launch;
}

struct WalkArgs {
  const i64* lengths;
  const i64* fail_at;  // the step in which a row fails: 0 for `start`, its length + 1 for `finish`
  u32* starts;
  u32* finishes;
  i64* results;
  i64* slot_owners;
  u32* slot_faults;
  u32* stop_flag;
  u64 slots;
  i64 stop_row;  // sets the flag as it starts
};

// Takes its row's length in steps. If kHasSlot, it checks all along that nobody else has its slot.
template <bool kHasSlot> struct BasicWalk {
  i64 taken, length;

  GPUQUEUE_FN bool start(const WalkArgs& args, Item& item) {
    atomicAdd(args.starts + item.row, 1u);
    if (item.slot < args.slots) args.slot_owners[item.slot] = item.row;
    if (item.row == args.stop_row) atomicAdd(args.stop_flag, 1u);
    taken = -1;
    length = args.lengths[item.row];
    return step(args, item);
  }

  GPUQUEUE_FN bool step(const WalkArgs& args, Item& item) {
    const bool has_slot = item.slot < args.slots && (!kHasSlot || args.slot_owners[item.slot] == item.row);
    if (!has_slot) atomicAdd(args.slot_faults, 1u);
    if (++taken == args.fail_at[item.row]) return item.fail(item.row % 5);
    return taken < length;
  }

  GPUQUEUE_FN void finish(const WalkArgs& args, Item& item) {
    step(args, item);
    if (item.failure) return;
    atomicAdd(args.finishes + item.row, 1u);
    args.results[item.row] = item.index() + taken - 1;
  }
};

using Walk = BasicWalk<true>;

// With no slot and no Locals, so that it may wait in a stock, even while it is paused.
struct PausingWalk : BasicWalk<false> {
  static constexpr bool kNestedSteps = true;
  bool pausing;

  GPUQUEUE_FN bool start(const WalkArgs& args, Item& item) { return pausing = false, BasicWalk::start(args, item); }

  GPUQUEUE_FN bool step(const WalkArgs& args, Item& item) {
    if (pausing) return pausing = false, true;
    return BasicWalk::step(args, item) && (taken % 7 || (pausing = item.pause()));
  }
};

struct UnrolledWalk : Walk {
  static constexpr int kUnroll = 2;
};

// Changes nothing before `finish`, so the queues may try a brief item on the side.
struct RepeatableWalk {
  static constexpr int kUnroll = 8;
  static constexpr bool kRepeatable = true;
  i64 taken;

  GPUQUEUE_FN bool start(const WalkArgs& args, Item& item) {
    taken = -1;
    return step(args, item);
  }

  GPUQUEUE_FN bool step(const WalkArgs& args, Item& item) {
    if (++taken == args.fail_at[item.row]) return item.fail(item.row % 5);
    return taken < args.lengths[item.row];
  }

  GPUQUEUE_FN void finish(const WalkArgs& args, Item& item) {
    atomicAdd(args.finishes + item.row, 1u);
    args.results[item.row] = item.index() + taken;
  }
};

// The same steps from a loop inside `step`, with an uncounted pause after every seventh. Its Locals must follow it.
struct NestedWalk : Walk {
  static constexpr bool kNestedSteps = true;
  struct Locals {
    i32 rows[5];
  };
  bool pausing;

  GPUQUEUE_FN bool start(const WalkArgs& args, Item& item) {
    pausing = false;
    for (i32& row : item.locals<Locals>().rows) row = i32(item.row);
    return Walk::start(args, item);
  }

  GPUQUEUE_FN bool step(const WalkArgs& args, Item& item) {
    if (item.locals<Locals>().rows[taken % 5] != item.row) atomicAdd(args.slot_faults, 1u);
    if (pausing) {
      pausing = false;
      return true;
    }
    while (Walk::step(args, item)) {
      if (taken % 7 == 0) return pausing = item.pause();
      if (!item.take_step()) return true;
    }
    return false;
  }
};

// The same steps in three loops. A row skips those that its bits name, but never the last.
struct StagedWalk : NestedWalk {
  static constexpr int kLoops = 3;
  static constexpr LoopShape kLoopShapes[kLoops] = {{2, false, 1}, {1, false, 1}, {1, true, 1}};
  int stage;

  GPUQUEUE_FN int loop() const { return stage; }

  GPUQUEUE_FN bool start(const WalkArgs& args, Item& item) {
    stage = -1;
    return NestedWalk::start(args, item) && leave(args, item, Loop<0>{});
  }

  template <int kLoop> GPUQUEUE_FN bool step(const WalkArgs& args, Item& item, Loop<kLoop>) {
    if (stage != kLoop) atomicAdd(args.slot_faults, 1u);
    if constexpr (kLoop == 2) return NestedWalk::step(args, item);
    else return Walk::step(args, item) && taken < length / 3 * (kLoop + 1);
  }

  template <int kLoop> GPUQUEUE_FN bool leave(const WalkArgs&, Item& item, Loop<kLoop>) {
    do ++stage;
    while (stage < 2 && item.row >> (2 + stage) & 1);
    return taken < length;
  }
};

template <class Unit> __device__ void walk(const WalkArgs& args, const Settings& settings, u32 kind) {
  const Launch launch = to_launch(settings);
  if (Kind(kind) == Kind::kInplace) run_inplace<Unit>(args, launch);
  if (Kind(kind) == Kind::kWarps) run_warps<Unit>(args, launch);
  if (Kind(kind) == Kind::kThreads) run_threads<Unit>(args, launch);
  if (Kind(kind) == Kind::kMultipass) run_multipass<Unit>(args, launch);
}

extern "C" __global__ void walk_flat(WalkArgs args, Settings settings, u32 kind) {
  walk<UnrolledWalk>(args, settings, kind);
}
extern "C" __global__ void walk_repeatable(WalkArgs args, Settings settings, u32 kind) {
  walk<RepeatableWalk>(args, settings, kind);
}
extern "C" __global__ void walk_nested(WalkArgs args, Settings settings, u32 kind) {
  walk<NestedWalk>(args, settings, kind);
}
extern "C" __global__ void walk_stocked(WalkArgs args, Settings settings, u32) {
  run_threads<BasicWalk<false>, true>(args, to_launch(settings));
}
extern "C" __global__ void walk_stocked_nested(WalkArgs args, Settings settings, u32) {
  run_threads<PausingWalk, true>(args, to_launch(settings));
}
extern "C" __global__ void walk_staged(WalkArgs args, Settings settings, u32 kind) {
  constexpr u32 kRegroup = 4;
  if (kind == kRegroup) run_regroup<StagedWalk>(args, to_launch(settings));
  else walk<StagedWalk>(args, settings, kind);
}

struct TreeArgs {
  u32* visits;  // `nodes` for each root; null for a tree without end
  u32* stop_flag;
  i64 nodes, arity;
  i64 stop_node, fail_node;  // nodes are counted across roots
};

// Node n of a root's tree has the children arity * n + 1 and on, and spawns one in each step.
struct Tree {
  static constexpr bool kNestedSteps = true;
  struct Child {
    i64 node;
  };
  struct Locals {
    i64 end;
  };
  i64 next;

  GPUQUEUE_FN bool start(const TreeArgs& args, Item& item) { return start_child(args, item, {0}); }

  GPUQUEUE_FN bool start_child(const TreeArgs& args, Item& item, const Child& child) {
    const i64 at = item.row * args.nodes + child.node;
    if (args.visits) atomicAdd(args.visits + at, 1u);
    if (at == args.stop_node) atomicAdd(args.stop_flag, 1u);
    if (at == args.fail_node) return item.fail(0);
    next = args.arity * child.node + 1;
    return next < (item.locals<Locals>().end = smaller(next + args.arity, args.nodes));
  }

  GPUQUEUE_FN bool step(const TreeArgs&, Item& item) {
    return !item.spawn(Child{next}) || ++next < item.locals<Locals>().end;
  }
};

extern "C" __global__ void grow_trees(TreeArgs args, Settings settings) {
  run_pingpong<Tree>(args, to_launch(settings));
}

static_assert(sizeof(Counters) <= 4096 && sizeof(Spawned<Tree::Child>) == 24, "queue_runs.py sizes these");
static_assert(sizeof(Stored<StagedWalk>) <= 128 && sizeof(Parked<Tree>) <= 256, "queue_runs.py sizes `spare`");

__device__ u64& last_pass_pushes(Counters& counters) { return counters.pass[counters.passes % 3].size; }

extern "C" __global__ void lower_pushes(Counters* counters, u64 pushes) { last_pass_pushes(*counters) = pushes; }

extern "C" __global__ void report(Counters* counters, u64* figures) {
  for (const Totals& shard : counters->totals) {
    figures[0] += shard.steps;
    figures[1] = larger(figures[1], shard.steps_max);
    figures[2] += shard.warp_steps;
    figures[3] += shard.warp_fetches;
  }
  figures[4] = counters->verdict;
  figures[5] = counters->any_skipped;
  figures[6] = counters->passes;
  figures[7] = counters->spawned;
  figures[8] = last_pass_pushes(*counters);
}
