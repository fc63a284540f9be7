// Python's and NumPy's integer arithmetic. No function here traps or has undefined behaviour,
// except that a divisor must not be zero.
#pragma once

#include "platform.cuh"

namespace gpuqueue::py {

template <class T> constexpr bool kIsSigned = T(-1) < T(0);
template <bool kWide> struct UnsignedOfWidth { using Type = u32; };
template <> struct UnsignedOfWidth<true> { using Type = u64; };
template <class T> using Unsigned = typename UnsignedOfWidth<sizeof(T) == 8>::Type;

template <class T> GPUQUEUE_FN T select(bool condition, T yes, T no) {
#ifndef __CUDACC__
  asm("" : "+r"(yes), "+r"(no));  // or GCC would move each side's arithmetic behind a branch
#endif
  return condition ? yes : no;
}

// These wrap. NVRTC has no -fwrapv, so they go through unsigned types.
template <class T> GPUQUEUE_FN T add(T a, T b) { return T(Unsigned<T>(a) + Unsigned<T>(b)); }
template <class T> GPUQUEUE_FN T subtract(T a, T b) { return T(Unsigned<T>(a) - Unsigned<T>(b)); }
template <class T> GPUQUEUE_FN T multiply(T a, T b) { return T(Unsigned<T>(a) * Unsigned<T>(b)); }
template <class T> GPUQUEUE_FN T negate(T a) { return subtract(T(0), a); }
template <class T> GPUQUEUE_FN T absolute(T a) { return a < T(1) && kIsSigned<T> ? negate(a) : a; }
GPUQUEUE_FN u64 magnitude(i64 a) { return u64(absolute(a)); }

#ifdef __CUDACC__
GPUQUEUE_FN bool add_overflows(i64 a, i64 b) { return ((a ^ add(a, b)) & (b ^ add(a, b))) < 0; }
GPUQUEUE_FN bool subtract_overflows(i64 a, i64 b) { return ((a ^ b) & (a ^ subtract(a, b))) < 0; }
GPUQUEUE_FN bool multiply_overflows(i64 a, i64 b) { return __mul64hi(a, b) != multiply(a, b) >> 63; }
GPUQUEUE_FN int bit_count(u64 a) { return __popcll(a); }
GPUQUEUE_FN int bit_length(u64 a) { return 64 - __clzll(i64(a)); }
#else
GPUQUEUE_FN bool add_overflows(i64 a, i64 b) { return __builtin_add_overflow(a, b, &a); }
GPUQUEUE_FN bool subtract_overflows(i64 a, i64 b) { return __builtin_sub_overflow(a, b, &a); }
GPUQUEUE_FN bool multiply_overflows(i64 a, i64 b) { return __builtin_mul_overflow(a, b, &a); }
GPUQUEUE_FN int bit_count(u64 a) { return __builtin_popcountll(a); }
GPUQUEUE_FN int bit_length(u64 a) { return a ? 64 - __builtin_clzll(a) : 0; }
#endif

// Whether `a` is outside [low, high], by one comparison.
GPUQUEUE_FN bool outside(i64 a, i64 low, i64 high) { return u64(a) - u64(low) > u64(high) - u64(low); }

// Python's index `at` along an axis of `size`.
template <class T> GPUQUEUE_FN T place(T at, T size) {
  if constexpr (GPUQUEUE_WARPS && sizeof(T) == 4) return T(smaller(u32(at), u32(add(at, size))));
  else return GPUQUEUE_UNLIKELY(at < 0) ? add(at, size) : at;
}
template <class T> GPUQUEUE_FN bool misses(T at, T size) { return Unsigned<T>(place(at, size)) >= Unsigned<T>(size); }

// Both at once: false if it misses. A GPU does better with no second branch, unless the size has 64 bits.
template <class At, class Size, class Place> GPUQUEUE_FN bool locate(At at, Size size, Place& found) {
  using Wide = decltype(at + size);
  if constexpr (GPUQUEUE_WARPS && sizeof(Size) == 4) {
    found = place(i32(at), size);
    if constexpr (sizeof(At) == 4) return u32(found) < u32(size);
    else return u64(at) + u64(size) < 2 * u32(size);
  } else {
    found = Place(at);
    if (!GPUQUEUE_UNLIKELY(Unsigned<Wide>(at) >= Unsigned<Wide>(size))) return true;
    const Wide wrapped = add<Wide>(at, size);
    found = Place(wrapped);
    return Unsigned<Wide>(wrapped) < Unsigned<Wide>(size);
  }
}

// A CPU divides 32 bits sooner than 64, and g++ does not look for the chance.
template <class T> GPUQUEUE_FN bool is_short_division([[maybe_unused]] T a, [[maybe_unused]] T b) {
#ifndef __CUDACC__
  if constexpr (sizeof(T) == 8) return !__builtin_constant_p(b) && (a | b) >> 32 == 0;
#endif
  return false;
}

// Of unsigned integers.
template <class T> GPUQUEUE_FN T quotient(T a, T b) { return is_short_division(a, b) ? T(u32(a) / u32(b)) : T(a / b); }
template <class T> GPUQUEUE_FN T rest(T a, T b) { return is_short_division(a, b) ? T(u32(a) % u32(b)) : T(a % b); }

// `value`, with nothing known to NVVM of how it was made.
template <class T> GPUQUEUE_FN T opaque(T value) {
#ifdef __CUDACC__
  if constexpr (kSameType<T, f64>) {
    asm("" : "+d"(value));
  } else if constexpr (kSameType<T, f32>) {
    asm("" : "+f"(value));
  } else {
    Unsigned<T> bits = value;
    if constexpr (sizeof(T) == 8) asm("" : "+l"(bits));
    else asm("" : "+r"(bits));
    value = T(bits);
  }
#endif
  return value;
}

template <class T> GPUQUEUE_FN T floor_divide(T a, T b) {
  if constexpr (kIsSigned<T>) {
    if (b == T(-1)) return negate(a);
    return T(a / b - (a % b != 0 && (a ^ b) < 0));
  } else {
    return T(a / b);
  }
}

template <class T> GPUQUEUE_FN T modulo(T a, T b) {
  if constexpr (kIsSigned<T>) {
    if (b == T(-1)) return 0;
    const T rest = T(a % b);
    return rest != 0 && (rest ^ b) < 0 ? T(rest + b) : rest;
  } else {
    return T(a % b);
  }
}

// As in NumPy, a negative count or one past the width shifts every bit out.
template <class T> GPUQUEUE_FN T shift_left(T a, T count) {
  return Unsigned<T>(count) < 8 * sizeof(T) ? T(Unsigned<T>(a) << count) : T(0);
}
template <class T> GPUQUEUE_FN T shift_right(T a, T count) {
  if (Unsigned<T>(count) < 8 * sizeof(T)) return T(a >> count);
  return kIsSigned<T> && a < T(1) && a != T(0) ? T(-1) : T(0);
}
GPUQUEUE_FN bool shift_left_overflows(i64 a, i64 count) {
  return a != 0 && (count > 63 || shift_right(shift_left(a, count), count) != a);
}

template <class T> GPUQUEUE_FN T power(T base, T exponent) {
  T result = 1;
  for (Unsigned<T> rest = exponent; rest; rest >>= 1, base = multiply(base, base)) {
    if (rest & 1) result = multiply(result, base);
  }
  return result;
}

GPUQUEUE_FN bool power_overflows(i64 base, i64 exponent) {
  if (!outside(base, -1, 1)) return false;
  i64 result = 1;
  for (; exponent > 0; --exponent, result = multiply(result, base)) {
    if (multiply_overflows(result, base)) return true;
  }
  return false;
}

GPUQUEUE_FN u64 gcd(u64 a, u64 b) {
  while (b) {
    a %= b;
    swap(a, b);
  }
  return a;
}

// a * b % m, for a and b below m, and m of at most 2^63.
GPUQUEUE_FN u64 modular_product(u64 a, u64 b, u64 m) {
  if (m >> 32 == 0) return a * b % m;
  u64 result = 0;
  for (; b; b >>= 1, a = smaller(a + a, a + a - m)) {  // a difference below zero wraps, and is not chosen
    if (b & 1) result = smaller(result + a, result + a - m);
  }
  return result;
}

// For an `a` below `m` that shares no factor with it. Euclid's coefficients alternate in sign.
GPUQUEUE_FN u64 modular_inverse(u64 a, u64 m) {
  u64 rest = m, size = 1, last_size = 0;
  bool negative = false;
  for (; a > 1; negative = !negative) {
    last_size += rest / a * size;
    rest %= a;
    swap(size, last_size);
    swap(a, rest);
  }
  return (negative ? m - size : size) % m;
}

// pow(base, exponent, modulus), which has the sign of the modulus.
GPUQUEUE_FN i64 modular_power(i64 base, i64 exponent, i64 modulus) {
  const u64 m = magnitude(modulus);
  u64 factor = magnitude(base) % m, result = 1 % m;
  if (base < 0 && factor) factor = m - factor;
  if (exponent < 0) factor = modular_inverse(factor, m);
  for (u64 rest = magnitude(exponent); rest; rest >>= 1, factor = modular_product(factor, factor, m)) {
    if (rest & 1) result = modular_product(result, factor, m);
  }
  return i64(modulus < 0 && result ? result - m : result);
}

// The length of range(start, stop, step).
GPUQUEUE_FN u64 range_length(i64 start, i64 stop, i64 step) {
  if (step < 0) swap(start, stop);
  return start < stop && step ? (u64(stop) - u64(start) - 1) / magnitude(step) + 1 : 0;
}

// A bound of a slice of `size` elements, as a place from 0 to `size`.
GPUQUEUE_FN i64 slice_bound(i64 at, i64 size) { return at < 0 ? larger(at + size, 0ll) : smaller(at, size); }

// These have the sign of a - b, where converting either to the other's type could lose it.
GPUQUEUE_FN int order(i64 a, u64 b) { return a < 0 || u64(a) < b ? -1 : u64(a) > b; }
GPUQUEUE_FN f64 order(i64 a, f64 b) {
  const f64 rounded = f64(a);
  if (rounded != b) return rounded - b;
  return rounded >= 0x1p63 ? -1.0 : f64(a - i64(rounded));
}

// a / b rounded once, as in CPython, even where a float cannot hold a or b.
GPUQUEUE_FN f64 true_divide(i64 a, i64 b) {
  const u64 top = magnitude(a), bottom = magnitude(b);
  if (!GPUQUEUE_UNLIKELY((top | bottom) >> 53) || top == 0 || bottom == 0) return f64(a) / f64(b);
  u64 quotient = top / bottom, rest = top % bottom;
  f64 scale = (a < 0) != (b < 0) ? -1.0 : 1.0;
  for (; quotient >> 55 == 0; scale *= 0.5) {
    rest <<= 1;
    quotient = quotient << 1 | (rest >= bottom);
    if (rest >= bottom) rest -= bottom;
  }
  return f64(quotient | (rest != 0)) * scale;  // the last bit stands for all that were left out
}

}  // namespace gpuqueue::py
