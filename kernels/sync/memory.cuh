// Loads, stores and additions with a stated memory order, at the scope of one device.
#pragma once

#include "platform.cuh"

namespace gpuqueue {

#ifdef __CUDACC__

#define GPUQUEUE_LOAD(name, order, Word, type, reg)                                          \
  GPUQUEUE_FN Word name(const Word* at) {                                                    \
    Word value;                                                                              \
    asm volatile("ld." order ".gpu." type " %0, [%1];" : "=" reg(value) : "l"(at) : "memory"); \
    return value;                                                                            \
  }
#define GPUQUEUE_STORE(name, order, Word, type, reg)                                      \
  GPUQUEUE_FN void name(Word* at, Word value) {                                           \
    asm volatile("st." order ".gpu." type " [%0], %1;" : : "l"(at), reg(value) : "memory"); \
  }
#define GPUQUEUE_ADD(name, order, Word, type, reg)                  \
  GPUQUEUE_FN Word name(Word* at, Word amount) {                    \
    Word before;                                                    \
    asm volatile("atom." order ".gpu.add." type " %0, [%1], %2;"    \
                 : "=" reg(before) : "l"(at), reg(amount) : "memory"); \
    return before;                                                  \
  }
#define GPUQUEUE_BOTH_WIDTHS(define, name, order, host_order) \
  define(name, order, u32, "u32", "r") define(name, order, u64, "u64", "l")

// Nanoseconds on a clock that all blocks share. It ticks about once a microsecond, and is slow to read.
GPUQUEUE_FN u64 clock_ns() {
  u64 now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

#else

#define GPUQUEUE_LOAD(name, order, Word) \
  GPUQUEUE_FN Word name(const Word* at) { return __atomic_load_n(at, order); }
#define GPUQUEUE_STORE(name, order, Word) \
  GPUQUEUE_FN void name(Word* at, Word value) { __atomic_store_n(at, value, order); }
#define GPUQUEUE_ADD(name, order, Word) \
  GPUQUEUE_FN Word name(Word* at, Word amount) { return __atomic_fetch_add(at, amount, order); }
#define GPUQUEUE_BOTH_WIDTHS(define, name, order, host_order) \
  define(name, host_order, u32) define(name, host_order, u64)

u64 clock_ns();  // a host program that waits with a bound defines it

#endif

// Each is defined for u32 and u64. An addition returns the value before it.
GPUQUEUE_BOTH_WIDTHS(GPUQUEUE_LOAD, load_relaxed, "relaxed", __ATOMIC_RELAXED)
GPUQUEUE_BOTH_WIDTHS(GPUQUEUE_LOAD, load_acquire, "acquire", __ATOMIC_ACQUIRE)
GPUQUEUE_BOTH_WIDTHS(GPUQUEUE_STORE, store_relaxed, "relaxed", __ATOMIC_RELAXED)
GPUQUEUE_BOTH_WIDTHS(GPUQUEUE_STORE, store_release, "release", __ATOMIC_RELEASE)
GPUQUEUE_BOTH_WIDTHS(GPUQUEUE_ADD, add_relaxed, "relaxed", __ATOMIC_RELAXED)
GPUQUEUE_BOTH_WIDTHS(GPUQUEUE_ADD, add_release, "release", __ATOMIC_RELEASE)
GPUQUEUE_BOTH_WIDTHS(GPUQUEUE_ADD, add_acquire_release, "acq_rel", __ATOMIC_ACQ_REL)

#undef GPUQUEUE_LOAD
#undef GPUQUEUE_STORE
#undef GPUQUEUE_ADD
#undef GPUQUEUE_BOTH_WIDTHS

}  // namespace gpuqueue
