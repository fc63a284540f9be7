// Any number or pointer as the 64-bit word in which a frame or a list keeps it.
#pragma once

#include "platform.cuh"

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

}  // namespace gpuqueue
