// An item's random numbers, from Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
// Block n of an item's words has the counter (n, index). gpuqueue/units/philox.py draws the same ones.
#pragma once

#include "unit/python_math.cuh"

namespace gpuqueue {

struct Words {
  u32 a, b, c, d;
};

// NVVM would multiply in 64 bits, which leaves an addition of zero after each product.
GPUQUEUE_FN u64 wide_product(u32 a, u32 b) {
#ifdef __CUDACC__
  u64 product;
  asm("mul.wide.u32 %0, %1, %2;" : "=l"(product) : "r"(a), "r"(b));
  return product;
#else
  return u64(a) * b;
#endif
}

GPUQUEUE_FN Words philox(Words x, u64 key) {
  u32 low = u32(key), high = u32(key >> 32);
  GPUQUEUE_UNROLL
  for (int round = 0; round < 10; ++round) {
    const u64 first = wide_product(x.a, 0xD2511F53u), second = wide_product(x.c, 0xCD9E8D57u);
    x = {u32(second >> 32) ^ x.b ^ low, u32(second), u32(first >> 32) ^ x.d ^ high, u32(first)};
    low += 0x9E3779B9u;
    high += 0xBB67AE85u;
  }
  return x;
}

GPUQUEUE_FN Words random_block(u64 key, i64 index, u64 number) {
  return philox({u32(number), u32(number >> 32), u32(index), u32(u64(index) >> 32)}, key);
}

// The key of an item's child. No draw reaches these counters.
GPUQUEUE_FN u64 child_key(u64 key, i64 index, u64 place) {
  const Words words = random_block(key, index, place | 1ull << 63);
  return u64(words.b) << 32 | words.a;
}

// What an item keeps between steps. It starts as `RandomState{}`.
struct RandomState {
  u64 drawn;
  u32 b, c, d;  // the rest of the block that gave the last word
#if !GPUQUEUE_WARPS
  Words next;  // the block after it, from the second on
#endif
};

// Draws for the length of one call of a unit: make it a local variable.
class Random {
 public:
  GPUQUEUE_FN Random(i64 index) : index_(index) {}

  // kPhases has a bit for each word of a block at which the draw may start. It is for units whose lanes all need a
  // new block at the same draw. An item must give it at every draw or at none, since it changes how `state` is kept.
  template <class T, int kPhases = 0> GPUQUEUE_FN T uniform(RandomState& state, u64 key) {
    const u32 high = word<kPhases>(state, key);
    if constexpr (kSameType<T, f32>) return f32(high >> 8) * 0x1p-24f;
    else return f64(i64(u64(high) << 21 | word<after(kPhases, 1)>(state, key) >> 11)) * 0x1p-53;
  }

  // The angle is centred on zero, where the GPU's fast cosine is most accurate.
  template <class T, int kPhases = 0> GPUQUEUE_FN T normal(RandomState& state, u64 key) {
    const T radius = py::sqrt(py::fabs(T(2) * py::log(T(1) - uniform<T, kPhases>(state, key))));
    return radius * py::cos(T(6.283185307179586) * (uniform<T, after(kPhases, sizeof(T) / 4)>(state, key) - T(0.5)));
  }

  template <int kPhases = 0> GPUQUEUE_FN u32 word(RandomState& state, u64 key) {
    if constexpr (GPUQUEUE_WARPS && !kPhases) return word_from_ahead(state, key);
    const u64 drawn = state.drawn++;
    const bool is_first = kPhases == 1 || ((!kPhases || kPhases & 1) && !(drawn & 3));
    const Words words = is_first ? new_block(state, key, drawn >> 2) : Words{state.b, state.c, state.d, 0};
    state.b = words.b;
    state.c = words.c;
    state.d = words.d;
    return words.a;
  }

 private:
  Words ahead_{}, next_{};
  int ahead_count_ = 0;
  i64 index_;

  static GPUQUEUE_FN constexpr int after(int phases, int words) { return (phases << words | phases >> (4 - words)) & 15; }

#if GPUQUEUE_WARPS
  GPUQUEUE_FN Words new_block(RandomState&, u64 key, u64 number) const { return random_block(key, index_, number); }
#else
  // A CPU makes each block one ahead, so that a branch on a draw need not wait for ten rounds.
  GPUQUEUE_FN Words new_block(RandomState& state, u64 key, u64 number) const {
    const Words words = GPUQUEUE_UNLIKELY(number < 2) ? block_by_call(key, index_, number) : state.next;
    if (number) state.next = random_block(key, index_, number + 1);
    return words;
  }

  // For the first two blocks. A second copy at each draw would take long to compile.
  __attribute__((noinline, const)) static Words block_by_call(u64 key, i64 index, u64 number) {
    return random_block(key, index, number);
  }
#endif

  // A warp's lanes are at different places in their blocks, so refilling at a block's end would run Philox
  // at almost every draw. Instead all lanes look four words ahead together, at a call's first draw.
  GPUQUEUE_FN u32 word_from_ahead(RandomState& state, u64 key) {
    const u32 place = u32(state.drawn) & 3;
    if (ahead_count_ == 0) {
      next_ = random_block(key, index_, (state.drawn + 3) >> 2);
      const bool odd = place & 1, early = place == 1 || place == 2;
      const u32 w0 = odd ? state.b : state.c, w1 = odd ? state.c : state.d, w2 = odd ? state.d : next_.a;
      const u32 w3 = odd ? next_.a : next_.b, w4 = odd ? next_.b : next_.c, w5 = odd ? next_.c : next_.d;
      ahead_ = {early ? w0 : w2, early ? w1 : w3, early ? w2 : w4, early ? w3 : w5};
      ahead_count_ = 4;
    }
    const u32 result = ahead_.a;
    ahead_ = {ahead_.b, ahead_.c, ahead_.d, 0};
    --ahead_count_;
    state.b = place ? state.b : next_.b;
    state.c = place ? state.c : next_.c;
    state.d = place ? state.d : next_.d;
    ++state.drawn;
    return result;
  }
};

}  // namespace gpuqueue
