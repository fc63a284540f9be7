"""Sums, extremes and their kin, over all of an array or along some axes. Each element is a step."""

from __future__ import annotations

import ast
import functools
import math
from collections.abc import Callable

import numpy as np

from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import convert, require_within, truth
from gpuqueue.units.translate.builder.values import RefusalError, Scalar, Tuple, Value, expression
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.expressions import all_of, any_of, negation, op
from gpuqueue.units.translate.ir.number_types import BOOL, FLOAT32, FLOAT64, INT, UINT64, Type
from gpuqueue.units.translate.library import arithmetic, arrays, calls
from gpuqueue.units.translate.library.arrays import NONE
from gpuqueue.units.translate.library.item_calls import named_type
from gpuqueue.units.translate.library.iterables import ONE, ZERO
from gpuqueue.units.translate.library.ndarray import loops, views
from gpuqueue.units.translate.library.ndarray.elements import Elements
from gpuqueue.units.translate.library.ndarray.loops import Counter, Places

# Reduces all of the elements that it is given. It is told whether they count, and whether they are adjacent.
Reducer = Callable[[Builder, Elements, bool, bool], Value]

FALSE = values.constant(False)
_LANES = 8  # the partial sums of NumPy's pairwise summation
_ROUNDS_IN_A_BLOCK = 16  # it sums up to 128 numbers in one go


def reduce(
    b: Builder,
    reducer: Reducer,
    source: Elements,
    axis: Value,
    keepdims: Value,
    node: Counter,
    needs_one: bool = False,
) -> Value:
    rank = len(source.shape)
    axes = sorted(views.axis_numbers(axis, rank))
    keeps = flag(b, keepdims, "keepdims")
    counted = bool(rank) and loops.takes_steps(b, node, source.size)
    others = [place for place in range(rank) if place not in axes]
    inner = tuple(source.shape[place] for place in axes)
    outer = tuple(source.shape[place] for place in others)
    if needs_one:
        cause = "ValueError: zero-size array to a reduction that has no identity"
        require_within(b, arrays.product(inner), 1, INT.highest, cause)
    is_last = axes == list(range(len(others), rank)) and source.order is values.AxisOrder.C

    def one(kept: Places) -> Value:
        def at(places: Places) -> Value:
            found = dict(zip((*others, *axes), (*kept, *places), strict=True))
            return source.at([found[place] for place in range(rank)])

        return reducer(b, Elements(source.element, inner, at), counted, is_last)

    if not others and not (keeps and rank):
        return one(())
    if loops.is_unrolled(outer, inner):
        numbers = [b.keep_all(one(places)) for places in loops.every_place(b, outer)]
    else:
        numbers = []
    with b.nested():
        element = arrays.type_of_number(numbers[0] if numbers else one([ZERO] * len(outer)))
    result = arrays.zeros(b, Tuple(outer or (ONE,)), element, zeroed=False)
    for at, number in enumerate(numbers):
        arrays.write(b, result, values.constant(at), number)
    if not numbers:
        loops.repeat(
            b, outer, lambda at: arrays.write(b, result, arrays.offset(b, result, at), one(at)), inner=inner
        )
    shape = [ONE if place in axes else source.shape[place] for place in range(rank)]
    return views.with_axes(result, [(size, ONE) for size in (shape if keeps else outer)])


def flag(b: Builder, value: Value, name: str) -> bool:
    found = truth(b, value).constant
    if found is None:
        raise RefusalError(f"{name} must be True or False, and not hang on the item")
    return bool(found)


def accumulated_type(element: Type, dtype: Value) -> Type:
    """NumPy sums small integers in 64 bits."""
    if dtype != NONE:
        return named_type(dtype).strong
    return element.strong if not element.is_whole else UINT64 if element.kind == "u" else INT.strong


def _chain(b: Builder, kind: type[ast.operator], start: int, source: Elements, counted: bool) -> Value:
    first = arrays.as_element(b, values.constant(start), source.element)
    return loops.folded(
        b, source.shape, first, lambda total, at: arithmetic.binary(b, kind, total, source.at(at)), counted
    )


def total(b: Builder, source: Elements, counted: bool, adjacent: bool) -> Value:
    """A float64 sum of any length is within rounding of NumPy's in plain order, but a float32 one is not."""
    size = source.size
    is_short = loops.is_unrolled(source.shape)
    is_pairwise = adjacent and source.element.kind == "f" and size.bounds.high >= _LANES and not b.fastmath
    if is_pairwise and (is_short or source.element == FLOAT32):
        return _pairwise(b, source, counted)
    return _chain(b, ast.Add, 0, source, counted)


