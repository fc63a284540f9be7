"""gpuqueue's own functions: index, random, normal and spawn."""

from __future__ import annotations

import contextlib
import dataclasses

import numpy as np

from gpuqueue.core.limits import MAX_ITEMS
from gpuqueue.core.types import Role
from gpuqueue.units.signature import NUMBER_TYPES, number_type
from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import hand_over, to_complex
from gpuqueue.units.translate.builder.values import RefusalError, Scalar, Static, Value
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.expressions import (
    Var,
    op,
)
from gpuqueue.units.translate.ir.number_types import INT, RANDOM_STATE, Type, type_of
from gpuqueue.units.translate.library import iterables

PYTHON_FLOAT = Static(float)


def named_type(dtype: Value) -> Type:
    given = dtype.object if isinstance(dtype, Static) else None
    if isinstance(given, str):
        with contextlib.suppress(TypeError):  # it names no dtype
            given = np.dtype(given)
    found = number_type(given)
    if found is None:
        raise RefusalError(f"{values.describe(dtype)} is not a dtype that a unit can use; use {NUMBER_TYPES}")
    return type_of(*found)


def index(b: Builder) -> Scalar:
    return values.expression(INT, op("index"), Bounds(0, MAX_ITEMS))


def random_state(b: Builder) -> Var:
    return b.singleton("random state", RANDOM_STATE, "draws")


def random_key(b: Builder) -> Var:
    return b.singleton("random key", "u64", "key")


def children(b: Builder) -> Var:
    return b.singleton("children", "u64", "children")


def draw(method: str, b: Builder, dtype: Value = PYTHON_FLOAT) -> Scalar:
    type = named_type(dtype)
    if type.kind != "f":
        raise RefusalError(f"random numbers cannot be {type}; use float, np.float64 or np.float32")
    b.unsettled |= not b.knowledge.draws
    b.knowledge.draws = True
    result = b.var(type.storage)
    b.emit(ir.Draw(result, method, random_state(b), random_key(b) if b.knowledge.spawns else op("seed")))
    return values.expression(type, result)


def prange(
    b: Builder, first: Value, second: Value | None = None, third: Value = iterables.ONE, /
) -> values.Lazy:
    return dataclasses.replace(iterables.range_of(b, first, second, third), parallel=True)


def spawn(b: Builder, /, **arguments: Value) -> Static:
    knowledge = b.knowledge
    scalars = {parameter.name: parameter for parameter in b.parameters if parameter.role is Role.SCALAR}
    for name in arguments:
        if name not in scalars:
            raise RefusalError(
                f"spawn cannot set {name!r}; it sets the unit's number parameters, {list(scalars)}"
            )
    if not (knowledge.spawns and knowledge.spawned >= arguments.keys()):
        knowledge.spawns = b.unsettled = True
        knowledge.spawned |= arguments.keys()
    fields = []
    for name, inherited in b.inherited.items():
        given, type = arguments.get(name, inherited), inherited.type
        value = (
            to_complex(b, given, type)
            if type.kind == "c"
            else hand_over(b, given, type, f"parameter {name!r}")
        )
        fields += [b.keep(part).code_as(type.part.storage) for part in values.leaves(value)]
    if knowledge.draws:
        fields.append(op("child_key", random_key(b), op("index"), children(b)))
    b.emit(ir.Spawn(tuple(fields)))
    if knowledge.draws:
        b.emit(ir.Assign(children(b), op("+", children(b), 1)))
    return Static(None)
