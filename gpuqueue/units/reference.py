"""What a unit's copy calls on the python device, to count steps and to keep the limits of compiled code."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from gpuqueue.core.errors import StoppedError
from gpuqueue.units import reference_lists
from gpuqueue.units.array_steps import ArraySteps
from gpuqueue.units.deep_calls import recursion_limit
from gpuqueue.units.intrinsics import running
from gpuqueue.units.prelude.primitives import give_up
from gpuqueue.units.reference_errors import LimitError, RaisedError, StepLimitError

HOOK_PREFIX = "<gpuqueue> "  # no name of the user's can start so
OVERFLOW = "OverflowError: the integer does not fit in 64 bits"
LARGEST_CONSTANT_EXPONENT = 1100  # past the range of a float, so no larger power is of use

_FRAMES_PER_CALL = 8
_LOWEST, _HIGHEST = -(2**63), 2**63 - 1
# The functions that can make an int past 64 bits out of arguments within them.
_GROWING = (abs, divmod, int, round, math.ceil, math.floor, math.gcd, math.lcm, math.trunc)


_LIMITS = (LimitError, StepLimitError, StoppedError, RecursionError)


def step() -> None:
    running.stop.raise_if_set()
    if running.steps >= running.max_steps:
        raise StepLimitError
    running.steps += 1


def take_steps(count: int) -> None:
    running.stop.raise_if_set()
    if running.steps + count > running.max_steps:
        running.steps = int(running.max_steps)
        raise StepLimitError
    running.steps += count


def stepped(elements: Iterable[Any]) -> Iterator[Any]:
    for element in elements:
        step()
        yield element


class RecursiveCall(contextlib.ContextDecorator):
    """Stands around each call of a recursive function, which is a step."""

    def __enter__(self) -> None:
        step()
        if running.depth == running.limits.max_depth:
            raise LimitError(running.limits.too_deep)
        running.depth += 1
        recursion_limit.allow(running.depth * _FRAMES_PER_CALL)

    def __exit__(self, *failure: object) -> None:
        running.depth -= 1


@functools.lru_cache(maxsize=256)
def raised(kind: type[BaseException]) -> type[RaisedError]:
    """A class that a handler of `kind` catches, and whose one argument is the whole message."""
    plain = {"__init__": Exception.__init__, "__str__": Exception.__str__}
    return type(kind.__name__, (RaisedError,) if kind is Exception else (RaisedError, kind), plain)


def fetch(container: Any, index: Any) -> tuple[Any, Any, Any]:
    """The first half of `container[index] += ...`, which Python does before it evaluates the right side."""
    return container, index, container[index]


class UnknownText(str):
    """Stands for an f-string, which compiled code can only pass along."""

    def _refuse(self, *others: object) -> Any:
        raise LimitError("TypeError: what an f-string says is not worked out")

    __eq__ = __ne__ = __hash__ = __len__ = __contains__ = _refuse


class Attributes:
    """An object's attributes as subscripts, for `fetch`."""

    def __init__(self, owner: object) -> None:
        self._owner = owner

    def __getitem__(self, name: str) -> Any:
        return getattr(self._owner, name)

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self._owner, name, value)


