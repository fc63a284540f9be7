"""An item's random numbers, in Python. kernels/unit/random.cuh draws the same ones."""

from __future__ import annotations

Words = tuple[int, int, int, int]

_WORD = 0xFFFFFFFF
_CHILD_BLOCKS = 1 << 63  # no draw reaches these counters


def philox(counter: Words, key: int) -> Words:
    """Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). The key's low half is its first word."""
    a, b, c, d = counter
    low, high = key & _WORD, key >> 32
    for _ in range(10):
        first, second = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = (second >> 32) ^ b ^ low, second & _WORD, (first >> 32) ^ d ^ high, first & _WORD
        low, high = (low + 0x9E3779B9) & _WORD, (high + 0xBB67AE85) & _WORD
    return a, b, c, d


class Draws:
    """The 32-bit words of one item: block n has the counter (n, index), each as two words, low first."""

    def __init__(self, key: int, index: int) -> None:
        self._key = key
        self._index = index
        self._drawn = 0
        self._words: Words = (0, 0, 0, 0)

    def word(self) -> int:
        block, place = divmod(self._drawn, 4)
        if place == 0:
            self._words = self._block(block)
        self._drawn += 1
        return self._words[place]

    def child_key(self, place: int) -> int:
        low, high, _, _ = self._block(_CHILD_BLOCKS | place)
        return high << 32 | low

    def _block(self, number: int) -> Words:
        return philox((number & _WORD, number >> 32, self._index & _WORD, self._index >> 32), self._key)
