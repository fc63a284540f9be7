"""The table of NumPy's functions and methods of whole arrays."""

from __future__ import annotations

import ast
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from gpuqueue.units.prelude.ndarray import building, linalg, sorting, statistics
from gpuqueue.units.translate.builder import values, zero_dimensional
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.values import RefusalError, Static, Tuple, Value
from gpuqueue.units.translate.ir.number_types import FLOAT64
from gpuqueue.units.translate.library import arithmetic, arrays, calls
from gpuqueue.units.translate.library.arrays import NONE
from gpuqueue.units.translate.library.iterables import ONE, ZERO
from gpuqueue.units.translate.library.ndarray import (
    assignments,
    elements,
    loops,
    making,
    operators,
    products,
    reductions,
    selections,
    shapes,
    views,
    windows,
)
from gpuqueue.units.translate.library.ndarray.loops import Counter
from gpuqueue.units.translate.library.ndarray.reductions import FALSE, Reducer

Rule = Callable[..., Value]


def _node(b: Builder) -> Counter:
    return loops.counter(b, ast.Call)


def _accumulating(reducer: Reducer) -> Rule:
    def rule(
        b: Builder, a: Value, axis: Value = NONE, dtype: Value = NONE, *, keepdims: Value = FALSE
    ) -> Value:
        source = elements.of(b, a)
        is_mean_of_integers = reducer is reductions.mean and dtype == NONE and source.element.is_whole
        element = FLOAT64 if is_mean_of_integers else reductions.accumulated_type(source.element, dtype)
        return reductions.reduce(b, reducer, elements.cast(b, source, element), axis, keepdims, _node(b))

    return rule


def _reducing(reducer: Callable[..., Value], fixed: Any, needs_one: bool = True) -> Rule:
    def rule(b: Builder, a: Value, axis: Value = NONE, *, keepdims: Value = FALSE) -> Value:
        source, chosen = elements.of(b, a), functools.partial(reducer, fixed)
        return reductions.reduce(b, chosen, source, axis, keepdims, _node(b), needs_one)

    return rule


def _running(
    kind: type[ast.operator], b: Builder, a: Value, axis: Value = NONE, dtype: Value = NONE
) -> Value:
    source = elements.of(b, a)
    if not source.shape:
        raise RefusalError("a running sum or product needs an array")
    source = elements.cast(b, source, reductions.accumulated_type(source.element, dtype))
    return reductions.running(b, kind, source, axis, _node(b))


def _dot(builder: Builder, a: Value, b: Value, /) -> Value:
    if arrays.is_number(a) or arrays.is_number(b):
        x, y = (making.as_array(builder, side) if arrays.is_number(side) else side for side in (a, b))
        return elementwise(builder, np.multiply, [x, y], {})
    return products.matmul(builder, a, b, _node(builder))


def _vdot(b: Builder, first: Value, second: Value, /) -> Value:
    x, y = (views.flattened(b, shapes.at_least(1, b, side)) for side in (first, second))
    conjugates = operators.ufunc(b, np.conjugate, [x], {}, None) if x.element.kind == "c" else x
    return products.matmul(b, conjugates, y, _node(b))


def _where(b: Builder, condition: Value, x: Value | None = None, y: Value | None = None, /) -> Value:
    if x is None or y is None:
        return Tuple(tuple(selections.nonzero(b, elements.of(b, shapes.at_least(1, b, condition)))))
    if all(map(arrays.is_number, (condition, x, y))):
        return operators.choice(b, condition, x, y)
    return elements.combined(b, functools.partial(operators.choice, b), [condition, x, y], _node(b))


