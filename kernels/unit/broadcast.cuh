// A field of `Args` for a column that is smaller than its stream, as an axis of a grid is.
#pragma once

#include "platform.cuh"

namespace gpuqueue {

// Indexed by row, like the Column or RaggedColumn that holds its values. An item's place among those is a sum of
// quotients of its position in the stream, which gpuqueue/core/broadcast.py derives from the two shapes.
template <class Values, int kQuotients> struct BroadcastColumn {
  static_assert(kQuotients > 0, "a column that needs no quotient is a plain Column");

  // `position / divisor * factor`. A GPU has no 64-bit division, so the host gives the divisor's reciprocal.
  struct Term {
    u64 reciprocal, shift, factor;

    GPUQUEUE_FN u64 of(u64 position) const {
#ifdef __CUDACC__
      const u64 high = __umul64hi(position, reciprocal);
#else
      const u64 high = u64(static_cast<__uint128_t>(position) * reciprocal >> 64);
#endif
      return (high >> (u32(shift) & 63)) * factor;
    }
  };

  Values values;
  u64 first_position;  // of row 0
  u64 first_place;     // of values[0], since a device gets only the values that its rows use
  u64 position_mask;   // all ones if the column varies along the stream's last axis
  Term terms[kQuotients];

  GPUQUEUE_FN auto operator[](i64 row) const {
    const u64 position = first_position + u64(row);
    u64 place = (position & position_mask) - first_place;
    GPUQUEUE_UNROLL
    for (int at = 0; at < kQuotients; ++at) place += terms[at].of(position);
    return values[i64(place)];
  }
};

}  // namespace gpuqueue
