// Division by a number whose inverse was worked out beforehand. The results are exactly those of `/` and `%`.
// A GPU has no divider, and most of a division goes into that inverse. A CPU just divides.
#pragma once

#include "unit/python_math.cuh"

namespace gpuqueue::py {

// 1 / b, but NaN where a product with it could overflow or lose bits.
GPUQUEUE_FN f64 inverse(f64 b) {
#ifdef __CUDACC__
  // The steps of a GPU's own division, without its branch. With the lowest bit set, they round correctly even
  // where b is just under a power of two.
  f64 seed;
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(seed) : "d"(b));
  seed = __hiloint2double(is_moderate<500>(b) ? __double2hiint(seed) : -1, 1);
  const f64 error = fma(-b, seed, 1.0), close = fma(seed, fma(error, error, error), seed);
  return fma(close, fma(-b, close, 1.0), close);
#else
  return !GPUQUEUE_WARPS ? 0 : is_moderate<500>(b) ? 1 / b : not_a_number();
#endif
}

// With a correctly rounded inverse, one correction gives the correctly rounded quotient (Brisebarre, Muller and
// Raina, 2004), so long as nothing on the way is near the ends of the range.
GPUQUEUE_FN f64 divide_by(f64 a, f64 b, [[maybe_unused]] f64 inverse) {
  if constexpr (GPUQUEUE_WARPS) {
    const f64 guess = a * inverse, corrected = fma(fma(-b, guess, a), inverse, guess);
    if (!GPUQUEUE_UNLIKELY(!is_moderate<400>(corrected))) return corrected;
  }
  return a / b;
}

// An integer's inverse has the bits of 2^N / b, rounded down. Any b will do, since it may be checked later.
template <class T> GPUQUEUE_FN T inverse(T b) {
  return GPUQUEUE_WARPS ? T(~Unsigned<T>(0) / larger(Unsigned<T>(b), Unsigned<T>(1))) : T(0);
}

GPUQUEUE_FN u32 high_product(u32 a, u32 b) { return u32(u64(a) * b >> 32); }
GPUQUEUE_FN u64 high_product(u64 a, u64 b) {
#ifdef __CUDACC__
  return __umul64hi(a, b);
#else
  return u64(static_cast<__uint128_t>(a) * b >> 64);
#endif
}

// The high product is the quotient, or one short of it.
template <class T> GPUQUEUE_FN T quotient_by(T a, T b, [[maybe_unused]] T inverse) {
  if constexpr (!GPUQUEUE_WARPS) return quotient(a, b);
  const T guess = high_product(a, inverse);
  return guess + (a - guess * b >= b);
}

template <class T> GPUQUEUE_FN T rest_by(T a, T b, [[maybe_unused]] T inverse) {
  if constexpr (!GPUQUEUE_WARPS) return rest(a, b);
  const T left = a - high_product(a, inverse) * b;
  return smaller(left, left - b);  // a difference below zero wraps, and is not chosen
}

template <class T> GPUQUEUE_FN T floor_divide_by(T a, T b, T inverse) {
  if (!GPUQUEUE_WARPS || GPUQUEUE_UNLIKELY((a | b) < 0)) return floor_divide(a, b);
  return T(quotient_by<Unsigned<T>>(a, b, inverse));
}

template <class T> GPUQUEUE_FN T modulo_by(T a, T b, T inverse) {
  if (!GPUQUEUE_WARPS || GPUQUEUE_UNLIKELY((a | b) < 0)) return modulo(a, b);
  return T(rest_by<Unsigned<T>>(a, b, inverse));
}

}  // namespace gpuqueue::py