def _norm(b: Builder, x: Value, ord: Value = NONE, axis: Value = NONE, keepdims: Value = FALSE) -> Value:
    source = elements.of(b, x)
    source = elements.cast(b, source, FLOAT64) if source.element.is_whole else source
    over = len(views.axis_numbers(axis, len(source.shape)))
    order = None if ord in (NONE, Static("fro")) else values.number(ord).constant
    if ord != NONE and (over > 2 or (over == 2) != (ord == Static("fro"))):
        if over == len(source.shape) == 2 and order is not None and abs(order) in (1, math.inf):
            return NotImplemented
        raise RefusalError(
            "of a matrix, a unit takes the norms 'fro', 1, -1, inf and -inf; of a vector, any number"
        )

    def reduced(reducer: Reducer, term: Callable[[Value], Value], needs_one: bool = False) -> Value:
        terms = elements.combined(b, term, [source], None)
        return reductions.reduce(b, reducer, terms, axis, keepdims, _node(b), needs_one)

    def size(number: Value) -> Value:
        return calls.call(b, np.abs, [number], {})

    def square(number: Value) -> Value:
        squares = [arithmetic.binary(b, ast.Mult, part, part) for part in values.leaves(b.keep_all(number))]
        return functools.reduce(functools.partial(arithmetic.binary, b, ast.Add), squares)

    def root(total: Value, power: Value) -> Value:
        function, operands = (np.sqrt, [total]) if power == NONE else (np.power, [total, power])
        if arrays.is_number(total):
            return calls.call(b, function, operands, {})
        return operators.ufunc(b, function, operands, {}, None)

    if ord in (NONE, Static("fro")) or order == 2:
        return root(reduced(products.sum_as_blas if axis == NONE else reductions.total, square), NONE)
    if order in (math.inf, -math.inf):
        extreme = np.maximum if order > 0 else np.minimum
        return reduced(functools.partial(reductions.extreme, extreme), size, needs_one=True)
    if order == 1:
        return reduced(reductions.total, size)
    if not order:
        raise RefusalError("the order of a norm must be a constant other than 0; write the sum")
    total = reduced(reductions.total, lambda number: calls.call(b, np.power, [size(number), ord], {}))
    return root(total, values.constant(1 / float(order)))


def _size(b: Builder, a: Value, axis: Value = NONE) -> Value:
    shape = elements.of(b, a).shape
    return arrays.product([shape[at] for at in views.axis_numbers(axis, len(shape))])


def _is_scalar(b: Builder, element: Value) -> Value:
    return values.constant(arrays.is_number(element) and not zero_dimensional.is_array(element))


def _fill(b: Builder, a: Value, value: Value) -> Value:
    assignments.assign(b, assignments.writable(b, a), value, _node(b))
    return NONE


def _item(b: Builder, a: Value) -> Value:
    source = elements.of(b, a)
    arrays.require_same(
        b, source.size, ONE, "ValueError: can only convert an array of size 1 to a Python scalar"
    )
    python = {"b": bool, "f": float, "c": complex}.get(source.element.kind, int)
    return calls.call(b, python, [source.at([ZERO] * len(source.shape))], {})


def _clip_method(b: Builder, a: Value, min: Value = NONE, max: Value = NONE) -> Value:
    return elementwise(b, np.clip, [a, min, max], {})


def _part(name: str, b: Builder, val: Value) -> Value:
    return shapes.part(name, b, elements.in_memory(b, val))


def is_elementwise(function: Any) -> bool:
    is_ufunc = isinstance(function, np.ufunc) and function.nout == 1 and function.signature is None
    return calls.knows(function) and (is_ufunc or function in _LIKE_UFUNCS)


