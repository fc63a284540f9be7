"""Reads annotations into a unit's parameters and outputs."""

from __future__ import annotations

import inspect
import itertools
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpuqueue.core.errors import InputError
from gpuqueue.core.limits import MAX_OUTPUTS, MAX_PARAMETERS
from gpuqueue.core.types import Array, Atomic, Parameter, Quotients, Ragged, Role, Tally
from gpuqueue.units.program import Output

NUMBER_TYPES = (
    "int, float, complex, bool, np.int8 to np.int64, np.uint8 to np.uint64, np.float32, np.float64, "
    "np.complex64 or np.complex128"
)

_PYTHON_DTYPES: dict[type, type] = {bool: np.bool_, int: np.int64, float: np.float64, complex: np.complex128}
_DTYPES = set(map(np.dtype, ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8", "c8", "c16")))
_ROLES: dict[Any, Role] = {Ragged: Role.RAGGED, Array: Role.ARRAY, Tally: Role.TALLY, Atomic: Role.ATOMIC}


def number_type(annotation: object) -> tuple[np.dtype[Any], bool] | None:
    """The dtype that `annotation` names and whether it is Python's own type, or None if it is no number."""
    if isinstance(annotation, type) and annotation in _PYTHON_DTYPES:
        return np.dtype(_PYTHON_DTYPES[annotation]), True
    if isinstance(annotation, np.dtype | type):
        for dtype in _DTYPES:
            if annotation is dtype.type or (isinstance(annotation, np.dtype) and annotation == dtype):
                return dtype, False
    return None


def make_parameter(name: str, annotation: object, default: object = None) -> Parameter:
    role = _ROLES.get(typing.get_origin(annotation), Role.SCALAR)
    number = number_type(annotation if role is Role.SCALAR else typing.get_args(annotation)[0])
    if number is None:
        raise InputError(
            f"parameter {name!r} cannot be a {inspect.formatannotation(annotation)}; {_remedy(annotation)}"
        )
    dtype, weak = number
    if role is Role.TALLY:
        if dtype.kind == "b":
            raise InputError(f"parameter {name!r} cannot sum booleans; use Tally[int]")
        dtype = np.dtype("c16" if dtype.kind == "c" else f"{dtype.kind}8")
    if role is Role.ATOMIC and dtype.kind == "c":
        raise InputError(
            f"parameter {name!r} cannot be a complex Atomic; use a Tally, or an Atomic for each part"
        )
    if role is Role.ATOMIC and dtype.itemsize < 4:
        raise InputError(f"parameter {name!r} cannot be an Atomic of {dtype}; use a type of 32 or 64 bits")
    return Parameter(name, role, dtype, weak, default)


def with_quotients(parameters: Iterable[Parameter], quotients: Quotients) -> tuple[Parameter, ...]:
    counts = dict(quotients)
    return tuple(replace(p, quotients=counts[p.name]) if p.name in counts else p for p in parameters)


def _remedy(annotation: object) -> str:
    kind = typing.get_origin(annotation) or annotation
    if kind in (str, bytes):
        return "annotate it with gpuqueue.Ragged[np.uint8], which gives the text's bytes"
    if kind in (list, tuple, np.ndarray):
        return "use gpuqueue.Array[float] for an array that all items share, or Ragged[float] for a row each"
    return (
        "annotate it with a number type T, Ragged[T], Array[T], Tally[T] or Atomic[T], "
        f"where T is {NUMBER_TYPES}"
    )


def check_parameter_count(count: int) -> None:
    if count > MAX_PARAMETERS:
        raise InputError(
            f"a unit takes at most {MAX_PARAMETERS} parameters, not {count}; put some in an Array"
        )


def check_outputs(outputs: Iterable[Output], parameters: Iterable[Parameter]) -> None:
    names = [output.name for output in outputs]
    if len(names) > MAX_OUTPUTS:
        raise InputError(
            f"a unit returns at most {MAX_OUTPUTS} values, not {len(names)}; return an array for more"
        )
    taken = {parameter.name for parameter in parameters if parameter.role in (Role.TALLY, Role.ATOMIC)}
    for name in names:
        if name in taken:
            raise InputError(f"two parts of the result would be named {name!r}; rename one")
        taken.add(name)


def is_named_tuple(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, tuple) and hasattr(kind, "_fields")


def evaluate(annotation: object, namespace: Mapping[str, Any]) -> object:
    """The annotation itself, where it was written or kept as text."""
    while isinstance(annotation, str | typing.ForwardRef):
        text = annotation if isinstance(annotation, str) else annotation.__forward_arg__
        try:
            annotation = eval(text, dict(namespace))
        except Exception as error:
            raise InputError(
                f"the annotation {text!r} cannot be read ({error}); define its names at the top of the module"
            ) from None
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    # What a `type` statement makes, as newer versions of NumPy do for NDArray.
    if (meant := getattr(origin or annotation, "__value__", None)) is not None:
        return evaluate(meant[arguments] if arguments else meant, namespace)
    return arguments[0] if origin is typing.Annotated else annotation


def read_parameters(
    function: Callable[..., Any], namespace: Mapping[str, Any], types: Sequence[object] = ()
) -> tuple[Parameter, ...]:
    """`types` are those of a Numba signature. They serve the parameters that have no annotation."""
    declared = inspect.signature(function, follow_wrapped=False).parameters.values()
    check_parameter_count(len(declared))
    parameters = []
    for entry, numba_type in itertools.zip_longest(declared, types):
        if entry.kind is entry.VAR_KEYWORD:  # no column or constant goes to it
            continue
        if entry.kind is entry.VAR_POSITIONAL:
            raise InputError(f"a unit cannot take {entry}; name each parameter")
        if entry.annotation is entry.empty and numba_type is None:
            raise InputError(
                f"parameter {entry.name!r} needs a type; write, for example, {entry.name}: float"
            )
        default = None if entry.default is entry.empty else entry.default
        annotation = numba_type if entry.annotation is entry.empty else evaluate(entry.annotation, namespace)
        parameters.append(make_parameter(entry.name, annotation, default))
    return tuple(parameters)
