"""Translates the whole unit, round after round, until no variable's type or bounds change."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gpuqueue.core.errors import InputError, TranslationError
from gpuqueue.core.limits import MAX_UNIT_NODES
from gpuqueue.core.types import Parameter, Role
from gpuqueue.units.translate.builder import dispatch, values
from gpuqueue.units.translate.builder.builder import (
    AlreadyRefusedError,
    Builder,
    Frame,
    Knowledge,
    Lasting,
    RestartError,
    Target,
    TypeErrors,
)
from gpuqueue.units.translate.builder.complex_value import Complex
from gpuqueue.units.translate.builder.values import (
    ArrayParameter,
    MemoryArray,
    RefusalError,
    Scalar,
    Value,
    expression,
)
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import (
    Argument,
    Constant,
    Expression,
    Part,
    op,
)
from gpuqueue.units.translate.ir.number_types import RANDOM_STATE, pointer_to, type_of
from gpuqueue.units.translate.ir.typed_unit import TypedUnit
from gpuqueue.units.translate.library import arrays, item_calls
from gpuqueue.units.translate.library.dict_values import FixedDict
from gpuqueue.units.translate.source.environment import Environment, Function
from gpuqueue.units.translate.syntax import call_syntax, mapping, questions, recovery, results, rule_order  # noqa: F401 (some only add their rules)
from gpuqueue.units.translate.syntax.statements import translate_body

_MOST_ROUNDS = 48

dispatch.put_in_order(rule_order.FILES)


@dataclass(frozen=True)
class UnitCall:
    """A unit, and how it is to be run."""

    function: Function
    name: str
    parameters: Sequence[Parameter]
    column_names: frozenset[str]
    fastmath: bool
    namespace: Mapping[str, Any]  # for annotations that are text
    ranks: Mapping[str, int]  # of the Array parameters whose constants are at hand


def infer(request: UnitCall, environment: Environment) -> tuple[TypedUnit, Builder]:
    """The unit, and the builder of its last round."""
    type_errors = TypeErrors()
    try:
        return _with_columns(request, environment, type_errors)
    except TranslationError as error:
        if not type_errors.were_met:
            raise
        refusal = error
    try:
        typed, b = _with_columns(request, environment, TypeErrors(fail_items=True))
    except TranslationError:
        raise refusal from None
    if not b.finishes:
        raise refusal
    return typed, b


def _with_columns(
    request: UnitCall, environment: Environment, type_errors: TypeErrors
) -> tuple[TypedUnit, Builder]:
    """Where values of several types meet, a second inference says which dtypes the columns get."""

    def settle(promotes: bool) -> tuple[TypedUnit, Builder]:
        lasting = Lasting(type_errors=type_errors, promotes=promotes)
        return _settle(request, environment, Knowledge(lasting, ranks=dict(request.ranks)))

    typed, b = settle(promotes=False)
    if not b.types_meet or typed.yields:
        return typed, b
    try:
        promoted, _ = settle(promotes=True)
    except TranslationError:  # only the true types will do for this unit
        return typed, b
    if [column.dtype for column in promoted.outputs] == [column.dtype for column in typed.outputs]:
        return typed, b
    numbers = (column for column in promoted.outputs if not column.shape and column.dtype.kind != "c")
    b.knowledge.lasting.promoted_columns = {column.name: type_of(column.dtype) for column in numbers}
    return _settle(request, environment, b.knowledge)


def _settle(request: UnitCall, environment: Environment, knowledge: Knowledge) -> tuple[TypedUnit, Builder]:
    definition = request.function.source.definition
    while True:
        knowledge.rounds += 1
        frame = Frame(request.function, (), (), (), Target(ir.Label("unused")))
        b = Builder(
            environment, knowledge, request.parameters, request.fastmath, translate_body, frame, definition
        )
        try:
            typed = _one_round(b, request)
        except values.ListFormError as needed:
            knowledge.lasting.changing_lists |= needed.nodes
            knowledge.lasting.lists_with_headers |= needed.nodes if needed.needs_header else set()
            knowledge = Knowledge(knowledge.lasting, ranks=dict(request.ranks))
            continue
        except RestartError:
            knowledge = Knowledge(knowledge.lasting, ranks=dict(request.ranks))
            continue
        except AlreadyRefusedError:
            pass
        except (RefusalError, InputError) as refusal:
            b.refusals = b.refusals or {(): b.error(str(refusal))}  # otherwise it may follow from those
        b.unsettled |= b.maybe_unbound != knowledge.maybe_unbound
        knowledge.maybe_unbound = b.maybe_unbound
        if b.refusals:
            # A later round may reach more of the code, or know better.
            if (b.unsettled or b.learned) and knowledge.rounds < _MOST_ROUNDS and b.size <= MAX_UNIT_NODES:
                continue
            raise recovery.all_refusals(b)
        if b.postponed and not (b.learned or b.unsettled):
            raise b.postponed
        if not (b.postponed or b.unsettled):
            results.settle(b, typed)
            return typed, b
        if knowledge.rounds >= _MOST_ROUNDS:
            raise b.error(
                f"the variables' types still change after {_MOST_ROUNDS} rounds; "
                "start each variable with a value of its final type, and let no tuple grow in a loop"
            )


def _one_round(b: Builder, request: UnitCall) -> TypedUnit:
    child: dict[str, Expression] = {}
    arguments = {part.name: _argument(b, request, part, child) for part in request.parameters}
    if rest := request.function.source.definition.args.kwarg:
        arguments[rest.arg] = FixedDict.of({})
    b.emit(ir.Assign(item_calls.random_state(b), Constant(RANDOM_STATE)))
    if b.knowledge.spawns and b.knowledge.draws:
        child[""] = op("seed")
        b.emit(ir.Assign(item_calls.children(b), Constant("u64")))
        b.emit(ir.Assign(item_calls.random_key(b), Argument("u64", "", Part.SPAWNED)))

    b.unit_name, yields_rows = request.name, request.function.scope.yields
    promised = results.run(b, request.function, arguments, request.namespace)
    b.block.append(ir.End())
    spawned = child if b.knowledge.spawns else None
    return TypedUnit(
        b.block,
        b.vars,
        b.parameters,
        request.column_names,
        promised,
        b.fastmath,
        b.pools,
        spawned,
        yields_rows,
    )


def _argument(b: Builder, request: UnitCall, parameter: Parameter, child: dict[str, Expression]) -> Value:
    name, type = parameter.name, type_of(parameter.dtype, parameter.weak)
    if parameter.role is Role.RAGGED:
        pointer = pointer_to(type, writable=False)
        data = expression(pointer, Argument(pointer.storage, name, Part.ROW_DATA))
        return MemoryArray(type, data, (arrays.size_field(name, Part.ROW_SIZE),))
    if parameter.role is not Role.SCALAR:
        return ArrayParameter(parameter)
    part = Part.COLUMN if name in request.column_names else Part.CONSTANT

    def number(member: str = "") -> Scalar:
        given = Argument(type.part.storage, name, part, member=member)
        if name in b.knowledge.spawned:
            field = f"{name} {member}".strip()
            child[field] = given
            return b.keep(expression(type.part, Argument(given.type, field, Part.SPAWNED)))
        value = expression(type.part, given)
        return value if part is Part.COLUMN else values.with_bounds(value, value.bounds.named(given))

    value = Complex(number("real"), number("imag")) if type.kind == "c" else number()
    if name in b.knowledge.spawned:
        b.inherited[name] = value
    return value