def elementwise(
    b: Builder, function: Any, positional: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    keywords, count = dict(keywords), getattr(function, "nin", len(positional))
    out = positional[count] if len(positional) == count + 1 else keywords.pop("out", NONE)
    if function is np.nan_to_num and positional and isinstance(positional[0], values.MemoryArray):
        copy = positional[1] if len(positional) > 1 else keywords.get("copy", making.TRUE)
        out = out if reductions.flag(b, copy, "copy") else positional[0]
    if out != NONE:
        mask = keywords.pop("where", NONE)
        result = operators.ufunc(b, function, positional[:count], keywords, None)
        if mask != NONE:
            result = elements.combined(b, functools.partial(operators.choice, b), [mask, result, out], None)
        return assignments.into(b, assignments.writable(b, out), result, _node(b))
    if all(arrays.is_number(part) or isinstance(part, Static) for part in (*positional, *keywords.values())):
        return calls.call(b, function, positional, keywords)
    return operators.ufunc(b, function, positional, keywords, _node(b))


_LIKE_UFUNCS = (abs, np.clip, np.round, np.around, np.isclose, np.sinc, np.angle, np.nan_to_num)

# These take an expression that has not been stored, may give one, and count their own steps.
FUSING: dict[Any, Rule] = {
    np.sum: _accumulating(reductions.total),
    np.prod: _accumulating(reductions.product),
    np.mean: _accumulating(reductions.mean),
    **dict.fromkeys((np.min, np.amin), _reducing(reductions.extreme, np.minimum)),
    **dict.fromkeys((np.max, np.amax), _reducing(reductions.extreme, np.maximum)),
    np.nanmin: _reducing(reductions.extreme, np.fmin),
    np.nanmax: _reducing(reductions.extreme, np.fmax),
    np.argmin: _reducing(reductions.place_of_extreme, False),
    np.argmax: _reducing(reductions.place_of_extreme, True),
    np.any: _reducing(reductions.quantified, False, needs_one=False),
    np.all: _reducing(reductions.quantified, True, needs_one=False),
    np.cumsum: functools.partial(_running, ast.Add),
    np.cumprod: functools.partial(_running, ast.Mult),
    np.dot: _dot,
    np.vdot: _vdot,
    np.matmul: lambda b, x1, x2, /: products.matmul(b, x1, x2, _node(b)),
    np.linalg.norm: _norm,
    np.where: _where,
    np.array: making.array,
    np.copy: lambda b, a: making.astype(b, a, NONE),
    np.arange: making.arange,
    np.linspace: making.linspace,
    np.reshape: shapes.reshape,
    np.ravel: shapes.ravel,
}
# These take stored arrays. Their steps, if any, are charged afterwards.
PLAIN: dict[Any, Rule] = {
    np.zeros: making.zeros,
    np.empty: making.empty,
    np.ones: making.ones,
    np.full: making.full,
    **dict.fromkeys((np.zeros_like, np.empty_like), making.zeros_like),
    np.ones_like: making.ones_like,
    np.full_like: making.full_like,
    **dict.fromkeys((np.asarray, np.asanyarray), making.as_array),
    np.ascontiguousarray: shapes.contiguous,
    np.atleast_1d: functools.partial(shapes.each_at_least, 1),
    np.atleast_2d: functools.partial(shapes.each_at_least, 2),
    np.transpose: shapes.transpose,
    np.swapaxes: shapes.swapaxes,
    np.moveaxis: shapes.moveaxis,
    np.flip: shapes.flip,
    np.flipud: lambda b, m: shapes.flip(b, m, ZERO),
    np.fliplr: lambda b, m: shapes.flip(b, m, ONE),
    np.expand_dims: shapes.expand_dims,
    np.squeeze: shapes.squeeze,
    np.diagonal: shapes.diagonal,
    np.broadcast_to: windows.broadcast_to,
    np.broadcast_arrays: windows.broadcast_arrays,
    np.lib.stride_tricks.sliding_window_view: windows.sliding_window_view,
    np.concatenate: shapes.concatenate,
    np.nonzero: lambda b, a: _where(b, a),
    np.shape: lambda b, a: Tuple(elements.of(b, a).shape),
    np.ndim: lambda b, a: values.constant(len(elements.of(b, a).shape)),
    np.size: _size,
    np.isscalar: _is_scalar,
    np.result_type: making.result_type,
}
# Those that have a rule for numbers elsewhere.
OF_ARRAYS_ONLY: dict[Any, Rule] = {
    np.real: functools.partial(_part, "real"),
    np.imag: functools.partial(_part, "imag"),
}
# Each is written under NumPy's name for it.
IN_PRELUDE: dict[Any, FunctionType] = {
    found: function
    for module in (building, linalg, sorting, statistics)
    for name, function in vars(module).items()
    if isinstance(function, FunctionType) and function.__module__ == module.__name__
    if name not in ("matrix_norm",) and (found := getattr(np, name, None) or getattr(np.linalg, name, None))
}

_SHARED_METHODS = (
    "all any argmax argmin argsort conj conjugate cumprod cumsum diagonal dot max mean min nonzero prod "
    "ravel repeat reshape round searchsorted squeeze std sum swapaxes take trace transpose var"
)
# A method is the function of its name, unless it has a rule here.
METHODS: dict[str, Any] = {name: getattr(np, name) for name in _SHARED_METHODS.split()}
OWN_METHODS: dict[str, Rule] = {
    "astype": making.astype,
    "clip": _clip_method,
    "copy": making.copy_method,
    "fill": _fill,
    "flatten": shapes.flatten,
    "item": _item,
}
