// The form in which a tally keeps its minima or maxima. gpuqueue/engine/native/tallies.py reads it back.
#pragma once

#include "platform.cuh"

namespace gpuqueue {

enum class TallyKind : i64 { kSum, kMin, kMax };

// An unsigned number that is larger for a more extreme value. So one integer atomic serves every type, cells
// start at zero as those of a sum do, and -0.0 lies below 0.0 in whatever order they come.
template <class T> GPUQUEUE_FN u64 extreme_key(T value, TallyKind kind) {
  constexpr u64 kSignBit = 1ull << 63;
  u64 key = bit_cast<u64>(value);
  if constexpr (kIsFloat<T>) key ^= key & kSignBit ? ~0ull : kSignBit;
  else if constexpr (T(-1) < T(0)) key ^= kSignBit;
  return kind == TallyKind::kMin ? ~key : key;
}

}  // namespace gpuqueue
