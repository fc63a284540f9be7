// CUDA's built-ins for a host compiler, so that the real headers run with no GPU. Every thread is a fiber.
// Threads change places, in a seeded order, at each atomic, ordered access and collective, and never run
// in lockstep. Memory is sequentially consistent: a missing barrier shows here, a missing fence does not.
#pragma once

#include <math.h>
#include <string.h>

#define GPUQUEUE_WARPS 1
#define __global__
#define __device__
#define __host__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ thread_local  // the scheduler gives each block its own copy of all such variables

struct dim3 {
  unsigned x, y, z;
};
extern dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

using Word = unsigned long long;

// What the lanes of a collective brought. A lane that took no part has a poisoned value.
struct Meeting {
  unsigned lanes;
  Word values[32];
};

void yield();
void note_progress();
[[noreturn]] void fail(const char* why);
unsigned lane();
const Meeting& meet(const char* operation, unsigned mask, Word value);
unsigned converge(int line);
int count_block(bool vote, int line);

template <class T> Word to_word(T value) {
  static_assert(sizeof(T) <= sizeof(Word), "a collective carries at most 64 bits");
  Word word = 0;
  memcpy(&word, &value, sizeof value);
  return word;
}

template <class T> T shuffle(const char* operation, unsigned mask, T value, unsigned from) {
  memcpy(&value, &meet(operation, mask, to_word(value)).values[from], sizeof value);
  return value;
}

inline unsigned lanes_with(const Meeting& meeting, Word value) {
  unsigned lanes = 0;
  for (int at = 0; at < 32; ++at) lanes |= unsigned(meeting.values[at] == value) << at;
  return lanes & meeting.lanes;
}

template <class T, class Change> T update(T* at, Change change) {
  yield();
  const T before = *at;
  *at = change(before);
  note_progress();
  return before;
}

template <class T> struct Exactly {
  using Type = T;
};

template <int... kAt> struct Places {};

template <class... Parameters, int... kAt> void call(void (*kernel)(Parameters...), void** args, Places<kAt...>) {
  kernel(*static_cast<Parameters*>(args[kAt])...);
}

template <class... Parameters> void call(void (*kernel)(Parameters...), void** args) {
  call(kernel, args, Places<__integer_pack(int(sizeof...(Parameters)))...>());
}

template <class... Parameters> int parameter_bytes(void (*)(Parameters...), int at) {
  const int bytes[] = {int(sizeof(Parameters))..., 0};
  return bytes[at];
}

}  // namespace emulator

// Makes a kernel callable with an array of pointers to its arguments, as the CUDA driver calls it.
#define EMULATOR_EXPORT(kernel)                                                     \
  extern "C" void kernel##_call(void** args) { emulator::call(kernel, args); }      \
  extern "C" int kernel##_parameter_bytes(int at) { return emulator::parameter_bytes(kernel, at); }

inline void __syncwarp(unsigned mask = ~0u) { emulator::meet("__syncwarp", mask, 0); }
inline unsigned __activemask(int line = __builtin_LINE()) { return emulator::converge(line); }
inline unsigned __ballot_sync(unsigned mask, bool vote) {
  return emulator::lanes_with(emulator::meet("__ballot_sync", mask, vote), 1);
}
inline int __any_sync(unsigned mask, bool vote) {
  return emulator::lanes_with(emulator::meet("__any_sync", mask, vote), 1) != 0;
}
inline int __all_sync(unsigned mask, bool vote) {
  return emulator::lanes_with(emulator::meet("__all_sync", mask, vote), 0) == 0;
}
template <class T> unsigned __match_any_sync(unsigned mask, T value) {
  const emulator::Word word = emulator::to_word(value);
  return emulator::lanes_with(emulator::meet("__match_any_sync", mask, word), word);
}
template <class T> T __shfl_sync(unsigned mask, T value, int from) {
  return emulator::shuffle("__shfl_sync", mask, value, from & 31);
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int gap) {
  return emulator::shuffle("__shfl_xor_sync", mask, value, (emulator::lane() ^ gap) & 31);
}
template <class T> T __shfl_up_sync(unsigned mask, T value, unsigned gap) {
  const unsigned lane = emulator::lane();
  return emulator::shuffle("__shfl_up_sync", mask, value, lane >= gap ? lane - gap : lane);
}
template <class T> T __shfl_down_sync(unsigned mask, T value, unsigned gap) {
  const unsigned lane = emulator::lane();
  return emulator::shuffle("__shfl_down_sync", mask, value, lane + gap < 32 ? lane + gap : lane);
}

inline void __syncthreads(int line = __builtin_LINE()) { emulator::count_block(false, line); }
inline int __syncthreads_count(bool vote, int line = __builtin_LINE()) { return emulator::count_block(vote, line); }
inline int __syncthreads_or(bool vote, int line = __builtin_LINE()) { return emulator::count_block(vote, line) != 0; }
inline int __syncthreads_and(bool vote, int line = __builtin_LINE()) { return !emulator::count_block(!vote, line); }

inline void __threadfence() { emulator::yield(); }
inline void __threadfence_block() { emulator::yield(); }
inline void __nanosleep(unsigned) { emulator::yield(); }
inline void __trap() { emulator::fail("the kernel trapped"); }

#define EMULATOR_ATOMIC(name, result)                                                \
  template <class T> T name(T* at, typename emulator::Exactly<T>::Type value) {      \
    return emulator::update(at, [=]([[maybe_unused]] T old) { return T(result); }); \
  }
EMULATOR_ATOMIC(atomicAdd, old + value)
EMULATOR_ATOMIC(atomicSub, old - value)
EMULATOR_ATOMIC(atomicOr, old | value)
EMULATOR_ATOMIC(atomicAnd, old & value)
EMULATOR_ATOMIC(atomicMin, value < old ? value : old)
EMULATOR_ATOMIC(atomicMax, value > old ? value : old)
EMULATOR_ATOMIC(atomicExch, value)
template <class T> T atomicCAS(T* at, typename emulator::Exactly<T>::Type expected, typename emulator::Exactly<T>::Type value) {
  return emulator::update(at, [=](T old) { return old == expected ? value : old; });
}

// The headers fall back on these. Yielding in them is what lets a spinning thread's partner run.
#define __atomic_load_n(at, order) (emulator::yield(), __atomic_load_n(at, order))
#define __atomic_store_n(at, value, order) void(atomicExch(at, value))
#define __atomic_fetch_add(at, amount, order) atomicAdd(at, amount)
#define __atomic_load(at, into, order) (emulator::yield(), __atomic_load(at, into, order))
#define __atomic_store(at, from, order) void(atomicExch(at, *(from)))
#define __atomic_compare_exchange(...) \
  (emulator::yield(), emulator::note_progress(), __atomic_compare_exchange(__VA_ARGS__))

template <class T> T __ldg(const T* at) { return *at; }
template <class T> T __ldcg(const T* at) { return *at; }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline int __clz(unsigned bits) { return bits ? __builtin_clz(bits) : 32; }
