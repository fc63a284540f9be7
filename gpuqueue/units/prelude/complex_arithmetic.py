"""What compiled code runs for complex division and powers. The python device uses the real operators.

CPython and NumPy round these differently, so each has its own. None may have a loop, which would count steps.
"""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from gpuqueue.units.prelude.primitives import is_checked

# From 3.14, CPython keeps a real operand real, and an infinite result infinite, as annex G of C99 does.
FOLLOWS_C99 = sys.version_info >= (3, 14)
_LARGEST_MULTIPLIED_POWER = 100


def infinite_product(z: complex, w: complex, plain: complex) -> complex:
    """The product, where the `plain` formula may have made NaN of both parts of an infinity."""
    if not (math.isnan(plain.real) and math.isnan(plain.imag)):
        return plain
    a, b, c, d = z.real, z.imag, w.real, w.imag
    overflowed = math.isinf(a * c) or math.isinf(b * d) or math.isinf(a * d) or math.isinf(b * c)
    if not (overflowed or _is_infinite(z) or _is_infinite(w)):
        return plain
    (a, b), (c, d) = _direction(z), _direction(w)
    return complex(math.inf * (a * c - b * d), math.inf * (a * d + b * c))


def _is_infinite(z: complex) -> bool:
    return math.isinf(z.real) or math.isinf(z.imag)


def _direction(z: complex) -> tuple[float, float]:
    x, y = z.real, z.imag
    if _is_infinite(z):
        return math.copysign(float(math.isinf(x)), x), math.copysign(float(math.isinf(y)), y)
    return 0.0 if math.isnan(x) else x, 0.0 if math.isnan(y) else y


def quotient(z: Any, w: complex, is_real: bool) -> complex:
    """Smith's method. `is_real` says that `z` has no imaginary part, not even a zero."""
    if is_checked() and w == 0:
        raise ZeroDivisionError("complex division by zero")
    a, b, c, d = np.float64(z.real), np.float64(z.imag), np.float64(w.real), np.float64(w.imag)
    if abs(c) >= abs(d):
        ratio = d / c
        scale = c + d * ratio
        x, y = (a, -a * ratio) if is_real else (a + b * ratio, b - a * ratio)
    else:
        ratio = c / d
        scale = c * ratio + d
        x, y = (a * ratio, -a) if is_real else (a * ratio + b, b * ratio - a)
    x, y = x / scale, y / scale
    if FOLLOWS_C99 and is_checked() and math.isnan(x) and math.isnan(y):
        if _is_infinite(z) and math.isfinite(c) and math.isfinite(d) and not is_real:
            p, q = _direction(z)
            return complex(math.inf * (p * c + q * d), math.inf * (q * c - p * d))
        if _is_infinite(w) and math.isfinite(a) and math.isfinite(b):
            p, q = _direction(w)
            if is_real:
                return complex(0.0 * (a * p), 0.0 * (-a * q))
            return complex(0.0 * (a * p + b * q), 0.0 * (b * p - a * q))
    return complex(x, y)


def power(z: complex, w: complex) -> complex:
    if w.imag == 0.0 and abs(w.real) <= _LARGEST_MULTIPLIED_POWER and w.real == np.floor(w.real):
        result = _multiplied(z, int(abs(w.real)), 1 + 0j, is_checked())
        if w.real < 0.0:
            if is_checked() and result == 0:
                raise ZeroDivisionError("0.0 to a negative or complex power")
            result = (1 + 0j) / result
    elif z == 0:
        if is_checked() and (w.imag != 0.0 or w.real < 0.0):
            raise ZeroDivisionError("0.0 to a negative or complex power")
        result = 0j
    else:
        size, angle = np.hypot(z.real, z.imag), np.arctan2(z.imag, z.real)
        length, phase = size**w.real, angle * w.real
        if w.imag != 0.0:
            length = length * np.exp(-angle * w.imag) if FOLLOWS_C99 else length / np.exp(angle * w.imag)
            phase += w.imag * np.log(size)
        if is_checked() and math.isinf(phase):  # CPython takes the cosine's error for this one
            raise ZeroDivisionError("0.0 to a negative or complex power")
        result = complex(length * np.cos(phase), length * np.sin(phase))
    if is_checked() and _is_infinite(result):
        raise OverflowError("complex exponentiation")
    return result


def _multiplied(z: Any, n: int, one: Any, from_one: bool) -> Any:
    """`z` to a power under 128, by squaring. A first factor of one matters to zeros and infinities."""
    if n == 2:
        return one * (z * z) if from_one else z * z
    state = _take_bit(_take_bit(_take_bit((one, z, n))))
    return _take_bit(_take_bit(_take_bit(_take_bit(state))))[0]


def _take_bit(state: tuple[Any, Any, int]) -> tuple[Any, Any, int]:
    product, square, bits = state
    return product * square if bits & 1 else product, square * square if bits > 1 else square, bits >> 1


def numpy_quotient(z: Any, w: Any) -> tuple[Any, Any]:
    a, b, c, d = z.real, z.imag, w.real, w.imag
    if abs(c) >= abs(d):
        if c == 0.0:
            return a / abs(c), b / abs(c)
        ratio = d / c
        scale = 1.0 / (c + d * ratio)
        return (a + b * ratio) * scale, (b - a * ratio) * scale
    ratio = c / d
    scale = 1.0 / (d + c * ratio)
    return (a * ratio + b) * scale, (b * ratio - a) * scale


def numpy_reciprocal(z: Any) -> tuple[Any, Any]:
    a, b = z.real, z.imag
    if abs(b) <= abs(a):
        scale = a + b * (b / a)
        return 1.0 / scale, -(b / a) / scale
    scale = a * (a / b) + b
    return a / b / scale, -1.0 / scale


def numpy_power(z: Any, w: Any, kind: Any) -> Any:
    if w == 0:
        return kind(1)
    if z == 0:
        return kind(0) if w.real > 0.0 else kind(complex(math.nan, math.nan))
    if w.imag == 0.0 and abs(w.real) < _LARGEST_MULTIPLIED_POWER and w.real == np.floor(w.real):
        if w.real == 1.0:
            return z
        if w.real == 2.0:
            return z * z
        if w.real == 3.0:
            return z * (z * z)
        result = _multiplied(z, int(abs(w.real)), kind(1), True)
        return kind(1) / result if w.real < 0.0 else result
    logarithm, exponent = complex(np.log(np.complex128(z))), complex(w)
    plain = complex(np.complex128(logarithm) * exponent)
    return kind(np.exp(np.complex128(infinite_product(exponent, logarithm, plain))))
