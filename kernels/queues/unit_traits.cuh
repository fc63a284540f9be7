// Reads the optional members of a unit, which unit/item.cuh describes, and gives each its default.
#pragma once

#include "unit/item.cuh"

namespace gpuqueue {

template <class...> using Void = void;

template <class Unit, class = void> constexpr int kUnrollOf = 1;
template <class Unit> constexpr int kUnrollOf<Unit, Void<decltype(Unit::kUnroll)>> = Unit::kUnroll;

template <class Unit, class = void> constexpr bool kHasNestedSteps = false;
template <class Unit> constexpr bool kHasNestedSteps<Unit, Void<decltype(Unit::kNestedSteps)>> = Unit::kNestedSteps;

template <class Unit, class = void> constexpr int kStraightStepsOf = 0;
template <class Unit> constexpr int kStraightStepsOf<Unit, Void<decltype(Unit::kStraightSteps)>> = Unit::kStraightSteps;

template <class Unit, class = void> constexpr bool kIsRepeatable = false;
template <class Unit> constexpr bool kIsRepeatable<Unit, Void<decltype(Unit::kRepeatable)>> = Unit::kRepeatable;

template <class Unit, class = void> constexpr bool kYields = false;
template <class Unit> constexpr bool kYields<Unit, Void<decltype(Unit::kYields)>> = Unit::kYields;

template <class Unit, class = void> constexpr bool kHasChildren = false;
template <class Unit> constexpr bool kHasChildren<Unit, Void<typename Unit::Child>> = true;

template <class Unit, class = void> constexpr bool kHasFinish = false;
template <class Unit> constexpr bool kHasFinish<Unit, Void<decltype(&Unit::finish)>> = true;

template <class Unit, class = void> constexpr int kLoopsOf = 1;
template <class Unit> constexpr int kLoopsOf<Unit, Void<decltype(Unit::kLoopShapes)>> = Unit::kLoops;

template <class Unit, int kLoop, class = void>
constexpr LoopShape kShapeOf = {kUnrollOf<Unit>, kHasNestedSteps<Unit>, 1, kStraightStepsOf<Unit>};
template <class Unit, int kLoop>
constexpr LoopShape kShapeOf<Unit, kLoop, Void<decltype(Unit::kLoopShapes)>> = Unit::kLoopShapes[kLoop];

// The cost of a step of the unit's dearest loop, from `kLoop` on.
template <class Unit, int kLoop = 0, bool = kLoop + 1 == kLoopsOf<Unit>>
constexpr int kDearestStep = kShapeOf<Unit, kLoop>.step_cost;
template <class Unit, int kLoop>
constexpr int kDearestStep<Unit, kLoop, false> = kShapeOf<Unit, kLoop>.step_cost > kDearestStep<Unit, kLoop + 1>
                                                     ? kShapeOf<Unit, kLoop>.step_cost
                                                     : kDearestStep<Unit, kLoop + 1>;

template <class Unit, class = void> constexpr int kSharesOf = 0;
template <class Unit> constexpr int kSharesOf<Unit, Void<decltype(Unit::kShares)>> = Unit::kShares;

struct NoLocals {};
template <class Unit, class = void> struct DeclaredLocals {
  using Type = NoLocals;
};
template <class Unit> struct DeclaredLocals<Unit, Void<typename Unit::Locals>> {
  using Type = typename Unit::Locals;
};
template <class Unit> constexpr bool kHasLocals = !kSameType<typename DeclaredLocals<Unit>::Type, NoLocals>;

}  // namespace gpuqueue
