"""What a frozen unit calls when CPython runs it, so that it counts steps and fails as compiled code does."""

from __future__ import annotations

import builtins
import marshal
import math
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any

from gpuqueue.units.intrinsics import running

HOOK_PREFIX = "<gpuqueue> "  # no name of the user's can start so
OVERFLOW = "the integer does not fit in 64 bits"


class RaisedError(Exception):
    """The unit's own raise or assert. The message holds its kind."""


class StepLimitError(Exception):
    """The item has reached max_steps."""


class Namespace:
    """Stands for a module or an object of the user's, with the attributes that the unit reads."""


def step() -> None:
    running.stop.raise_if_set()
    if running.steps >= running.max_steps:
        raise StepLimitError
    running.steps += 1


def stepped(elements: Iterable[Any]) -> Iterator[Any]:
    for element in elements:
        step()
        yield element


def fit(value: Any, wrap: bool) -> Any:
    if type(value) is tuple:
        return tuple(fit(item, wrap) for item in value)
    if isinstance(value, complex):
        raise ValueError("a negative number to a fractional power")
    if type(value) is not int or -(2**63) <= value < 2**63:
        return value
    if not wrap:
        raise OverflowError(OVERFLOW)
    return (value + 2**63) % 2**64 - 2**63


def power(base: Any, exponent: Any, wrap: bool) -> Any:
    if isinstance(base, int) and isinstance(exponent, int):
        if exponent < 0:
            raise ValueError("an integer to a negative power")
        return fit(pow(base, exponent, 2**64) if wrap else base ** min(exponent, 64 + exponent % 2), wrap)
    return fit(base**exponent, wrap)


def factorial(n: Any, wrap: bool) -> Any:
    return fit(math.factorial(min(n, 21)), wrap=False)  # 21! is the first that does not fit


def shift(value: Any, count: Any, wrap: bool) -> Any:
    return fit(value << (min(count, 64) if type(count) is int else count), wrap)


def make_function(code: bytes) -> FunctionType:
    hooks = {hook.__name__: hook for hook in (step, stepped, fit, power, factorial, shift, tuple)}
    names = {HOOK_PREFIX + name: hook for name, hook in {**hooks, "failure": RaisedError}.items()}
    # NumPy imports modules through the built-ins of the frame that calls it.
    return FunctionType(marshal.loads(code), {**names, "__builtins__": builtins})


def fill_function(function: FunctionType, state: tuple[dict[str, Any], Any, dict[str, Any]]) -> None:
    names, function.__defaults__, function.__kwdefaults__ = state
    function.__globals__.update(names)
