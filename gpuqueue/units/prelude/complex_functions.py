"""What compiled code runs for cmath, and for NumPy's functions of a complex number.

Each formula takes the two finite parts as np.float64, and never fails. The inverse functions follow Kahan's
"Branch Cuts for Complex Elementary Functions" (1987). None may have a loop, which would count steps.
"""

from __future__ import annotations

import cmath
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuqueue.units.prelude.primitives import is_checked

Parts = tuple[Any, Any]

_HUGE, _TINY = 2.0**1020, 2.0**-1020
_LARGEST_EXPONENT = 708.0  # a little past this, exp overflows though its product with a cosine may not
_LOG_2, _LOG_10 = math.log(2.0), math.log(10.0)
_EXP_400, _HALF_PI = math.exp(400.0), np.float64(math.pi / 2)
# Beside an infinity or a NaN, only the sign of a finite part matters, or else its quadrant as an angle.
_SAMPLES = (1.0, 2.0, -1.0, -2.0, 0.0, -0.0, math.inf, -math.inf, math.nan)
_ENTRY = 3  # the two parts, and whether the function raises ValueError


@functools.cache
def special_values(function: Callable[[complex], Any]) -> NDArray[np.float64]:
    """What the real `function` gives for each pair of samples that is not finite. The translator calls it."""
    entries = []
    for z in (complex(x, y) for x in _SAMPLES for y in _SAMPLES):
        try:
            with np.errstate(all="ignore"):
                result = 0j if cmath.isfinite(z) else function(z)
            entries += [result.real, result.imag, 0.0]
        except ValueError:
            entries += [math.nan, math.nan, 1.0]
    return np.array(entries)


def _sample_like(part: float, periodic: bool) -> int:
    negative = int(math.copysign(1.0, part) < 0.0)
    if not math.isfinite(part):
        return 8 if math.isnan(part) else 6 + negative
    if part == 0.0:
        return 4 + negative
    return int(np.cos(part) < 0.0) + 2 * int(np.sin(part) < 0.0) if periodic else 2 * negative


def evaluate(formula: Any, special: Any, periodic: bool, raises: bool, z: Any) -> Parts:
    """`periodic` functions can overflow. The others are infinite only at a pole."""
    x, y = np.float64(z.real), np.float64(z.imag)
    if is_checked() and not (math.isfinite(x) and math.isfinite(y)):
        at = _ENTRY * (len(_SAMPLES) * _sample_like(x, periodic) + _sample_like(y, periodic))
        if raises and special[at + 2] != 0.0:
            raise ValueError("math domain error")
        return special[at], special[at + 1]
    real, imag = formula(x, y)
    if raises and is_checked() and (math.isinf(real) or math.isinf(imag)):
        if periodic:
            raise OverflowError("math range error")
        raise ValueError("math domain error")
    return real, imag


def sqrt(x: Any, y: Any) -> Parts:
    size = max(abs(x), abs(y))
    # Scaled by an even power of two, so that the sum neither overflows nor loses digits as a subnormal.
    scale, root_scale = (2.0**108, 2.0**-54) if size < _TINY else (0.25, 2.0) if size > _HUGE else (1.0, 1.0)
    larger = np.sqrt(0.5 * (abs(x * scale) + np.hypot(x * scale, y * scale))) * root_scale
    smaller = abs(y) / (2.0 * larger) if size > 0.0 else larger
    return (larger, np.copysign(smaller, y)) if x >= 0.0 else (smaller, np.copysign(larger, y))


def _grown(exponent: Any, cosine: Any, sine: Any, factor: float) -> Parts:
    """Both times `factor` exp(`exponent`), which is too large to stand alone. A zero stays zero."""
    rest = factor * np.exp(np.minimum(exponent - 800.0, _LARGEST_EXPONENT))
    return cosine * _EXP_400 * rest * _EXP_400, sine * _EXP_400 * rest * _EXP_400


def exp(x: Any, y: Any) -> Parts:
    cosine, sine = np.cos(y), np.sin(y)
    if x > _LARGEST_EXPONENT:
        return _grown(x, cosine, sine, 1.0)
    size = np.exp(x)
    return size * cosine, size * sine


def exp2(x: Any, y: Any) -> Parts:
    return exp(x * _LOG_2, y * _LOG_2)


def _log_size(x: Any, y: Any) -> Any:
    larger, smaller = max(abs(x), abs(y)), min(abs(x), abs(y))
    scale = 2.0**54 if larger < _TINY else 0.5 if larger > _HUGE else 1.0
    size = np.hypot(x * scale, y * scale)
    if 0.71 <= size <= 1.73:
        return 0.5 * np.log1p((larger - 1.0) * (larger + 1.0) + smaller * smaller)
    return np.log(size) + (-54 * _LOG_2 if larger < _TINY else _LOG_2 if larger > _HUGE else 0.0)


def log(x: Any, y: Any) -> Parts:
    return _log_size(x, y), np.arctan2(y, x)


def log2(x: Any, y: Any) -> Parts:
    return _log_size(x, y) / _LOG_2, np.arctan2(y, x) / _LOG_2


