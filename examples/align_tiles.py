"""Global alignment of pairs of sequences, in tiles that run as ping-pong passes.

A pair's table has a row for each letter of the query and a column for each of the target. A tile needs those
above it and to its left, so each tile spawns its right neighbour, and the first of a row also spawns the
one below. Pass k then runs antidiagonal k of every pair. Tiles hand on their last row and column through an
Atomic array, `borders`, whose values are coded so that zeros are the table's own border.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import gpuqueue
from gpuqueue import Atomic, Ragged

MATCH, MISMATCH = 2, -4
GAP_OPEN, GAP_EXTEND = 4, 2  # a gap of length L costs GAP_OPEN + GAP_EXTEND * L
MAX_LETTERS = 10**8  # of one sequence, so that its scores fit in 32 bits

WORD = 64  # the rows that Myers' method advances at once
LETTER_BITS = 5  # the low bits of ASCII that tell A to Z apart, in either case
EDIT_TILE = 256  # rows and columns; a multiple of WORD
STRIP = 16  # the rows of affine scores that stay in registers
AFFINE_TILE = 96  # rows and columns; a multiple of STRIP

NO_BITS, LOW_BIT, HIGH_BIT = np.uint64(0), np.uint64(1), np.uint64(1 << WORD - 1)


def pieces(length, size):
    return (length + size - 1) // size


def bit_planes(letters):
    """Bit i of plane k is bit k of letter i."""
    planes = (NO_BITS,) * LETTER_BITS
    for letter in reversed(letters):
        planes = tuple(plane << 1 | np.uint64(letter >> k & 1) for k, plane in enumerate(planes))
    return planes


def myers_block(planes, letters, down, across):
    """Crosses a block of up to WORD by WORD cells (Myers, J. ACM 46, 1999).

    `down` and `across` are two words each, which mark where the distance rises and where it falls along the
    block's left and top sides. Returns the same for its right and bottom sides.
    """
    (down_rises, down_falls), (across_rises, across_falls) = down, across
    for letter in letters:
        differs = NO_BITS
        for k in range(LETTER_BITS):
            differs |= ~planes[k] if letter & 1 << k else planes[k]
        rise_in, fall_in = across_rises & LOW_BIT, across_falls & LOW_BIT
        free = ~differs | fall_in
        same = ((free & down_rises) + down_rises) ^ down_rises | free | down_falls
        rises, falls = down_falls | ~(same | down_rises), down_rises & same
        across_rises = across_rises >> 1 | rises & HIGH_BIT
        across_falls = across_falls >> 1 | falls & HIGH_BIT
        rises, falls = rises << 1 | rise_in, falls << 1 | fall_in
        down_rises, down_falls = falls | ~(same | rises), rises & same
    unused = WORD - len(letters)
    return (down_rises, down_falls), (across_rises >> unused, across_falls >> unused)


def load_changes(borders, at):
    return ~borders[at, 0], borders[at, 1]


def store_changes(borders, at, changes):
    borders[at, 0], borders[at, 1] = ~changes[0], changes[1]


@gpuqueue.unit
def edit_tile(
    query: Ragged[np.uint8],
    target: Ragged[np.uint8],
    offset: int,
    borders: Atomic[np.uint64],
    results: Atomic[int],
    top: np.int32 = 0,
    left: np.int32 = 0,
) -> None:
    """`borders` has, from `offset` on, an entry for each WORD columns and then for each WORD rows."""
    bottom, right = min(int(top) + EDIT_TILE, len(query)), min(int(left) + EDIT_TILE, len(target))
    side = offset + pieces(len(target), WORD)
    for row in range(top, bottom, WORD):
        planes = bit_planes(query[row : row + WORD])
        down = load_changes(borders, side + row // WORD)
        for column in range(left, right, WORD):
            across = load_changes(borders, offset + column // WORD)
            down, across = myers_block(planes, target[column : column + WORD], down, across)
            store_changes(borders, offset + column // WORD, across)
        store_changes(borders, side + row // WORD, down)
        if right == len(target):  # the distance is the top right cell plus the changes below it
            unused = WORD - min(bottom - row, WORD)
            rises, falls = down[0] << unused, down[1] << unused
            results[gpuqueue.index()] += int(rises.bit_count()) - int(falls.bit_count())

    if top == 0 and left == 0:
        results[gpuqueue.index()] += len(target)
    if right < len(target):
        gpuqueue.spawn(top=top, left=right)
    if left == 0 and bottom < len(query):
        gpuqueue.spawn(top=bottom, left=left)


def affine_strip(query, target, above, borders, side, corner):
    """Crosses STRIP rows by Gotoh's method, and returns the score to the left of the last.

    `above` holds the row before the strip and is left holding its last. `borders`, from `side` on, does the
    same for the columns. Each has a cell's score, and the best score from which a gap runs on past it.
    """
    letters = tuple(np.int32(query[k] if k < len(query) else 0) for k in range(STRIP))
    scores, gaps = np.zeros(STRIP, np.int32), np.zeros(STRIP, np.int32)
    for k in range(STRIP):
        scores[k], gaps[k] = borders[side + k, 0], borders[side + k, 1]
    next_corner = scores[-1]
    for column in range(len(target)):
        letter = np.int32(target[column])
        score, gap = above[column, 0], above[column, 1]
        diagonal, corner = corner, score
        for k in range(STRIP):
            gain = MATCH + 2 * GAP_EXTEND if letters[k] == letter else MISMATCH + 2 * GAP_EXTEND
            gap, gaps[k] = max(gap, score), max(gaps[k], scores[k])
            score = max(max(gap, gaps[k]) - GAP_OPEN, diagonal + gain)
            diagonal, scores[k] = scores[k], score
        above[column, 0], above[column, 1] = score, gap
    for k in range(STRIP):
        borders[side + k, 0], borders[side + k, 1] = scores[k], gaps[k]
    return next_corner


@gpuqueue.unit
def affine_tile(
    query: Ragged[np.uint8],
    target: Ragged[np.uint8],
    offset: np.uint32,
    borders: Atomic[np.int32],
    results: Atomic[int],
    top: np.int32 = 0,
    left: np.int32 = 0,
    corner: np.int32 = GAP_OPEN,
) -> None:
    """`borders` has, from `offset` on, an entry for each column and then for each row.

    Cell (i, j) holds its score plus GAP_OPEN + GAP_EXTEND * (i + j), which makes a gap free to extend.
    """
    above = np.zeros((AFFINE_TILE, 2), np.int32)
    bottom, right = min(int(top) + AFFINE_TILE, len(query)), min(int(left) + AFFINE_TILE, len(target))
    roof, side = offset + int(left), offset + len(target)
    letters = target[left:right]
    next_corner = np.int32(0)
    for column in range(len(letters)):
        next_corner, gap = borders[roof + column, 0], borders[roof + column, 1]
        above[column, 0], above[column, 1] = next_corner, gap
    for row in range(top, bottom, STRIP):
        corner = affine_strip(query[row:], letters, above, borders, side + row, corner)

    if bottom < len(query):
        for column in range(len(letters)):
            borders[roof + column, 0] = above[column, 0]
            borders[roof + column, 1] = above[column, 1]
        if left == 0:
            gpuqueue.spawn(top=bottom, left=left, corner=0)
    if right < len(target):
        gpuqueue.spawn(top=top, left=right, corner=next_corner)
    elif bottom == len(query) and bottom + right > 0:
        last = borders[side + bottom - 1, 0] if bottom else np.int32(0)
        results[gpuqueue.index()] = int(last) - GAP_OPEN - GAP_EXTEND * (bottom + right)


def edit_job(queries: pa.Array, targets: pa.Array, zeros: Callable = np.zeros) -> dict:
    """The arguments of `consume` or `submit` whose "results" are the edit distances. Letters are A to Z.

    With `cupy.zeros`, the borders never leave the GPU.
    """
    entries = pieces(lengths(targets), WORD) + pieces(lengths(queries), WORD)
    return _job(edit_tile, queries, targets, entries, np.uint64, zeros)


def affine_job(queries: pa.Array, targets: pa.Array, zeros: Callable = np.zeros) -> dict:
    """Like `edit_job`, for the affine scores."""
    entries = lengths(targets) + pieces(lengths(queries), STRIP) * STRIP
    return _job(affine_tile, queries, targets, entries, np.int32, zeros)


def lengths(sequences: pa.Array) -> np.ndarray:
    counts = pc.binary_length(sequences).to_numpy().astype(np.int64)
    if counts.max(initial=0) > MAX_LETTERS:
        raise ValueError(f"a sequence has {counts.max():,} letters; cut it to at most {MAX_LETTERS:,}")
    return counts


def _job(
    unit: Callable, queries: pa.Array, targets: pa.Array, entries: np.ndarray, dtype: type, zeros: Callable
) -> dict:
    if entries.sum() >= 2**32:
        raise ValueError(
            f"the pairs need {entries.sum():,} border entries; give batches that need under 2^32"
        )
    return {
        "unit": unit,
        "stream": {"query": queries, "target": targets, "offset": np.cumsum(entries) - entries},
        "constants": {"borders": zeros((int(entries.sum()), 2), dtype), "results": zeros(len(entries), int)},
    }
