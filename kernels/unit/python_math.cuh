// Python's and NumPy's floating-point functions, for f32 and f64. The caller checks domains.
// Under --use_fast_math NVRTC turns logf, expf, powf, sinf and cosf into the fast intrinsics.
#pragma once

#include "unit/python_integers.cuh"

#ifdef __CUDACC__
#define GPUQUEUE_LIBM(name) ::name
#else
#define GPUQUEUE_LIBM(name) __builtin_##name
#endif
#define GPUQUEUE_UNARY(name)                                       \
  GPUQUEUE_FN f32 name(f32 x) { return GPUQUEUE_LIBM(name##f)(x); } \
  GPUQUEUE_FN f64 name(f64 x) { return GPUQUEUE_LIBM(name)(x); }
#define GPUQUEUE_BINARY(name)                                                \
  GPUQUEUE_FN f32 name(f32 x, f32 y) { return GPUQUEUE_LIBM(name##f)(x, y); } \
  GPUQUEUE_FN f64 name(f64 x, f64 y) { return GPUQUEUE_LIBM(name)(x, y); }

namespace gpuqueue::py {

GPUQUEUE_UNARY(sqrt) GPUQUEUE_UNARY(cbrt) GPUQUEUE_UNARY(fabs)
GPUQUEUE_UNARY(exp) GPUQUEUE_UNARY(exp2) GPUQUEUE_UNARY(expm1)
GPUQUEUE_UNARY(log) GPUQUEUE_UNARY(log2) GPUQUEUE_UNARY(log10) GPUQUEUE_UNARY(log1p)
GPUQUEUE_UNARY(cos) GPUQUEUE_UNARY(tan)
GPUQUEUE_UNARY(asin) GPUQUEUE_UNARY(acos) GPUQUEUE_UNARY(atan)
GPUQUEUE_UNARY(sinh) GPUQUEUE_UNARY(cosh) GPUQUEUE_UNARY(tanh)
GPUQUEUE_UNARY(asinh) GPUQUEUE_UNARY(acosh) GPUQUEUE_UNARY(atanh)
GPUQUEUE_UNARY(erf) GPUQUEUE_UNARY(erfc) GPUQUEUE_UNARY(tgamma) GPUQUEUE_UNARY(lgamma)
GPUQUEUE_UNARY(floor) GPUQUEUE_UNARY(ceil) GPUQUEUE_UNARY(trunc) GPUQUEUE_UNARY(rint)
GPUQUEUE_BINARY(pow) GPUQUEUE_BINARY(atan2) GPUQUEUE_BINARY(hypot) GPUQUEUE_BINARY(copysign)
GPUQUEUE_BINARY(fmod) GPUQUEUE_BINARY(remainder) GPUQUEUE_BINARY(nextafter)
GPUQUEUE_BINARY(fmin) GPUQUEUE_BINARY(fmax)

GPUQUEUE_FN f64 sin(f64 x) { return GPUQUEUE_LIBM(sin)(x); }
GPUQUEUE_FN f32 sin(f32 x) {
#ifdef GPUQUEUE_FASTMATH  // the fast sine's error is absolute, and would swamp a small angle
  return fabsf(x) < 0x1p-6f ? x : __sinf(x);
#else
  return GPUQUEUE_LIBM(sinf)(x);
#endif
}

GPUQUEUE_FN f32 fma(f32 x, f32 y, f32 z) { return GPUQUEUE_LIBM(fmaf)(x, y, z); }
GPUQUEUE_FN f64 fma(f64 x, f64 y, f64 z) { return GPUQUEUE_LIBM(fma)(x, y, z); }
GPUQUEUE_FN f64 ldexp(f64 x, i64 exponent) {
  return GPUQUEUE_LIBM(ldexp)(x, int(larger(-4096ll, smaller(exponent, 4096ll))));
}

GPUQUEUE_FN f64 infinity() { return bit_cast<f64>(0x7ff0000000000000ull); }
GPUQUEUE_FN f64 not_a_number() { return bit_cast<f64>(0x7ff8000000000000ull); }
template <class T> GPUQUEUE_FN T zero() { return T(0); }
template <class T> GPUQUEUE_FN bool is_nan(T x) { return x != x; }
template <class T> GPUQUEUE_FN bool is_inf(T x) { return fabs(x) == T(infinity()); }
template <class T> GPUQUEUE_FN bool is_finite(T x) { return fabs(x) < T(infinity()); }
// True of infinity, and on a GPU of NaN and a few of the largest floats too. That spares its float64 units.
GPUQUEUE_FN bool is_huge(f32 x) { return is_inf(x); }
GPUQUEUE_FN bool is_huge(f64 x) { return GPUQUEUE_WARPS ? is_nan(bit_cast<f32>(u32(bit_cast<u64>(x) >> 32))) : is_inf(x); }

// Whether x is within 2^-kPower and 2^kPower in size, by its exponent alone.
template <u32 kPower, class T> GPUQUEUE_FN bool is_moderate(T x) {
  constexpr u32 kBias = sizeof(T) == 8 ? 1023 : 127, kShift = sizeof(T) == 8 ? 21 : 24;
  const u32 exponent_first = u32(bit_cast<Unsigned<T>>(x) >> (8 * sizeof(T) - 32)) * 2;
  return exponent_first - ((kBias - kPower) << kShift) < (2 * kPower << kShift);
}

template <class T> GPUQUEUE_FN bool sign_bit(T x) { return copysign(T(1), x) < 0; }
template <class T> GPUQUEUE_FN T sign(T x) { return x > T(0) ? T(1) : x == T(0) ? T(0) : x != x ? x : T(-1); }

GPUQUEUE_FN bool is_close(f64 a, f64 b, f64 relative, f64 absolute) {
  if (a == b || is_inf(a) || is_inf(b)) return a == b;
  const f64 gap = fabs(a - b);
  return gap <= fabs(relative * a) || gap <= fabs(relative * b) || gap <= absolute;
}

// NumPy's pair, which give NaN if either value is one.
template <class T> GPUQUEUE_FN T minimum(T a, T b) { return a < b || a != a ? a : b; }
template <class T> GPUQUEUE_FN T maximum(T a, T b) { return a > b || a != a ? a : b; }

// Each machine's one-instruction pair. They differ only for NaN and the sign of zero.
#ifdef __CUDACC__
template <class T> GPUQUEUE_FN T fast_min(T a, T b) { return fmin(a, b); }
template <class T> GPUQUEUE_FN T fast_max(T a, T b) { return fmax(a, b); }
#else
template <class T> GPUQUEUE_FN T fast_min(T a, T b) { return smaller(a, b); }
template <class T> GPUQUEUE_FN T fast_max(T a, T b) { return larger(a, b); }
#endif

// Under --use_fast_math a plain cast flushes subnormals itself, with up to two more instructions.
// The next operation flushes them in any case.
template <class To, class From> GPUQUEUE_FN To fast_cast(From x) {
#ifdef __CUDACC__
  To cast;
  if constexpr (kSameType<To, f32>) asm("cvt.rn.f32.f64 %0, %1;" : "=f"(cast) : "d"(x));
  else asm("cvt.f64.f32 %0, %1;" : "=d"(cast) : "f"(x));
  return cast;
#else
  return To(x);
#endif
}

// a * b + c, rounded once where the machine has an instruction for that.
template <class T> GPUQUEUE_FN T fused(T a, T b, T c) {
#if defined(__CUDACC__) || defined(__FMA__) || defined(__ARM_FEATURE_FMA)
  return fma(a, b, c);
#else
  return a * b + c;
#endif
}

// a / b, rounded as usual, where neither they nor it can be near the ends of the range. A GPU need not test that.
GPUQUEUE_FN f32 tame_quotient(f32 a, f32 b) {
#ifdef __CUDACC__
  f32 inverse;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(b));
  inverse = fma(fma(-b, inverse, 1.0f), inverse, inverse);
  const f32 guess = a * inverse;
  return fma(fma(-b, guess, a), inverse, guess);
#else
  return a / b;
#endif
}

// NumPy's float32 logarithm on x86, to the last bit: a ratio of two quintics in the mantissa, with NumPy's
// coefficients. It differs from logf for a fifth of all arguments, which a sum of logarithms soon shows.
GPUQUEUE_FN f32 numpy_log(f32 x) {
  int scale = 0;
  if (GPUQUEUE_UNLIKELY(bit_cast<u32>(x) - 0x00800000u >= 0x7f000000u)) {  // not a positive normal number
    if (!(x > 0 && x < 1)) return x == 0 ? f32(-infinity()) : x < 0 ? f32(not_a_number()) : x;
    x *= 0x1p24f;
    scale = 24;
  }
  const u32 bits = bit_cast<u32>(x);
  const int power = int(bits - 0x3f3504f4u) >> 23;  // leaves the mantissa between the roots of 1/2 and of 2
  const f32 t = bit_cast<f32>(bits - (u32(power) << 23)) - 1;
  f32 above = fused(0.0258997912f, t, 0.380883774f), below = fused(0.00587509540f, t, 0.154647637f);
  above = fused(fused(fused(above, t, 1.48000063f), t, 2.11267754f), t, 1.0f) * t;
  below = fused(fused(fused(fused(below, t, 0.986494296f), t, 2.45300607f), t, 2.61267754f), t, 1.0f);
  return fused(f32(power - scale), 0.693147181f, tame_quotient(above, below));
}

// The result has the divisor's sign.
template <class T> GPUQUEUE_FN T float_modulo(T a, T b) {
  const T rest = fmod(a, b);
  if (rest == 0) return copysign(T(0), b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

// Agrees with float_modulo, which floor(a / b) does not: 1 // 0.1 is 9.
template <class T> GPUQUEUE_FN T float_floor_divide(T a, T b) {
  if (b == 0) return a / b;
  const T rest = fmod(a, b);
  const T quotient = (a - rest) / b - T(rest != 0 && (rest < 0) != (b < 0));
  if (quotient == 0) return copysign(T(0), a / b);
  const T whole = floor(quotient);
  return quotient - whole > T(0.5) ? whole + 1 : whole;
}

// What rounding took from a + b.
GPUQUEUE_FN f64 sum_error(f64 a, f64 b) { return fabs(a) >= fabs(b) ? (a - (a + b)) + b : (b - (a + b)) + a; }

GPUQUEUE_FN i64 isqrt(i64 a) {
  const u64 guess = u64(sqrt(f64(larger(a, 0ll))));
  return i64(guess - (guess * guess > u64(a)) + ((guess + 1) * (guess + 1) <= u64(a)));
}

// round(x, n), where `scale` is exactly 10^n. The product's rounding error settles what looks like a tie.
GPUQUEUE_FN f64 round_decimal(f64 x, f64 scale) {
  const f64 scaled = x * scale;
  if (!(fabs(scaled) < 0x1p53)) return x;
  const f64 error = fma(x, scale, -scaled);
  f64 whole = rint(scaled);
  if (fabs(scaled - whole) == 0.5 && error != 0) whole = scaled + copysign(0.5, error);
  return copysign(whole / scale, x);
}

}  // namespace gpuqueue::py

#undef GPUQUEUE_LIBM
#undef GPUQUEUE_UNARY
#undef GPUQUEUE_BINARY
