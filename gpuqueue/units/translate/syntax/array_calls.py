"""Calls NumPy's functions and methods of whole arrays, by their rules or in the prelude."""

from __future__ import annotations

import ast
import copy
import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from gpuqueue.units.array_steps import COSTS, Cost
from gpuqueue.units.prelude import copying
from gpuqueue.units.prelude.ndarray import linalg, lists, sorting
from gpuqueue.units.translate.builder import splits, values, zero_dimensional
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.complex_value import Complex
from gpuqueue.units.translate.builder.values import Composite, Lazy, RefusalError, Scalar, Tuple, Value
from gpuqueue.units.translate.library import arrays, calls
from gpuqueue.units.translate.library.arrays import NONE
from gpuqueue.units.translate.library.ndarray import assignments, elements, functions, loops
from gpuqueue.units.translate.library.ndarray.functions import FUSING, IN_PRELUDE, METHODS, OWN_METHODS, PLAIN
from gpuqueue.units.translate.syntax import inline

Keywords = Mapping[str, Value]

MAKE_ELEMENTS = (np.arange, np.linspace)  # they give an unstored array, though they take none
# Of numbers, these make an array with no dimensions.
_GIVE_ARRAYS = (
    *(np.array, np.asarray, np.asanyarray, np.copy, np.where, np.broadcast_to),
    *(np.zeros_like, np.ones_like, np.empty_like, np.full_like),
)


def fuses(function: Any) -> bool:
    return isinstance(function, Hashable) and (function in FUSING or functions.is_elementwise(function))


def is_method(name: str) -> bool:
    return name in METHODS or name in OWN_METHODS or name == "sort"


def call(b: Builder, function: Any, positional: Sequence[Value], keywords: Keywords) -> Value:
    """Its operands and its result may be unstored."""
    result = _call(b, function, positional, keywords)
    if (
        function is np.broadcast_arrays
        and isinstance(result, Tuple)
        and all(map(arrays.is_number, positional))
    ):
        return Tuple(tuple(_marked(b, *pair) for pair in zip(result.items, positional, strict=True)))
    if function not in _GIVE_ARRAYS or not arrays.is_number(result) or loops.is_in_prelude(b):
        return result
    shares = function in (np.asarray, np.asanyarray, np.broadcast_to) and positional
    return _marked(b, result, positional[0] if shares else NONE)


def _marked(b: Builder, number: Value, source: Value) -> Value:
    """As an array with no dimensions, which is `source` if that is one."""
    kept = zero_dimensional.sites(source) - {values.OR_NUMBER}
    return zero_dimensional.marked(number, kept or frozenset([(b.frame.site, b.node)]))


def _call(b: Builder, function: Any, positional: Sequence[Value], keywords: Keywords) -> Value:
    if function not in FUSING and functions.is_elementwise(function):
        return functions.elementwise(b, function, positional, keywords)
    if function in FUSING:
        calls.check_arguments(function, FUSING[function], positional, keywords)
        if (found := FUSING[function](b, *positional, **keywords)) is not NotImplemented:
            return found
        order = positional[1] if len(positional) > 1 else keywords["ord"]
        return _charged(b, "norm", linalg.matrix_norm, [*positional[:1], order], {})
    return _charged(b, function.__name__, IN_PRELUDE.get(function) or PLAIN[function], positional, keywords)


def call_method(b: Builder, owner: Value, name: str, given: Sequence[Value], keywords: Keywords) -> Value:
    if name == "sort":
        return _charged(b, name, sorting.sort_in_place, [assignments.writable(b, owner), *given], keywords)
    if name in ("conj", "conjugate") and not (given or keywords) and _is_real_working_array(owner):
        _charge(b, loops.counter(b, ast.Call), owner)
        return owner  # NumPy makes no copy
    if name in METHODS:
        return call(b, METHODS[name], [owner, *given], keywords)
    calls.check_arguments(getattr(np.ndarray, name), OWN_METHODS[name], [owner, *given], keywords)
    result = OWN_METHODS[name](b, owner, *given, **keywords)
    if name in ("astype", "copy") and arrays.is_number(owner) and (made_at := zero_dimensional.sites(owner)):
        return zero_dimensional.marked(result, made_at & {values.OR_NUMBER} | {(b.frame.site, b.node)})
    return result


