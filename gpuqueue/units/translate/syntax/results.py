"""Runs the unit's own function, so that what it returns or yields goes to its columns."""

from __future__ import annotations

import ast
import functools
from collections.abc import Mapping
from typing import Any

from gpuqueue.core.errors import InputError
from gpuqueue.core.output_column import INDEX_NAME
from gpuqueue.units.program import Output
from gpuqueue.units.signature import check_outputs
from gpuqueue.units.translate.builder.builder import Builder, NotYetKnownError, UnreachableError
from gpuqueue.units.translate.builder.values import RefusalError, Static, Value
from gpuqueue.units.translate.ir.typed_unit import TypedUnit
from gpuqueue.units.translate.source.check import returns_none, walk
from gpuqueue.units.translate.source.environment import Function
from gpuqueue.units.translate.syntax import column_types, inline, outputs, rows, yields

_NOTHING = Static(None)


def run(
    b: Builder, function: Function, arguments: Mapping[str, Value], namespace: Mapping[str, Any]
) -> tuple[Output, ...]:
    """Gives the columns that the annotation promises, which stand if no item can reach a row."""
    annotation = function.signature.return_annotation
    returns = [node for node, _ in walk(function.source.body) if isinstance(node, ast.Return)]
    last_return = next((node for node in reversed(returns) if not returns_none(node)), None)
    if function.scope.yields:
        if last_return:
            raise function.source.error(last_return, "a unit that yields cannot return a value; yield it")
        annotation = outputs.yielded_annotation(annotation, namespace)
        yields.start(b)
    declared = outputs.declared_outline(annotation, namespace)
    conform = functools.partial(outputs.conform, b, declared, namespace)
    try:
        result = inline.run(b, function, arguments, conform=conform)
    except UnreachableError:  # every item fails, or runs until it is stopped
        result = None
    b.finishes = result is not None
    if result is not None and not function.scope.yields:
        if not b.postponed and declared not in (None, _NOTHING) and result == _NOTHING:
            raise RefusalError(
                f"{b.unit_name} has a return annotation, but returns nothing; add a return statement"
            )
        b.node = last_return or b.node
        try:
            rows.write(b, column_types.settled(b, outputs.columns(result, b.unit_name)))
        except NotYetKnownError as reason:
            b.postponed = b.postponed or b.error(str(reason))
        b.node = function.source.definition
    return rows.unwritten(list(outputs.columns(declared or _NOTHING, b.unit_name)))


def settle(b: Builder, unit: TypedUnit) -> None:
    """Gives the unit of the last round its columns, and checks them."""
    rows.settle(unit)
    if unit.child is not None and (unit.outputs or unit.yields):
        gives = "yield" if unit.yields else "return a value"
        raise b.error(f"a unit that spawns cannot {gives}; report through a Tally or an Atomic")
    if unit.yields and any(output.name == INDEX_NAME for output in unit.outputs):
        raise b.error(
            f"no yielded column can be named {INDEX_NAME!r}, which holds the item of each row; rename it"
        )
    try:
        check_outputs(unit.outputs, unit.parameters)
    except InputError as refusal:
        raise b.error(str(refusal)) from None
