"""What compiled code runs for some functions of `math` and NumPy. The python device calls the real ones.

So none may have a loop, whose steps only compiled code would count. NumPy's get operands of one NumPy type.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

_LOG2_E = math.log2(math.e)


def frexp(x: float) -> tuple[float, int]:
    if x == 0.0 or not math.isfinite(x):
        return x, 0
    exponent = math.floor(math.log2(abs(x))) + 1
    size = abs(math.ldexp(x, -exponent))
    exponent += int(size >= 1.0) - int(size < 0.5)  # the logarithm may round across a power of two
    return math.ldexp(x, -exponent), exponent


def ulp(x: float) -> float:
    size = abs(x)
    if not math.isfinite(size):
        return size
    above = math.nextafter(size, math.inf)
    return above - size if above < math.inf else size - math.nextafter(size, 0.0)


def logaddexp(x: Any, y: Any) -> Any:
    return x + math.log(2.0) if x == y else np.maximum(x, y) + np.log1p(np.exp(-abs(x - y)))


def logaddexp2(x: Any, y: Any) -> Any:
    return x + 1.0 if x == y else np.maximum(x, y) + _LOG2_E * np.log1p(np.exp2(-abs(x - y)))


def sinc(x: Any) -> Any:
    angle = math.pi * x
    return angle + 1.0 if angle == 0.0 else np.sin(angle) / angle


def heaviside(x: Any, at_zero: Any) -> Any:
    return at_zero if x == 0.0 else np.sign(x) * 0.5 + 0.5


def spacing(x: Any) -> Any:
    away = np.nextafter(x, math.inf) if x >= 0.0 else np.nextafter(x, -math.inf)
    return away - x


def isclose(a: Any, b: Any, rtol: Any, atol: Any, equal_nan: Any) -> Any:
    near = (np.abs(a - b) <= atol + rtol * np.abs(b)) & np.isfinite(b)
    return near | (a == b) | (np.isnan(a) & np.isnan(b) & bool(equal_nan))
