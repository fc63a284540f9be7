"""The functions of `math` that need a loop. They stand in on every device, so that all count its steps."""

from __future__ import annotations

import math
import operator
from typing import Any


def comb(n: int, k: int, /) -> int:
    total, chosen = _counts(n, k)
    ways = int(chosen <= total)
    for taken in range(min(chosen, total - chosen)):
        shared = math.gcd(ways, taken + 1)  # divided out first, so that only a result can overflow
        ways = ways // shared * ((total - taken) // ((taken + 1) // shared))
    return ways


def perm(n: int, k: int | None = None, /) -> int:
    total, chosen = _counts(n, n if k is None else k)
    ways = int(chosen <= total)
    for taken in range(chosen * ways):
        ways *= total - taken
    return ways


def _counts(n: int, k: int) -> tuple[int, int]:
    if n < 0:
        raise ValueError("n must be a non-negative integer")
    if k < 0:
        raise ValueError("k must be a non-negative integer")
    return operator.index(n), operator.index(k)


def dist(p: Any, q: Any, /) -> float:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    length = 0.0
    for axis in range(len(p)):
        length = math.hypot(length, float(p[axis]) - float(q[axis]))
    return length
