// An item's lists, which share its slot of one pool. The slot is a run of words, each of two 32-bit halves:
//
//   word 0       where the blocks end, and where the headers start
//   word 1       the first free header, and how much may be in use before the next collection
//   blocks       upward from word 2; each is a word with its owner and capacity, and then the elements
//   headers      downward from the end; each is a word with its block's start and the list's length, and
//                a word with a link to another header and the list's flags
//
// A list is known by the place of its header, which never moves. Blocks move when a list grows, and when
// those of the lists that nothing refers to any more are collected.
#pragma once

#include "unit/args.cuh"

namespace gpuqueue {

// The numbers that may be lists which the item still needs. Any others among them do no harm.
struct ListRoots {
  const u32* variables;
  int variable_count;
  const u64* frames;  // of a unit that recurses, laid out as in words.cuh
  int depth, frame_words;
};

class Lists {
 public:
  GPUQUEUE_FN Lists(u64* slot, u32 size) : slot_(slot), size_(size) {}

  GPUQUEUE_FN void clear() const {
    set(kEnds, kFirstBlock, size_);
    set(kSpare, 0, kFirstCollection);
  }

  // Gives `list` that length, or makes a new list if it is 0. New elements hold anything.
  // Returns the list, or 0 if there is no room.
  template <class... Variables>
  GPUQUEUE_FN u32 resize(u32 list, u32 length, u32 width, bool holds_lists, u64 frames_address, int depth,
                         int frame_words, Variables... variables) const {
    if (GPUQUEUE_UNLIKELY(!list || length * width > high(low(list) - 1))) {
      const u32 roots[] = {list, variables...};
      const u64* frames = bit_cast<const u64*>(frames_address);
      const u32 flags = kUsed | (holds_lists ? kHoldsLists : 0) | width << kFlagBits;
      const ListRoots needed = {roots, 1 + sizeof...(variables), frames, depth, frame_words};
      list = make_room(*this, list, length * width, flags, needed);
      if (!list) return 0;
    }
    set(list, low(list), length);
    return list;
  }

 private:
  static constexpr u32 kEnds = 0, kSpare = 1, kFirstBlock = 2, kHeaderWords = 2;
  static constexpr u32 kUsed = 1, kMarked = 2, kHoldsLists = 4, kFlagBits = 3;
  // Collecting long before the slot is full keeps what an item touches small enough for a cache.
  static constexpr u32 kFirstCollection = 1024;

  u64* slot_;
  u32 size_;

  GPUQUEUE_FN u64& word(u32 at) const { return slot_[i64(at) * kInterleavedSlots]; }
  GPUQUEUE_FN u32 low(u32 at) const { return u32(word(at)); }
  GPUQUEUE_FN u32 high(u32 at) const { return u32(word(at) >> 32); }
  GPUQUEUE_FN void set(u32 at, u32 low, u32 high) const { word(at) = low | u64(high) << 32; }
  GPUQUEUE_FN u32 words_of(u32 list) const { return high(list) * (high(list + 1) >> kFlagBits); }
  GPUQUEUE_FN u32 words_in_use() const { return size_ - (high(kEnds) - low(kEnds)); }

  GPUQUEUE_FN void copy_down(u32 to, u32 from, u32 count) const {
    for (u32 at = 0; to != from && at < count; ++at) word(to + at) = word(from + at);
  }

  static GPUQUEUE_CALLED u32 make_room(Lists lists, u32 list, u32 words, u32 flags, ListRoots roots) {
    // A list that grows gets twice what it needs while there is room, so that appending is cheap on average.
    u32 capacity = list ? 2 * words : words;
    if (lists.words_in_use() + capacity + 1 + kHeaderWords > smaller(lists.high(kSpare), lists.size_)) {
      lists.collect(roots);
      lists.set(kSpare, lists.low(kSpare), larger(2 * (lists.words_in_use() + capacity), kFirstCollection));
    }
    if (!list && !(list = lists.new_header(flags))) return 0;
    const u32 start = lists.low(list), end = lists.low(kEnds), floor = lists.high(kEnds);
    const u32 place = start && start + lists.high(start - 1) == end ? start : end + 1;
    if (place + words > floor) return 0;
    capacity = smaller(capacity, words + (floor - place - words) / 2);
    lists.copy_down(place, start, lists.words_of(list));
    lists.set(place - 1, list, capacity);
    lists.set(list, place, lists.high(list));
    lists.set(kEnds, place + capacity, floor);
    return list;
  }

  GPUQUEUE_FN u32 new_header(u32 flags) const {
    u32 list = low(kSpare);
    if (list) {
      set(kSpare, low(list + 1), high(kSpare));
    } else {
      if (high(kEnds) - low(kEnds) < kHeaderWords) return 0;
      list = high(kEnds) - kHeaderWords;
      set(kEnds, low(kEnds), list);
    }
    set(list, 0, 0);
    set(list + 1, 0, flags);
    return list;
  }

  // If `candidate` is a list that has no mark yet, marks it and links it in front of `waiting`.
  GPUQUEUE_FN void mark(u32 candidate, u32& waiting) const {
    if (candidate < high(kEnds) || candidate >= size_ || (size_ - candidate) % kHeaderWords) return;
    const u32 flags = high(candidate + 1);
    if ((flags & (kUsed | kMarked)) != kUsed) return;
    set(candidate + 1, waiting, flags | kMarked);
    waiting = candidate;
  }

  GPUQUEUE_FN void mark_needed(const ListRoots& roots) const {
    u32 waiting = 0;
    for (int at = 0; at < roots.variable_count; ++at) mark(roots.variables[at], waiting);
    for (int depth = 1; depth < roots.depth; ++depth) {
      const u64* frame = roots.frames + i64(depth * roots.frame_words) * kInterleavedSlots;
      for (int half = 0; half < 2 * roots.frame_words; ++half) mark(u32(frame[half / 2] >> half % 2 * 32), waiting);
    }
    while (const u32 list = waiting) {
      waiting = low(list + 1);
      const u32 words = high(list + 1) & kHoldsLists ? words_of(list) : 0;
      for (u32 at = 0; at < words; ++at) mark(low(low(list) + at), waiting);
    }
  }

  GPUQUEUE_FN void collect(const ListRoots& roots) const {
    mark_needed(roots);
    u32 end = kFirstBlock;
    for (u32 block = kFirstBlock, next; block < low(kEnds); block = next) {
      const u32 list = low(block);
      next = block + 1 + high(block);
      if (low(list) != block + 1 || !(high(list + 1) & kMarked)) continue;
      const u32 words = words_of(list);
      set(end, list, words);
      copy_down(end + 1, block + 1, words);
      set(list, end + 1, high(list));
      end += 1 + words;
    }
    u32 floor = high(kEnds), spare = 0;
    while (floor < size_ && !(high(floor + 1) & kMarked)) floor += kHeaderWords;
    for (u32 list = floor; list < size_; list += kHeaderWords) {
      const u32 flags = high(list + 1);
      set(list + 1, spare, flags & kMarked ? flags & ~kMarked : 0);
      if (!(flags & kMarked)) spare = list;
    }
    set(kEnds, end, floor);
    set(kSpare, spare, high(kSpare));
  }
};

}  // namespace gpuqueue
