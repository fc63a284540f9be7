"""Translates the whole unit, round after round, until no variable's type or bounds change."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gpuqueue.core.errors import InputError
from gpuqueue.core.types import Parameter, Role
from gpuqueue.units import cpp
from gpuqueue.units.program import Output
from gpuqueue.units.signature import check_outputs
from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder, Frame, Knowledge, Target, UnreachableError
from gpuqueue.units.translate.builder.values import (
    ArrayParameter,
    MemoryArray,
    RefusalError,
    Static,
    Value,
    expression,
)
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.number_types import INT, pointer_to, type_of
from gpuqueue.units.translate.library import arrays, item_calls
from gpuqueue.units.translate.source.environment import Environment, Function
from gpuqueue.units.translate.syntax import inline, outputs
from gpuqueue.units.translate.syntax.statements import translate_body

_MOST_ROUNDS = 24


@dataclass(frozen=True)
class UnitCall:
    """A unit, and how it is to be run."""

    function: Function
    name: str
    parameters: Sequence[Parameter]
    column_names: frozenset[str]
    fastmath: bool
    namespace: Mapping[str, Any]  # for annotations that are text


@dataclass(frozen=True)
class TypedUnit:
    builder: Builder  # of the last round; its block is the whole unit
    outputs: tuple[Output, ...]
    fields: list[tuple[str, str]]  # the types and names in Args
    child: list[tuple[str, str, str]]  # the types and names in Child, and their values for a root


def infer(request: UnitCall, environment: Environment) -> TypedUnit:
    knowledge = Knowledge()
    definition = request.function.source.definition
    while True:
        knowledge.rounds += 1
        frame = Frame(request.function, (), (), (), Target(ir.Label("unused")))
        b = Builder(
            environment, knowledge, request.parameters, request.fastmath, translate_body, frame, definition
        )
        try:
            typed = _one_round(b, request)
        except (RefusalError, InputError) as refusal:
            raise b.error(str(refusal)) from None
        b.unsettled |= b.maybe_unbound != knowledge.maybe_unbound
        knowledge.maybe_unbound = b.maybe_unbound
        if b.postponed and not (b.learned or b.unsettled):
            raise b.postponed
        if not (b.postponed or b.unsettled):
            return typed
        if knowledge.rounds == _MOST_ROUNDS:
            raise b.error(
                f"the variables' types still change after {_MOST_ROUNDS} rounds; "
                "start each variable with a value of its final type, such as 0.0 for a float"
            )


def _one_round(b: Builder, request: UnitCall) -> TypedUnit:
    names, field_names = item_calls.field_names(b)
    fields = [
        (cpp.field_type(part, request.column_names), field_names[part.name]) for part in request.parameters
    ]
    child: list[tuple[str, str, str]] = []
    arguments = {
        part.name: _argument(b, request, part, field_names[part.name], child) for part in request.parameters
    }
    b.emit(ir.Assign(item_calls.random_state(b), "{}"))
    if b.knowledge.spawns and b.knowledge.draws:
        child.append(("u64", "key", "item.seed"))
        b.emit(ir.Assign(item_calls.children(b), "0"))
        b.emit(ir.Assign(item_calls.random_key(b), "child.key"))

    declared = outputs.declared_outline(request.function.signature.return_annotation, request.namespace)
    conform = functools.partial(outputs.conform, b, declared, request.namespace)
    try:
        result = inline.run(b, request.function, arguments, conform=conform)
    except UnreachableError:  # every item fails, or runs until it is stopped
        result = declared or Static(None)
    if not b.postponed and declared not in (None, Static(None)) and result == Static(None):
        raise RefusalError(
            f"{request.name} has a return annotation, but returns nothing; add a return statement"
        )

    columns = list(outputs.columns(result, request.name))
    found = tuple(Output(name, value.type.dtype) for name, value in columns)
    check_outputs(found, request.parameters)
    if found and b.knowledge.spawns:
        raise RefusalError("a unit that spawns cannot return a value; report through a Tally or an Atomic")
    for name, value in columns:
        fields.append((f"Output<{value.type.cpp}>", names.new(name)))
        if b.flow is not None:
            b.emit(ir.Effect(f"args.{fields[-1][1]}[item.row] = {value.code}", reads=value.reads))
    fields += [(f"Pool<{element.cpp}>", f"pool{number}") for number, element in enumerate(b.pools)]
    b.block.append(ir.End())
    return TypedUnit(b, found, fields, child)


def _argument(
    b: Builder, request: UnitCall, parameter: Parameter, field: str, child: list[tuple[str, str, str]]
) -> Value:
    type = type_of(parameter.dtype, parameter.weak)
    at_row = f"args.{field}[item.row]"
    if parameter.role is Role.RAGGED:
        pointer = expression(pointer_to(type, writable=False), f"{at_row}.data")
        return MemoryArray(
            type, pointer, (expression(INT, f"{at_row}.size", known=arrays.SIZES.named(field)),)
        )
    if parameter.role is not Role.SCALAR:
        return ArrayParameter(parameter, field)
    if parameter.name in b.knowledge.spawned:
        child.append((type.cpp, field, at_row))
        var = b.var(type.cpp, f"given_{parameter.name}")
        b.emit(ir.Effect(f"{var.name} = child.{field}", var.bit))
        value = expression(type, var.name)._replace(reads=var.bit, simple=True)
        b.inherited[parameter.name] = value
        return value
    if parameter.name in request.column_names:
        return expression(type, at_row)
    value = expression(type, f"args.{field}.value")._replace(simple=True)
    return values.with_bounds(value, value.bounds.named(field))
