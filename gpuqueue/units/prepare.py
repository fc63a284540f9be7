"""Joins a unit with its constants, checked and cast, into the work that a device runs."""

from __future__ import annotations

import difflib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gpuqueue.core.batch import is_cupy, to_host
from gpuqueue.core.casts import cast_array, cast_scalar
from gpuqueue.core.errors import InputError
from gpuqueue.core.limits import MAX_ARRAY_RANK
from gpuqueue.core.options import RunOptions, check_constants
from gpuqueue.core.types import Parameter, Quotients, Role
from gpuqueue.units.array_layout import ArrayLayout, Layouts
from gpuqueue.units.unit import as_unit
from gpuqueue.units.work import Work


def prepare(
    unit: object,
    column_names: frozenset[str],
    constants: Mapping[str, Any] | None,
    options: RunOptions,
    quotients: Quotients = frozenset(),
) -> Work:
    """`column_names` are the parameters that the stream gives; `constants` and defaults give the others."""
    runnable, constants = as_unit(unit), check_constants(constants)
    program = runnable.program(column_names, quotients, layouts_of(runnable.parameters, constants))
    names = [parameter.name for parameter in program.parameters]
    for name in constants:
        if name not in names:
            close = difflib.get_close_matches(str(name), names, 1)
            remedy = f"did you mean {close[0]!r}?" if close else f"its parameters are {names}"
            raise InputError(f"constant {name!r} is not a parameter of {program.name}; {remedy}")
        if name in column_names:
            raise InputError(f"{name!r} is both a column and a constant; give it only once")
    ranks = dict(program.ranks)
    values = {
        parameter.name: _cast(parameter, constants.get(parameter.name, parameter.default), ranks)
        for parameter in program.parameters
        if parameter.name not in column_names
    }
    work = Work(program, values, options)
    _ = work.outputs  # refuses a shape that cannot be, before any work starts
    return work


def layouts_of(parameters: Sequence[Parameter], constants: Mapping[str, Any]) -> Layouts:
    shapes = {
        part.name: _shape(constants.get(part.name, part.default))
        for part in parameters
        if part.role in (Role.ARRAY, Role.TALLY, Role.ATOMIC)
    }
    return tuple(
        (name, ArrayLayout.of(shape)) for name, shape in shapes.items() if 0 < len(shape) <= MAX_ARRAY_RANK
    )


def _shape(value: Any) -> tuple[int, ...]:
    """Lists whose rows differ from their first are refused when they are cast."""
    if isinstance(value, list | tuple):
        return (len(value), *(_shape(value[0]) if value else ()))
    return tuple(value.shape) if isinstance(value, np.ndarray) or is_cupy(value) else ()


def _cast(parameter: Parameter, value: Any, ranks: Mapping[str, int]) -> Any:
    name, role = parameter.name, parameter.role
    what = f"constant {name!r}"
    if value is None:
        remedy = {
            Role.ARRAY: "give an array in constants",
            Role.TALLY: "give its starting value in constants, such as np.zeros(10)",
            Role.ATOMIC: "give its starting value in constants, such as np.zeros(10)",
        }.get(role, "give it as a column or in constants")
        raise InputError(f"parameter {name!r} has no value; {remedy}")
    if role is Role.SCALAR:
        return cast_scalar(value, parameter.dtype, what)
    if role is Role.RAGGED and isinstance(value, str | bytes):
        value = np.frombuffer(value.encode() if isinstance(value, str) else value, np.uint8)
    if np.isscalar(value) or getattr(value, "ndim", None) == 0:
        raise InputError(
            f"{what} is {value!r}, but {role.value} takes an array; give, for example, [{value!r}]"
        )
    array = cast_array(value, parameter.dtype, what)
    rank = 1 if role is Role.RAGGED else ranks.get(name)
    if rank is not None and array.ndim != rank:
        raise InputError(
            f"{what} has shape {array.shape}, but the unit uses it with {rank} "
            f"{'index' if rank == 1 else 'indices'}; reshape it"
        )
    if not 1 <= array.ndim <= MAX_ARRAY_RANK:
        raise InputError(f"{what} has {array.ndim} dimensions; reshape it to between 1 and {MAX_ARRAY_RANK}")
    if role is Role.ARRAY and is_cupy(array) and array.data.ptr % 16:
        array = array.copy()  # a kernel reads neighbouring elements with one load
    return to_host(array) if role is Role.RAGGED else array
