"""`scipy.integrate.quad`: adaptive Gauss-Kronrod rules, whose sums Wynn's epsilon algorithm extrapolates.

It makes the same choices as QUADPACK's QAGS and QAGI, which SciPy calls, so the answers agree. The loops
around the integrand use `while`, since a short `for` would be unrolled, with a copy of it for each turn.
"""

from __future__ import annotations

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from gpuqueue.units.prelude.kronrod import OF_15_POINTS, OF_21_POINTS
from gpuqueue.units.prelude.primitives import give_up

_EPSILON, _TINY, _HUGE = sys.float_info.epsilon, sys.float_info.min, sys.float_info.max
_LONGEST_TABLE = 50
_TROUBLE = "IntegrationWarning: quad cannot reach its tolerance; raise limit or epsabs, or split the interval"


class _Piece(NamedTuple):
    """A part of the range of integration, with the estimates for it."""

    error: float
    area: float
    low: float
    high: float


def quad(
    func: Any, a: Any, b: Any, args: Any = (), *,
    epsabs: Any = 1.49e-8, epsrel: Any = 1.49e-8, limit: int = 50,
) -> tuple[float, float]:  # fmt: skip
    if a == b:
        return 0.0, 0.0
    if limit < 1 or (epsabs <= 0 and epsrel < 50 * _EPSILON):
        raise ValueError("limit, or epsabs and epsrel, are too small")
    others = args if isinstance(args, tuple) else (args,)
    low, high = float(min(a, b)), float(max(a, b))
    ends = (low == -math.inf) + (high == math.inf)  # that are infinite
    origin = 0.0 if ends == 2 else high if low == -math.inf else low

    def height(t: float) -> float:
        """An infinite range is mapped to (0, 1]."""
        x = origin + (-1.0 if ends == 1 and low == -math.inf else 1.0) * (1.0 - t) / t if ends else t
        y, left = 0.0, max(ends, 1)
        while left:
            y, x, left = y + float(func(x, *others)), -x, left - 1
        return y / t / t if ends else y

    def measure(start: float, stop: float) -> tuple[_Piece, float, float]:
        return _estimate(height, OF_15_POINTS if ends else OF_21_POINTS, start, stop)

    area, error = _refine(measure, 0.0 if ends else low, 1.0 if ends else high, epsabs, epsrel, limit)
    return (-area if b < a else area), error


