"""Operations that Python always rejects, such as arithmetic on None or a call of a number.

They are refused at first. But `if laminar: return k / length` is sound with `length=None` for the items that
are not laminar. So `infer` tries a refused unit again, and they then fail only the items that reach them.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Mapping, Sequence
from typing import Any

from gpuqueue.units.prelude import is_in_prelude
from gpuqueue.units.translate.builder import branches
from gpuqueue.units.translate.builder.builder import Builder, UnreachableError
from gpuqueue.units.translate.builder.exceptions import NUMBER_CALLED, NUMBER_HAS_NO_ELEMENTS
from gpuqueue.units.translate.builder.values import Scalar, Static, Value
from gpuqueue.units.translate.library import arithmetic, arrays, calls, comparisons, iterables
from gpuqueue.units.translate.library.arrays import NONE
from gpuqueue.units.translate.syntax import expressions, invocation, statements

_ORDERS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_OF_NUMBERS = (abs, float, int, divmod)


def _rejected(b: Builder, cause: str) -> Any:
    if is_in_prelude(b.frame.function.original):  # the function that it stands for may well take this
        return NotImplemented
    b.knowledge.lasting.type_errors.were_met = True
    if not b.knowledge.lasting.type_errors.fail_items:
        return NotImplemented
    branches.fail(b, cause)
    raise UnreachableError


def _is_none_with_number(*operands: Value) -> bool:
    return NONE in operands and all(part == NONE or arrays.is_number(part) for part in operands)


@arithmetic.binary.register(Static)
@arithmetic.unary.register(Static)
def _arithmetic(b: Builder, kind: type[ast.AST], *operands: Value) -> Any:
    if not _is_none_with_number(*operands):
        return NotImplemented
    return _rejected(b, "TypeError: None has no arithmetic")


@comparisons.compare.register(Static)
def _compare(b: Builder, kind: type[ast.cmpop], left: Value, right: Value) -> Any:
    if kind not in _ORDERS or not _is_none_with_number(left, right):
        return NotImplemented
    return _rejected(b, "TypeError: None has no order")


@calls.call.register(Static)
def _call(b: Builder, function: Any, positional: Sequence[Value], keywords: Mapping[str, Value]) -> Any:
    is_math = getattr(math, getattr(function, "__name__", ""), None) is function
    if not ((is_math or function in _OF_NUMBERS) and _is_none_with_number(*positional)):
        return NotImplemented
    return _rejected(b, f"TypeError: {function.__name__} takes numbers, not None")


@invocation.invoke.register(Static | Scalar)
def _invoke(b: Builder, callee: Value, *arguments: Any, **options: Any) -> Any:
    if callee == NONE:
        return _rejected(b, "TypeError: None cannot be called")
    return _rejected(b, NUMBER_CALLED) if isinstance(callee, Scalar) else NotImplemented


@arrays.length.register(Static | Scalar)
@iterables.lazy.register(Static | Scalar)
def _elements(b: Builder, container: Value) -> Any:
    if container == NONE:
        return _rejected(b, "TypeError: None has no elements")
    return _rejected(b, NUMBER_HAS_NO_ELEMENTS) if isinstance(container, Scalar) else NotImplemented


@arrays.subscript.register(Static | Scalar)
@arrays.slice_of.register(Static | Scalar)
@statements.store_item.register(Static | Scalar)
def _indexed(b: Builder, container: Value, *others: Value | None) -> Any:
    takes_some_indices = isinstance(container, Scalar) and not container.type.weak
    return NotImplemented if takes_some_indices else _elements(b, container)


@expressions.attribute.register(Static)
def _attribute(b: Builder, owner: Value, name: str) -> Any:
    if owner != NONE or hasattr(None, name):
        return NotImplemented
    return _rejected(b, f"AttributeError: None has no attribute {name!r}")
