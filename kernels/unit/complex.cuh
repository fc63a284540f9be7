// How complex numbers lie in a unit's arguments and outputs. A unit computes with the two floats.
#pragma once

#include "platform.cuh"

namespace gpuqueue {

// Laid out as NumPy's, whose alignment is only that of a part.
template <class T> struct Complex {
  T real, imag;
};

using c64 = Complex<f32>;
using c128 = Complex<f64>;

template <class T> constexpr bool kIsComplex = kSameType<T, c64> || kSameType<T, c128>;

// Element k has its real part at 2 k, and its imaginary part after that.
template <class T> GPUQUEUE_FN const T* parts(const Complex<T>* numbers) { return reinterpret_cast<const T*>(numbers); }
template <class T> GPUQUEUE_FN T* parts(Complex<T>* numbers) { return reinterpret_cast<T*>(numbers); }

}  // namespace gpuqueue