class Arithmetic:
    """Python's operators, with their int results held to 64 bits.

    A constant may be wider, as in `2**64 - 1`, and so may what is computed from a wide one.
    """

    def __init__(self, wrap: bool, constant: bool = False) -> None:
        self._wrap, self._constant = wrap, constant
        self._callees: dict[int, Callable[..., Any]] = {
            id(function): functools.partial(self.apply, function) for function in _GROWING
        }
        self._callees[id(math.factorial)] = functools.partial(self.apply, _factorial)
        self._callees[id(sum)] = functools.partial(self._reduce, sum, operator.add, 0)
        self._callees[id(math.prod)] = functools.partial(self._reduce, math.prod, operator.mul, 1)
        self._callees[id(next)] = _next

    def apply(self, function: Callable[..., Any], /, *operands: Any, **options: Any) -> Any:
        if len(operands) == 2 and list in (type(operands[0]), type(operands[1])):
            reference_lists.check_operands(function, *operands)
        try:
            result = function(*operands, **options)
        except Exception as error:
            # A debugger then stops in the user's frame, and not in this one.
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise
        if type(result) is int and not _LOWEST <= result <= _HIGHEST:
            return self._overflowed(result, operands)
        if function is divmod and type(result) is tuple:
            return self.apply(operator.pos, result[0]), result[1]
        return result

    def shift(self, function: Callable[..., Any], value: Any, count: Any) -> Any:
        if isinstance(value, int) and type(count) is int and not self._is_exact(value, count):
            if count >= 64 and value and not self._wrap:
                raise LimitError(OVERFLOW)
            count = min(count, 64)
        return self.apply(function, value, count)

    def power(self, function: Callable[..., Any], base: Any, exponent: Any) -> Any:
        if isinstance(base, int) and isinstance(exponent, int) and not self._is_exact(base, exponent):
            if self._wrap and exponent >= 0:
                return _wrapped(pow(base, exponent, 2**64))
            if exponent > 64 and abs(base) > 1:
                raise LimitError(OVERFLOW)
        result = self.apply(function, base, exponent)
        if type(result) is complex and not (self._constant or complex in (type(base), type(exponent))):
            raise LimitError("ValueError: a negative number to a fractional power")
        return result

    def whole_power(self, function: Callable[..., Any], base: Any, exponent: Any) -> Any:
        """A power for which compiled code keeps an int, and so cannot give Python's float."""
        if isinstance(base, int) and isinstance(exponent, int) and exponent < 0:
            raise LimitError("ValueError: an integer to a negative power")
        return self.power(function, base, exponent)

    def update(self, method: str, function: Callable[..., Any], found: tuple[Any, ...], operand: Any) -> None:
        """The second half of `container[index] += operand`."""
        container, index, old = found
        container[index] = getattr(self, method)(function, old, operand)

    def callee(self, function: Any, power_method: str) -> Any:
        """What to call in place of `function`."""
        if function is pow:
            return functools.partial(self._pow, getattr(self, power_method))
        return self._callees.get(id(function)) or reference_lists.limited(function)

    def _reduce(
        self,
        function: Callable[..., Any],
        join: Callable[..., Any],
        neutral: int,
        terms: Any,
        /,
        *start: Any,
        **options: Any,
    ) -> Any:
        """Compiled code fails at the first partial result that does not fit, and takes no further step."""

        def watched(total: Any) -> Iterator[Any]:
            for term in terms:
                are_ints = isinstance(total, int) and isinstance(term, int)
                total = self.apply(join, total, term) if are_ints else None
                yield term

        return self.apply(
            function, watched(start[0] if start else options.get("start", neutral)), *start, **options
        )

    def _pow(self, power: Callable[..., Any], base: Any, exp: Any, mod: Any = None) -> Any:
        return power(pow, base, exp) if mod is None else pow(base, exp, mod)

    def _is_exact(self, value: int, exponent: int) -> bool:
        return (self._constant or _is_wide(value)) and exponent <= LARGEST_CONSTANT_EXPONENT

    def _overflowed(self, result: int, operands: tuple[Any, ...]) -> int:
        if self._constant or any(map(_is_wide, operands)):
            return result
        if not self._wrap:
            raise LimitError(OVERFLOW)
        return _wrapped(result)


def _is_wide(value: object) -> bool:
    return type(value) is int and not _LOWEST <= value <= _HIGHEST


def _wrapped(number: int) -> int:
    return (number - _LOWEST) % 2**64 + _LOWEST


def _factorial(n: Any) -> int:
    if n > 20:  # 21! is the first that does not fit, and even fastmath does not wrap it
        raise LimitError(OVERFLOW)
    return math.factorial(n)


def _next(iterator: Iterator[Any], /, *default: Any) -> Any:
    try:
        return next(iterator, *default)
    except StopIteration:  # a loop around the unit would take it for its own end
        raise LimitError("StopIteration") from None


@functools.cache
def hooks(fastmath: bool) -> dict[str, Any]:
    """The names that the rewritten code reads, beside the user's own."""
    named = {
        "step": step,
        "stepped": stepped,
        "ordered": lambda found: sorted(found) if isinstance(found, set | frozenset) else found,
        "arrays": ArraySteps(take_steps),
        "recursive": RecursiveCall(),
        "raised": raised,
        "give_up": give_up,
        "fetch": fetch,
        "unknown_text": UnknownText("an f-string"),
        "Attributes": Attributes,
        "lists": reference_lists,
        "index": np.s_,
        "operator": operator,
        "limits": _LIMITS,
        "is_past_limit": lambda: isinstance(sys.exception(), _LIMITS),
        "checked": Arithmetic(fastmath),
        "constant": Arithmetic(fastmath, constant=True),
    }
    return {HOOK_PREFIX + name: hook for name, hook in named.items()}
