// Types and macros that let one text compile with NVRTC, nvcc and a host compiler.
// No device header includes a standard one: NVRTC has none, and they would triple the compile time.
#pragma once

#ifdef __CUDACC__
#define GPUQUEUE_WARPS 1
#define GPUQUEUE_FN __device__ __forceinline__
#define GPUQUEUE_CALLED __device__ __noinline__
#define GPUQUEUE_UNROLL _Pragma("unroll")
#define GPUQUEUE_ROLLED _Pragma("unroll 1")
#define GPUQUEUE_PRAGMA(text) _Pragma(#text)
#define GPUQUEUE_UNROLL_BY(copies) GPUQUEUE_PRAGMA(unroll copies)
#else
#ifndef GPUQUEUE_WARPS  // a host program that supplies CUDA's intrinsics sets it to 1
#define GPUQUEUE_WARPS 0
#endif
#define GPUQUEUE_FN inline __attribute__((always_inline))
#define GPUQUEUE_CALLED __attribute__((noinline))
#define GPUQUEUE_UNROLL _Pragma("GCC unroll 64")
#define GPUQUEUE_ROLLED
#define GPUQUEUE_UNROLL_BY(copies)
#endif

#define GPUQUEUE_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

namespace gpuqueue {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

constexpr int kWarpLanes = 32;
constexpr u32 kAllLanes = 0xffffffffu;
constexpr int kMaxRank = 4;

template <class A, class B> constexpr bool kSameType = false;
template <class A> constexpr bool kSameType<A, A> = true;
template <class T> constexpr bool kIsFloat = kSameType<T, f32> || kSameType<T, f64>;

template <class T> GPUQUEUE_FN T smaller(T a, T b) { return b < a ? b : a; }
template <class T> GPUQUEUE_FN T larger(T a, T b) { return a < b ? b : a; }

template <class T> GPUQUEUE_FN void swap(T& a, T& b) {
  T held = a;
  a = b;
  b = held;
}

template <class To, class From> GPUQUEUE_FN To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From), "bit_cast needs two types of one size");
  To to;
#ifdef __CUDACC__
  memcpy(&to, &from, sizeof to);
#else
  __builtin_memcpy(&to, &from, sizeof to);
#endif
  return to;
}

}  // namespace gpuqueue