def _pairwise(b: Builder, source: Elements, counted: bool) -> Scalar:
    """NumPy's order, exactly, for up to 128 numbers. Longer sums carry each block's in a float64."""
    size, zero = b.keep(source.size), values.constant(source.element.python(0))
    lanes = [values.number(loops.changing(b, zero)) for _ in range(_LANES)]
    carried = values.number(loops.changing(b, values.constant(np.float64(0))))
    rounds = b.keep(arithmetic.scalar(b, ast.FloorDiv, size, values.constant(_LANES)))
    add = functools.partial(arithmetic.scalar, b, ast.Add)

    def term(row: Scalar, lane: Scalar) -> Value:
        at = values.offset_sum(values.offset_product(row, values.constant(_LANES)), lane)
        return source.at(arrays.unravelled(b, at, source.shape))

    def carry() -> None:
        sums = lanes
        while len(sums) > 1:
            sums = [add(first, second) for first, second in zip(sums[::2], sums[1::2], strict=True)]
        loops.change(b, carried, add(carried, sums[0]))
        for lane in lanes:
            loops.change(b, lane, zero)

    def step(places: Places) -> None:
        row, lane = places
        loops.change(b, lanes[lane.constant], add(lanes[lane.constant], term(row, lane)))
        if lane.constant == _LANES - 1 and rounds.bounds.high > _ROUNDS_IN_A_BLOCK:
            last = _ROUNDS_IN_A_BLOCK - 1
            loops.when(b, expression(BOOL, op("==", op("&", row.code, last), last)), carry)

    loops.repeat(b, (rounds, values.constant(_LANES)), step, counted)
    carry()
    rest = arithmetic.scalar(b, ast.Mod, size, values.constant(_LANES))
    start = convert(b, carried, source.element)
    return values.number(
        loops.folded(b, (rest,), start, lambda so_far, at: add(so_far, term(rounds, *at)), counted)
    )


def product(b: Builder, source: Elements, counted: bool, adjacent: bool) -> Value:
    return _chain(b, ast.Mult, 1, source, counted)


def mean(b: Builder, source: Elements, counted: bool, adjacent: bool) -> Value:
    found = arithmetic.binary(
        b, ast.Div, total(b, source, counted, adjacent), convert(b, source.size, FLOAT64)
    )
    return arrays.as_element(b, found, source.element)


def quantified(is_all: bool, b: Builder, source: Elements, counted: bool, adjacent: bool) -> Value:
    def step(so_far: Value, at: Places) -> Value:
        found = truth(b, source.at(at))
        return expression(BOOL.strong, op("&" if is_all else "|", values.number(so_far).code, found.code))

    return loops.folded(b, source.shape, values.constant(np.bool_(is_all)), step, counted)


def _worst(source: Elements, is_max: bool) -> Scalar:
    """What no element can lose to."""
    element = source.element
    if element.kind == "c":
        raise RefusalError("complex numbers have no order; take np.abs(...) or .real first")
    low, high = (element.lowest, element.highest) if element.is_whole else (-math.inf, math.inf)
    return values.constant(element.python(low if is_max else high))


def extreme(function: np.ufunc, b: Builder, source: Elements, counted: bool, adjacent: bool) -> Value:
    start = _worst(source, function in (np.maximum, np.fmax))
    if function in (np.fmin, np.fmax) and not source.element.is_whole:
        start = values.constant(source.element.python(math.nan))
    return loops.folded(
        b, source.shape, start, lambda best, at: calls.call(b, function, [best, source.at(at)], {}), counted
    )


def place_of_extreme(is_max: bool, b: Builder, source: Elements, counted: bool, adjacent: bool) -> Value:
    """The first of equals wins, and the first NaN beats all."""

    def step(state: Value, at: Places) -> Value:
        (best, place), x = values.leaves(state), b.reusable(values.number(source.at(at)))
        wins = op(">" if is_max else "<", x.code_as(best.storage), best.code)
        if source.element.kind == "f":
            wins = any_of(wins, all_of(op("is_nan", x.code), negation(op("is_nan", best.code))))
        wins = b.keep(expression(BOOL, wins)).code
        pairs = ((x, best), (arrays.flat_place(at, source.shape), place))
        return Tuple(
            tuple(expression(old.type, op("choose", wins, new.code, old.code)) for new, old in pairs)
        )

    start = Tuple((_worst(source, is_max), values.constant(np.int64(0))))
    place = values.leaves(loops.folded(b, source.shape, start, step, counted))[1]
    return expression(place.type, place.code, Bounds(0, max(source.size.bounds.high - 1, 0)))


def running(b: Builder, kind: type[ast.operator], source: Elements, axis: Value, node: Counter) -> Value:
    """cumsum or cumprod."""
    counted = loops.takes_steps(b, node, source.size)
    result = arrays.zeros(b, Tuple(source.shape), source.element, zeroed=False)
    along = None if axis == NONE else views.axis_number(axis, len(source.shape))
    # Adding to -0.0 leaves every number as it is.
    start = arrays.as_element(b, values.constant(-0.0 if kind is ast.Add else 1.0), source.element)

    def line(others: Places) -> None:
        def step(so_far: Value, at: Places) -> Value:
            places = at if along is None else (*others[:along], *at, *others[along:])
            new = b.keep_all(arithmetic.binary(b, kind, so_far, source.at(places)))
            arrays.write(b, result, arrays.offset(b, result, places), new)
            return new

        loops.folded(b, inner, start, step, counted)

    inner = source.shape if along is None else (source.shape[along],)
    outer = () if along is None else (*source.shape[:along], *source.shape[along + 1 :])
    loops.repeat(b, outer, line, inner=inner)
    return views.reshaped(b, result, [values.constant(-1)]) if along is None else result
