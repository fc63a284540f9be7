// x to a power that is a known number of quarters. A GPU's pow takes over a hundred instructions, where a few
// products and roots are as exact. A CPU calls pow, which is what CPython calls.
#pragma once

#include "unit/python_math.cuh"

namespace gpuqueue::py {

// A number with twice the digits of T.
template <class T> struct Wide {
  T high, low;

  GPUQUEUE_FN Wide times(T factor) const {
    const T product = high * factor;
    return {product, fma(low, factor, fma(high, factor, -product))};
  }

  GPUQUEUE_FN Wide squared() const {
    const T product = high * high;
    return {product, fma(high + high, low, fma(high, high, -product))};
  }

  GPUQUEUE_FN T inverse() const {
    const T guess = 1 / high;
    return fma(fma(-low, guess, fma(-high, guess, T(1))), guess, guess);
  }
};

template <int kPower, class T> GPUQUEUE_FN Wide<T> whole_power(T x) {
  if constexpr (kPower <= 1) return {kPower ? x : T(1), T(0)};
  else if constexpr (kPower == 2) return {x * x, fma(x, x, -(x * x))};
  else if constexpr (kPower % 2) return whole_power<kPower - 1>(x).times(x);
  else return whole_power<kPower / 2>(x).squared();
}

template <int kQuarters, class T> GPUQUEUE_FN T fixed_power(T x) {
  if constexpr (GPUQUEUE_WARPS && kQuarters == 2) {
    return is_inf(x) ? fabs(x) : sqrt(x + T(0));  // the root of -0.0 is -0.0, but its power is 0.0
  } else if constexpr (GPUQUEUE_WARPS) {
    constexpr int kSize = kQuarters < 0 ? -kQuarters : kQuarters;
    Wide<T> power = whole_power<kSize / 4>(x);
    // For three quarters, the product of both roots can be 3 ulp out. Only x ** 0.75 itself stays within 2.
    if constexpr (kSize > 3 && kSize % 4 == 3) {
      power = power.times(sqrt(x * sqrt(x)));
    } else {
      if constexpr (kSize & 2) power = power.times(sqrt(x));
      if constexpr (kSize & 1) power = power.times(sqrt(sqrt(x)));
    }
    const T result = kQuarters == -3 ? sqrt(sqrt(x)) / x : kQuarters < 0 ? power.inverse() : power.high + power.low;
    if (!GPUQUEUE_UNLIKELY(!is_moderate<sizeof(T) == 8 ? 900 : 90>(result))) return result;
  }
  return pow(x, T(kQuarters) / 4);
}

}  // namespace gpuqueue::py