def _is_real_working_array(value: Value) -> bool:
    return isinstance(value, values.MemoryArray) and value.writable and value.element.kind != "c"


def _charged(b: Builder, name: str, rule: Any, positional: Sequence[Value], keywords: Keywords) -> Value:
    """Does the work with no steps, and then takes those that the table states."""
    node = loops.counter(b, ast.Call)
    positional = [elements.finished(b, part) for part in positional]
    keywords = {key: elements.finished(b, part) for key, part in keywords.items()}
    if rule in PLAIN.values():
        calls.check_arguments(next(key for key in PLAIN if key.__name__ == name), rule, positional, keywords)
        result = rule(b, *positional, **keywords)
    else:
        result = without_steps(b, rule, positional, keywords)
    if (
        name == "argsort" and node
    ):  # it always counts, since that is how the python device learns to be stable
        loops.takes_steps(b, node, arrays.any_length())
    if node and name in COSTS:
        counted = result if COSTS[name] is Cost.RESULT else (*positional, *keywords.values())[0]
        splits.each(b, functools.partial(_charge, b, node), counted)
    return result


def _charge(b: Builder, node: loops.Counter, value: Value) -> None:
    if not arrays.is_number(value):
        loops.charge(b, node, elements.of(b, value).size)


def without_steps(b: Builder, function: Any, positional: Sequence[Value], keywords: Keywords) -> Value:
    """Calls a function of the prelude that the python device does not run."""
    outer = b.block
    with b.nested() as block:
        try:
            with b.another_copy(b.unique_key()):
                return inline.call(b, b.environment.function(function), positional, keywords, True)
        finally:
            loops.remove_steps(b, block)
            outer += block


def _rule(function: Any, b: Builder, /, *positional: Value, **keywords: Value) -> Value:
    return elements.finished(b, call(b, function, positional, keywords))


calls.add_rules({copy.deepcopy: lambda b, x, /: without_steps(b, copying.deepcopy, [x], {})})
calls.add_rules({function: functools.partial(_rule, function) for function in (*FUSING, *PLAIN, *IN_PRELUDE)})


@calls.call.register(values.ArrayParameter | Composite | Tuple | Lazy)
def _call_elementwise(b: Builder, function: Any, positional: Sequence[Value], keywords: Keywords) -> Any:
    operands = [*positional, *keywords.values()]
    if function in functions.OF_ARRAYS_ONLY and any(map(elements.is_array, operands)):
        calls.check_arguments(function, functions.OF_ARRAYS_ONLY[function], positional, keywords)
        return functions.OF_ARRAYS_ONLY[function](b, *operands)
    if not functions.is_elementwise(function) or all(map(_is_single, operands)):
        return NotImplemented
    if function is abs and not elements.is_array(operands[0]):
        return NotImplemented
    return elements.finished(b, functions.elementwise(b, function, positional, keywords))


def _is_single(value: Value) -> bool:
    return arrays.is_number(value) or isinstance(value, values.Static)


@calls.call_method.register(arrays.ArrayValue | Scalar | Complex)
def _call_method(b: Builder, owner: Value, name: str, given: Sequence[Value], keywords: Keywords) -> Any:
    is_numpy_number = arrays.is_number(owner) and not arrays.type_of_number(owner).weak
    if elements.is_array(owner) and name == "tolist":
        return _charged(b, name, lists.to_list, [owner, *given], keywords)
    if elements.is_array(owner) and not is_method(name):
        remedy = "docs/arrays.md lists those that it can"
        raise RefusalError(f"a unit cannot call the method {name} of an array; {remedy}")
    if not (is_method(name) and (elements.is_array(owner) or is_numpy_number)):
        return NotImplemented
    return elements.finished(b, call_method(b, owner, name, given, keywords)) or NONE
