"""Calls of plain Python functions. Each is translated where it is called, for that call's argument types."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence

from gpuqueue.units.translate.builder import branches, generators, variables
from gpuqueue.units.translate.builder.builder import AlreadyRefusedError, Builder, Frame, NotYetKnownError
from gpuqueue.units.translate.builder.values import Static, Value
from gpuqueue.units.translate.library import calls
from gpuqueue.units.translate.source.environment import Function
from gpuqueue.units.translate.syntax import names, recursion

RETURNED_NONE = "TypeError: the function ended without returning a value"


def call(
    b: Builder,
    function: Function,
    positional: Sequence[Value],
    keywords: Mapping[str, Value],
    used: bool,
    outer: Frame | None = None,
) -> Value:
    arguments = calls.bind(b, function.name, function.signature, positional, keywords)
    if not function.scope.yields:
        return run(b, function, arguments, used, outer=outer)
    if not used:
        raise generators.misuse(function.name)
    return generators.generator(function.name, lambda: run(b, function, arguments, False, outer=outer))


def run(
    b: Builder,
    function: Function,
    arguments: Mapping[str, Value],
    result_used: bool = True,
    conform: Callable[[Value], Value] | None = None,
    outer: Frame | None = None,
    is_written: bool = True,
) -> Value:
    """Translates a call whose arguments are bound. A function that we made up `is_written` nowhere."""
    site, callers = (*b.frame.site, b.node), (*b.frame.callers, b.frame)
    frame = Frame(function, site, site, callers, b.target("returned"), result_used, conform, outer, b.node)
    if not is_written:
        return _body(b, frame, arguments)
    frame.activation = recursion.activation(b, arguments, outer)
    if running := recursion.running_call(b, function, frame.activation):
        return recursion.later_call(b, running, arguments)
    if not recursion.is_recursive(b, function):
        return _body(b, frame, arguments)
    # The annotation is for the result that leaves the item, and not for those of deeper calls.
    frame.result_used, frame.conform = True, conform if function.scope.yields else None
    result = recursion.first_call(
        b, function, frame.activation, arguments, functools.partial(_body, b, frame)
    )
    return conform(result) if conform and function.scope.returns_value else result


def _body(b: Builder, frame: Frame, arguments: Mapping[str, Value]) -> Value:
    function = frame.function
    with b.inside(frame):
        b.node = function.source.definition
        variables.start_call(b, names.boxed_arguments(b, arguments))
        b.translate_body(b, function.source.body)
        if b.flow is not None:
            b.node = function.source.body[-1]
            give_back(b, None)
        branches.land(b, frame.exit)
        if (frame.call, "return") in b.refused_names:
            raise AlreadyRefusedError
        flow = variables.current_flow(b)
        result = flow.get(_result(b)) if _gives_value(frame) else Static(None)
        for variable in frame.variables:
            flow.pop(variable, None)
    if result is None:
        raise NotYetKnownError(f"what {function.name} returns cannot be worked out")
    return result


def give_back(b: Builder, value: Value | None) -> None:
    """A return statement. `value` is None where it has none."""
    frame = b.frame
    if _gives_value(frame):
        if value is None and frame.conform:
            branches.fail(b, RETURNED_NONE)
            return
        value = value or Static(None)
        variables.assign(b, _result(b), frame.conform(value) if frame.conform else value)
    branches.jump(b, frame.exit)


def _gives_value(frame: Frame) -> bool:
    return frame.result_used and frame.function.scope.returns_value


def _result(b: Builder) -> variables.Variable:
    what = f"the result of {b.frame.function.name}"
    return variables.variable(b, (b.frame.call, "return"), "result", what)
