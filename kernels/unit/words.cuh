// The 64-bit words in which lists and the frames of a recursion keep any number or pointer.
#pragma once

#include "unit/args.cuh"

namespace gpuqueue {

template <int kBytes> struct Bits;
template <> struct Bits<1> { using Type = u8; };
template <> struct Bits<2> { using Type = u16; };
template <> struct Bits<4> { using Type = u32; };
template <> struct Bits<8> { using Type = u64; };

// A narrow value takes the low bits, and leaves the others zero.
template <class T> GPUQUEUE_FN u64 to_word(T value) { return bit_cast<typename Bits<sizeof(T)>::Type>(value); }

template <class T> GPUQUEUE_FN T from_word(u64 word) {
  if constexpr (kSameType<T, bool>) return word & 1;
  else return bit_cast<T>(typename Bits<sizeof(T)>::Type(word));
}

// A warp's lanes are seldom equally deep, so their stacks are interleaved by whole frames and not by words.
// A frame then fills its cache sectors, and moves 16 bytes at a time. `width` is 1 or even.
GPUQUEUE_FN u64* frame_of(u64* slot, const Item& item, int depth, int width) {
  u64* frame = slot + item.slot % kInterleavedSlots * (width - 1) + i64(depth * width) * kInterleavedSlots;
  return GPUQUEUE_WARPS && width > 1 ? static_cast<u64*>(__builtin_assume_aligned(frame, 16)) : frame;
}

}  // namespace gpuqueue