def _estimate(f: Any, rule: Any, low: float, high: float) -> tuple[_Piece, float, float]:
    """Also gives the integrals of |f| and of |f - its mean|."""
    centre, half = 0.5 * (low + high), 0.5 * (high - low)
    heights, count = np.zeros(2 * len(OF_21_POINTS)), 1  # of each row, to the left and to the right
    while count < 2 * len(rule):
        heights[count] = f(centre + (2 * (count % 2) - 1) * half * float(rule[count // 2, 0]))
        count += 1
    fine = coarse = size = spread = 0.0
    turn = 0
    while turn < len(rule):
        # The longer rule adds its Gauss nodes first.
        row = turn if len(rule) < len(OF_21_POINTS) else 2 * turn if turn < 6 else 2 * turn - 11
        left, right, weight = float(heights[2 * row]), float(heights[2 * row + 1]), float(rule[row, 1])
        fine += weight * (left + right)
        coarse += float(rule[row, 2]) * (left + right)
        size += weight * (abs(left) + abs(right))
        turn += 1
    row = 0
    while row < len(rule):
        left, right = float(heights[2 * row]) - 0.5 * fine, float(heights[2 * row + 1]) - 0.5 * fine
        spread += float(rule[row, 1]) * ((abs(left) if row else 0.0) + abs(right))
        row += 1
    size, spread, error = size * half, spread * half, abs((fine - coarse) * half)
    if not math.isfinite(size):
        give_up(_TROUBLE)
    if spread != 0 and error != 0:
        error = spread * min(1.0, 200.0 * error / spread) ** 1.5
    if size > _TINY / (50 * _EPSILON):
        error = max(50 * _EPSILON * size, error)
    return _Piece(error, fine * half, low, high), size, spread


def _refine(
    measure: Any, low: float, high: float, epsabs: Any, epsrel: Any, limit: int
) -> tuple[float, float]:
    whole, size, spread = measure(low, high)
    area, total_error = whole.area, whole.error
    wanted = float(max(epsabs, epsrel * abs(area)))
    if limit == 1 or wanted < total_error <= 100 * _EPSILON * size:
        give_up(_TROUBLE)
    if total_error == 0 or spread != total_error <= wanted:
        return area, total_error
    changes_sign = abs(area) < (1 - 50 * _EPSILON) * size
    pieces, worst = [whole], 0  # by falling error, and the place of the next to split
    table, sums, recent = np.zeros(_LONGEST_TABLE + 2), 1, np.zeros(4)
    table[0] = area
    best, best_error, wanted_of_best, misses = area, _HUGE, wanted, 0
    # Extrapolation waits until the pieces that are wider than `small` have little error left.
    small, wide_error, skips_small, extrapolates = 0.375 * (high - low), 0.0, False, True
    stalls = late_stalls = rises = 0
    for count in range(2, limit + 1):
        old = pieces[worst]
        first, second, is_informative = _split(measure, old)
        error = first.error + second.error
        total_error, area = total_error + error - old.error, area + (first.area + second.area) - old.area
        if is_informative:
            is_same = abs(old.area - (first.area + second.area)) <= 1e-5 * abs(first.area + second.area)
            stalls += is_same and error >= 0.99 * old.error
            late_stalls += is_same and error >= 0.99 * old.error and skips_small
            rises += count > 10 and error > old.error
        is_narrow = max(abs(old.low), abs(old.high)) <= (1 + 100 * _EPSILON) * (
            abs(first.high) + 1000 * _TINY
        )
        if stalls >= 10 or rises >= 20 or count == limit or is_narrow:
            break
        worst = _insert(pieces, worst, *((second, first) if second.error > first.error else (first, second)))
        wanted = float(max(epsabs, epsrel * abs(area)))
        if total_error <= wanted:
            return _total(pieces), total_error
        if count == 2:
            wide_error, wanted_of_best, table[1], sums = total_error, wanted, area, 2
        if count == 2 or not extrapolates:
            continue
        wide_error = wide_error - old.error + (error if first.high - first.low > small else 0.0)
        if not skips_small:
            if pieces[worst].high - pieces[worst].low > small:
                continue
            skips_small, worst = True, 1
        if late_stalls < 5 and wide_error > wanted_of_best:
            reachable = count if count <= 2 + limit // 2 else limit + 3 - count
            while worst < reachable and pieces[worst].high - pieces[worst].low <= small:
                worst += 1
            if worst < reachable:
                continue
        table[sums] = area
        sums, guess, guess_error = _extrapolate(table, sums + 1, recent)
        misses += 1
        if misses > 5 and best_error < 1e-3 * total_error:
            break
        if guess_error < best_error:
            best, best_error, misses = guess, guess_error, 0
            wanted_of_best = float(max(epsabs, epsrel * abs(guess)))
            if best_error <= wanted_of_best:
                is_tiny = changes_sign and max(abs(best), abs(area)) <= 0.01 * size
                is_plausible = total_error <= abs(area) and area != 0 and 0.01 <= best / area <= 100
                if late_stalls < 5 and (is_tiny or is_plausible):
                    return best, best_error
                break
        extrapolates, skips_small, worst, small, wide_error = sums > 1, False, 0, 0.5 * small, total_error
    return give_up(_TROUBLE)


def _split(measure: Any, piece: _Piece) -> tuple[_Piece, _Piece, bool]:
    """The halves, and whether both errors say more than that the function varies."""
    middle, first, second, is_informative = 0.5 * (piece.low + piece.high), piece, piece, True
    side = 0
    while side < 2:
        half, _, spread = measure(middle if side else piece.low, piece.high if side else middle)
        first, second, is_informative = second, half, is_informative and spread != half.error
        side += 1
    return first, second, is_informative


def _insert(pieces: list[_Piece], place: int, larger: _Piece, smaller: _Piece) -> int:
    """Puts the halves in place of their piece, and gives the place of the next to split."""
    while place > 0 and larger.error > pieces[place - 1].error:
        pieces[place] = pieces[place - 1]
        place -= 1
    at = place
    while at + 1 < len(pieces) and larger.error < pieces[at + 1].error:
        pieces[at] = pieces[at + 1]
        at += 1
    pieces[at], last = larger, len(pieces)
    pieces.append(smaller)
    while last - 1 > at and smaller.error >= pieces[last - 1].error:
        pieces[last] = pieces[last - 1]
        last -= 1
    pieces[last] = smaller
    return place


def _total(pieces: list[_Piece]) -> float:
    total = 0.0
    for piece in pieces:
        total += piece.area
    return total


def _is_noise(x: Any, y: Any) -> Any:
    return abs(x - y) <= max(abs(x), abs(y)) * _EPSILON


def _extrapolate(table: Any, count: int, recent: Any) -> tuple[int, float, float]:
    """Adds a diagonal to the epsilon table. Gives its new length, the limit, and the limit's error.

    `recent` holds the last three limits, and then the number of calls.
    """
    recent[3] += 1
    limit, error, kept, at = table[count - 1], np.float64(_HUGE), count, count - 1
    if count < 3:
        return count, float(limit), _HUGE
    table[count + 1], table[at] = limit, _HUGE
    for column in range((count - 1) // 2):
        older, old, new, beside = table[at - 2], table[at - 1], table[at + 2], table[at]
        if _is_noise(new, old) and _is_noise(old, older):
            return count, float(new), float(max(abs(new - old) + abs(old - older), 5 * _EPSILON * abs(new)))
        table[at] = old
        inverse = 1 / (old - beside) + 1 / (new - old) - 1 / (old - older)
        if (
            _is_noise(old, beside)
            or _is_noise(new, old)
            or _is_noise(old, older)
            or abs(inverse * old) <= 1e-4
        ):
            kept = 2 * column + 1
            break
        table[at] = found = old + 1 / inverse
        at -= 2
        if (change := abs(new - old) + abs(found - new) + abs(old - older)) <= error:
            limit, error = found, change
    kept = min(kept, _LONGEST_TABLE - 1)
    for at in range(1 - count % 2, count, 2):
        table[at] = table[at + 2]
    for at in range(kept):
        table[at] = table[count - kept + at]
    error = abs(limit - recent[2]) + abs(limit - recent[1]) + abs(limit - recent[0])
    recent[0], recent[1], recent[2] = recent[1], recent[2], limit
    return kept, float(limit), float(max(error, 5 * _EPSILON * abs(limit))) if recent[3] > 3 else _HUGE
