// Relaxed atomic updates of 32- and 64-bit numbers, alike on a GPU (device scope) and on the host.
// Each returns the value that it found.
#pragma once

#include "platform.cuh"

namespace gpuqueue::atomic {

template <int kBytes> struct WordOf {
  static_assert(kBytes == 4, "atomics work on numbers of 32 or 64 bits");
  using Type = u32;
};
template <> struct WordOf<8> {
  using Type = u64;
};
template <class T> using Word = typename WordOf<sizeof(T)>::Type;

template <class T> GPUQUEUE_FN T load(const T* at) {
#ifdef __CUDACC__
  return *static_cast<const volatile T*>(at);
#else
  T value;
  __atomic_load(at, &value, __ATOMIC_RELAXED);
  return value;
#endif
}

template <class T> GPUQUEUE_FN void store(T* at, T value) {
#ifdef __CUDACC__
  *static_cast<volatile T*>(at) = value;
#else
  __atomic_store(at, &value, __ATOMIC_RELAXED);
#endif
}

// Compares bits, so a NaN can be replaced and 0.0 differs from -0.0.
template <class T> GPUQUEUE_FN T swap_if_bits_equal(T* at, T expected, T value) {
#ifdef __CUDACC__
  return bit_cast<T>(atomicCAS(reinterpret_cast<Word<T>*>(at), bit_cast<Word<T>>(expected), bit_cast<Word<T>>(value)));
#else
  __atomic_compare_exchange(at, &expected, &value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
#endif
}

// Stores `change(found)` unless that has the bits of what was found.
template <class T, class Change> GPUQUEUE_FN T update(T* at, Change change) {
  for (T found = load(at);;) {
    const T value = change(found);
    if (bit_cast<Word<T>>(value) == bit_cast<Word<T>>(found)) return found;
    const T seen = swap_if_bits_equal(at, found, value);
    if (bit_cast<Word<T>>(seen) == bit_cast<Word<T>>(found)) return found;
    found = seen;
  }
}

template <class T> GPUQUEUE_FN T compare_and_swap(T* at, T expected, T value) {
  if constexpr (kIsFloat<T>) return update(at, [=](T found) { return found == expected ? value : found; });
  else return swap_if_bits_equal(at, expected, value);
}

template <class T> GPUQUEUE_FN T add(T* at, T value) {
#ifdef __CUDACC__
  if constexpr (kIsFloat<T>) return atomicAdd(at, value);
  else return T(atomicAdd(reinterpret_cast<Word<T>*>(at), Word<T>(value)));
#else
  if constexpr (kIsFloat<T>) return update(at, [=](T found) { return found + value; });
  else return __atomic_fetch_add(at, value, __ATOMIC_RELAXED);
#endif
}

template <class T> GPUQUEUE_FN T min(T* at, T value) {
#ifdef __CUDACC__
  if constexpr (!kIsFloat<T>) return atomicMin(at, value);
  else
#endif
    return update(at, [=](T found) { return smaller(found, value); });
}

template <class T> GPUQUEUE_FN T max(T* at, T value) {
#ifdef __CUDACC__
  if constexpr (!kIsFloat<T>) return atomicMax(at, value);
  else
#endif
    return update(at, [=](T found) { return larger(found, value); });
}

}  // namespace gpuqueue::atomic
