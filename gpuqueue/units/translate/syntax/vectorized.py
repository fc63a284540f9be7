"""Applies a function under Numba's `@vectorize` to each element of the arrays that it is given."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from gpuqueue.units.translate.builder import mixed, splits
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.values import Static, Value
from gpuqueue.units.translate.ir.number_types import promote
from gpuqueue.units.translate.library import arrays
from gpuqueue.units.translate.library.ndarray import elements
from gpuqueue.units.translate.syntax import invocation, prelude_calls
from gpuqueue.units.wrapper import is_vectorized, unwrap


@invocation.invoke.register(Static)
def _of_arrays(
    b: Builder, callee: Value, positional: Sequence[Value], named: Mapping[str, Value], used: bool = True
) -> Any:
    if not (isinstance(callee, Static) and is_vectorized(callee.object)):
        return NotImplemented
    if named or not any(map(elements.is_array, positional)):
        return NotImplemented

    def element(*numbers: Value) -> Value:
        result = prelude_calls.call(b, unwrap(callee.object), *numbers)
        type = functools.reduce(
            promote, (arrays.type_of_number(x).strong for x in mixed.alternatives(result))
        )
        return splits.each(b, lambda number: arrays.as_element(b, number, type), result)

    return elements.mapped(b, element, positional)
