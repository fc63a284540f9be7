// The contract between a unit and a queue. A unit is a trivially copyable struct:
//
//   struct Unit {
//     ...                                                       // what one item keeps between steps
//     GPUQUEUE_FN bool start(const Args& args, Item& item);     // true if the item needs a step
//     GPUQUEUE_FN bool step(const Args& args, Item& item);      // true if it needs another
//     GPUQUEUE_FN void finish(const Args& args, Item& item);    // optional; not called after a failure
//   };
//
// The queue counts one step for each call of `step`. Between calls it may copy the struct to another
// lane, so the struct must not point into itself. Lanes that end at different steps run `finish` together,
// which makes it the cheap place to write outputs. Optional members:
//
//   static constexpr int kUnroll;        // copies of `step` in the queue's inner loop; the default is 1
//   static constexpr bool kNestedSteps;  // must be true if `step` calls take_step, charge_steps or pause
//   static constexpr int kStraightSteps; // if it calls only charge_steps: about the steps in one call
//   static constexpr bool kRepeatable;   // `start` and `step` change only the struct, so may be run twice
//   static constexpr bool kYields;       // it adds rows to a YieldArena; see outputs.cuh
//   struct Locals;                       // arrays that are indexed by variables; see `item.locals`
//   static constexpr int kShares;        // the loops that a warp may share; see queues/share.cuh
//   struct Child;                        // the argument of `item.spawn`; with it, kNestedSteps and
//   bool start_child(const Args&, Item&, const Child&);
//   static void measure(const Args&, Item&, i64* lengths);  // the item's length for each Pool, preset to 0
//
// A unit whose items pass through several loops in turn may give each its own step, in place of `step`. A queue
// then runs each as tightly as a unit's only loop, and can gather the items of one loop in a warp.
//
//   static constexpr int kLoops;                    // from 2 to kMostLoops
//   static constexpr LoopShape kLoopShapes[kLoops];
//   int loop() const;                               // the loop of the next step
//   bool step(const Args&, Item&, Loop<k>);         // for each k; true if the item stays in loop k
//   bool leave(const Args&, Item&, Loop<k>);        // runs on from there; true if another loop needs a step
//
// `leave` is not counted as a step, and lanes that left at different steps run it together.
#pragma once

#include "platform.cuh"
#include "unit/nursery.cuh"

namespace gpuqueue {

// Why an item failed. A unit's own causes follow kFirstUnitFailure.
enum Failure : u32 { kNoFailure, kNullInput, kStepLimit, kFirstUnitFailure };

constexpr int kMostLoops = 7;
constexpr int kShortStretch = 16;
constexpr int kMostOuterStretches = 16;
constexpr int kUnlimitedSteps = 0x7fffffff;  // no count is above it, so the compiler drops the tests

// Names one of a unit's loops at compile time.
template <int kLoop> struct Loop {};

// What kUnroll, kNestedSteps and kStraightSteps say of a unit's only loop, and about the instructions in one step.
struct LoopShape {
  int unroll;
  bool nested_steps;
  int step_cost;
  int straight_steps = 0;
};

// A unit's view of its item, for the length of one call.
struct Item {
  i64 row;          // the place in this launch's columns and outputs; a child has its root's
  i64 first_index;  // the place of row 0 in the whole stream
  u64 seed;
  u32 slot;  // this item's share of working memory, below the queue's capacity

  // The queue's side.
  i64 earlier_steps;
  int steps;          // since earlier_steps
  int suspend_steps;  // where take_step asks the unit to suspend
  int allowed_steps;  // where max_steps is reached
  u32 failure;
  bool paused;
  bool blocked;
  bool short_stretches;
  int burst;
  Nursery* nursery;
  void* lane_locals;

  GPUQUEUE_FN i64 index() const { return first_index + row; }

  // The item's own `Unit::Locals`, of at most a few KiB. They hold anything at `start`, and move with the item,
  // so no pointer into them may outlive the call.
  template <class Locals> GPUQUEUE_FN Locals& locals() const { return *static_cast<Locals*>(lane_locals); }

  // Fails the item with entry `cause` of the unit's messages. Use it as `return item.fail(cause)`.
  GPUQUEUE_FN bool fail(u32 cause) {
    failure = kFirstUnitFailure + cause;
    return false;
  }

  // `fail` in two parts, for a lane that must first meet the others. The number between them is negative.
  GPUQUEUE_FN int fail_later(int cause) const { return ~cause; }
  GPUQUEUE_FN bool end_by(int number) { return fail(~number); }

  // Counts an iteration of a loop inside `step`. On false the unit must note where it is and return true:
  // the next call of `step` is then that iteration. This is what lets a cancel stop any loop.
  GPUQUEUE_FN bool take_step() {
    if (GPUQUEUE_UNLIKELY(steps >= suspend_steps)) return false;
    ++steps;
    return true;
  }

  // The same in two parts, which spare a loop some instructions: after true, `return_step` must follow.
  GPUQUEUE_FN bool overdraws_step() { return ++steps > suspend_steps; }
  GPUQUEUE_FN void return_step() { --steps; }

  // For an inner loop that counts its own steps: whether it should pause now. One that is as long for every item
  // waits until it is overdue, since pausing would only put a warp's lanes out of step.
  GPUQUEUE_FN bool is_due() const { return steps >= suspend_steps; }
  GPUQUEUE_FN bool is_overdue() const { return steps - 16384 >= suspend_steps; }

  // How many of the iterations `left` run with no test for a suspension. A CPU has no other lanes to keep waiting.
  // Only a loop that is as long for every item has a `most` above 64.
  template <class T> GPUQUEUE_FN T stretch(T left, T most) const {
    if constexpr (!GPUQUEUE_WARPS) return smaller(left, 64 * most);
    else return smaller(left, short_stretches && most <= 64 ? smaller(most, T(kShortStretch)) : most);
  }

  // No lane is refilled within a burst, so an outermost loop may as well run that long at once.
  template <class T> GPUQUEUE_FN T outer_stretch(T left, T least) const {
    if constexpr (!GPUQUEUE_WARPS) return stretch(left, least);
    else return smaller(left, least * larger(1, smaller(burst / kShortStretch, kMostOuterStretches)));
  }

  // Counts iterations of a loop too short to need suspending, at most 2^20 in one call of a unit.
  // On false the item has failed by max_steps, and the unit must return at once.
  GPUQUEUE_FN bool charge_steps(int count) {
    steps += count;
    if (GPUQUEUE_WARPS && allowed_steps == kUnlimitedSteps) return true;  // NVVM would keep a test for the wrap
    if (GPUQUEUE_UNLIKELY(steps > allowed_steps)) {
      steps = allowed_steps;
      failure = kStepLimit;
      return false;
    }
    return true;
  }

  // Asks for a call of `step` that is not counted. Use it as `return item.pause()`.
  GPUQUEUE_FN bool pause() { return paused = true; }

  // Pushes an item for the next pass. On false the arena is full: the unit must note where it is and
  // return true, and push again in the next call of `step`, which is not counted. Not for `finish`.
  template <class Child> GPUQUEUE_FN bool spawn(const Child& child) {
    if (nursery->push(Spawned<Child>{child, row, earlier_steps + steps + 1})) return true;
    paused = blocked = true;
    return false;
  }
};

}  // namespace gpuqueue