def log10(x: Any, y: Any) -> Parts:
    return _log_size(x, y) / _LOG_10, np.arctan2(y, x) / _LOG_10


def cosh(x: Any, y: Any) -> Parts:
    cosine, sine = np.cos(y), np.sin(y)
    if abs(x) > _LARGEST_EXPONENT:
        return _grown(abs(x), cosine, sine * np.sign(x), 0.5)
    return np.cosh(x) * cosine, np.sinh(x) * sine


def sinh(x: Any, y: Any) -> Parts:
    cosine, sine = np.cos(y), np.sin(y)
    if abs(x) > _LARGEST_EXPONENT:
        return _grown(abs(x), cosine * np.sign(x), sine, 0.5)
    return np.sinh(x) * cosine, np.cosh(x) * sine


def tanh(x: Any, y: Any) -> Parts:
    if abs(x) > _LARGEST_EXPONENT:
        return np.sign(x), 0.0 * np.sin(y) * np.cos(y)
    across, along, inverse_cosh = np.tanh(x), np.tan(y), 1.0 / np.cosh(x)
    scale = 1.0 + (across * along) ** 2
    return across * (1.0 + along * along) / scale, along / scale * inverse_cosh * inverse_cosh


def _is_huge(x: Any, y: Any) -> Any:
    return max(abs(x), abs(y)) > _HUGE


def acos(x: Any, y: Any) -> Parts:
    if _is_huge(x, y):
        return np.arctan2(abs(y), x), np.copysign(_log_size(x, y) + _LOG_2, -y)
    (a, b), (c, d) = sqrt(1.0 - x, -y), sqrt(1.0 + x, y)
    return 2.0 * np.arctan2(a, c), np.arcsinh(c * b - d * a)


def acosh(x: Any, y: Any) -> Parts:
    angle, size = acos(x, y)
    return abs(size), np.copysign(angle, y)


def asin(x: Any, y: Any) -> Parts:
    if _is_huge(x, y):
        return np.arctan2(x, abs(y)), np.copysign(_log_size(x, y) + _LOG_2, y)
    (a, b), (c, d) = sqrt(1.0 - x, -y), sqrt(1.0 + x, y)
    return np.arctan2(x, a * c - b * d), np.arcsinh(a * d - b * c)


def atanh(x: Any, y: Any) -> Parts:
    across, along = abs(x), abs(y)
    if max(across, along) > 2.0**500:
        half_size = np.hypot(0.5 * x, 0.5 * y)
        real, imag = 0.25 * across / half_size / half_size, _HALF_PI
    elif across == 1.0 and along < 2.0**-500:  # the square below would vanish
        real, imag = 0.5 * (_LOG_2 - np.log(along)), math.pi / 4 * np.sign(along)
    else:
        real = 0.25 * np.log1p(4.0 * across / ((1.0 - across) ** 2 + along * along))
        imag = 0.5 * np.arctan2(2.0 * along, (1.0 - across) * (1.0 + across) - along * along)
    return np.copysign(real, x), np.copysign(imag, y)


def _turned(formula: Callable[[Any, Any], Parts], x: Any, y: Any) -> Parts:
    """f(iz) / i."""
    real, imag = formula(-y, x)
    return imag, -real


def sin(x: Any, y: Any) -> Parts:
    return _turned(sinh, x, y)


def cos(x: Any, y: Any) -> Parts:
    return cosh(-y, x)


def tan(x: Any, y: Any) -> Parts:
    return _turned(tanh, x, y)


def asinh(x: Any, y: Any) -> Parts:
    return _turned(asin, x, y)


def atan(x: Any, y: Any) -> Parts:
    return _turned(atanh, x, y)


def rect(size: Any, angle: Any) -> Parts:
    return size * np.cos(angle), size * np.sin(angle)


def phase(z: complex) -> float:
    """CPython takes an angle that underflows for an overflow."""
    angle = math.atan2(z.imag, z.real)
    if is_checked() and angle == 0.0 and z.imag != 0.0 and math.isfinite(z.real):
        raise OverflowError("math range error")
    return angle


def log_to_base(logarithm: complex, of_base: complex) -> complex:
    if is_checked() and of_base == 0:
        raise ValueError("math domain error")
    return logarithm / of_base


def isclose(a: complex, b: complex, rel_tol: float, abs_tol: float) -> bool:
    if is_checked() and (rel_tol < 0.0 or abs_tol < 0.0):
        raise ValueError("tolerances must be non-negative")
    if a == b or math.isinf(a.real) or math.isinf(a.imag) or math.isinf(b.real) or math.isinf(b.imag):
        return a == b
    gap = np.abs(a - b)
    return bool(gap <= rel_tol * np.abs(a) or gap <= rel_tol * np.abs(b) or gap <= abs_tol)


def numpy_log1p(z: Any) -> Parts:
    return np.log(np.hypot(z.real + 1.0, z.imag)), np.arctan2(z.imag, z.real + 1.0)


def numpy_expm1(z: Any) -> Parts:
    x, y = z.real, z.imag
    return np.expm1(x) * np.cos(y) - 2.0 * np.sin(0.5 * y) ** 2, np.exp(x) * np.sin(y)
