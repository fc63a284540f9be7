// The state of an item between two steps: on a lane, and in memory on its way to another lane.
#pragma once

#include "queues/unit_traits.cuh"

// Where this is defined, a unit's Locals are Elements that hold the arrays of that many lanes, a whole block's.
// They then live in shared memory, and no item may change lanes.
#ifdef GPUQUEUE_SHARED_LOCALS_LANES
#define GPUQUEUE_LOCALS_SPACE __shared__
#else
#define GPUQUEUE_LOCALS_SPACE
#endif

namespace gpuqueue {

// A bool that lives across loops. NVVM keeps a real one in a byte, and unpacks it at every use.
using Flag = u32;

// The part that stays in registers.
template <class Unit> struct Running {
  static_assert(__is_trivially_copyable(Unit), "a queue moves an item between lanes as bytes; use plain fields");

  Unit unit;
  i64 row;
  i64 steps;
  u32 slot;
  Flag paused;
};

// The widest access, in which items move.
struct __attribute__((may_alias, aligned(16))) MoveChunk {
  u32 words[4];
};

// The part that is indexed by variables. A queue declares it as a variable of its own, because one such index
// would move every field of an enclosing object from registers to a GPU's local memory.
template <class Unit> struct alignas(16) LaneLocals {
  static_assert(__is_trivially_copyable(typename DeclaredLocals<Unit>::Type),
                "a queue moves Locals between lanes as bytes; use plain fields");

  typename DeclaredLocals<Unit>::Type fields;

  // A loop, since an assignment would pass every word through a register of its own.
  GPUQUEUE_FN void copy_from(const LaneLocals& other) {
    GPUQUEUE_ROLLED
    for (u32 at = 0; at < sizeof(LaneLocals) / sizeof(MoveChunk); ++at) {
      reinterpret_cast<MoveChunk*>(this)[at] = reinterpret_cast<const MoveChunk*>(&other)[at];
    }
  }
};

// Both parts, as `Launch::spare` holds them. Items with several loops move often, and so in wide accesses.
template <class Unit, bool = kHasLocals<Unit>> struct Stored {
  alignas(kLoopsOf<Unit> > 1 && alignof(Running<Unit>) < 16 ? 16 : alignof(Running<Unit>)) Running<Unit> held;
};
template <class Unit> struct Stored<Unit, true> {
  Running<Unit> held;
  LaneLocals<Unit> locals;
};

}  // namespace gpuqueue
