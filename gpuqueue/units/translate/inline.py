"""Calls of plain Python functions. Each is translated where it is called, for that call's argument types."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import FunctionType

from gpuqueue.units.translate import branches, library, variables
from gpuqueue.units.translate.builder import Builder, Frame, NotYetKnownError
from gpuqueue.units.translate.environment import Function
from gpuqueue.units.translate.values import RefusalError, Static, Value

RETURNED_NONE = "TypeError: the function ended without returning a value"


def call(
    b: Builder, helper: FunctionType, positional: Sequence[Value], keywords: Mapping[str, Value], used: bool
) -> Value:
    function = b.environment.function(helper)
    if function is b.frame.function or function in b.frame.callers:
        raise RefusalError(
            f"{helper.__name__} calls itself; use a loop with a stack in np.zeros, or gpuqueue.spawn"
        )
    return run(b, function, library.bind(b, helper.__name__, function.signature, positional, keywords), used)


def run(
    b: Builder,
    function: Function,
    arguments: Mapping[str, Value],
    result_used: bool = True,
    conform: Callable[[Value], Value] | None = None,
) -> Value:
    site = (*b.frame.site, b.node)
    callers = (*b.frame.callers, b.frame.function)
    frame = Frame(function, site, site, callers, b.target("returned"), result_used, conform)
    with b.inside(frame):
        b.node = function.source.definition
        variables.start_call(b, arguments)
        b.translate_body(b, function.source.body)
        if b.flow is not None:
            b.node = function.source.body[-1]
            give_back(b, None)
        branches.land(b, frame.exit)
        flow = variables.current_flow(b)
        result = flow.get(_result(b)) if _gives_value(frame) else Static(None)
        for variable in frame.variables:
            flow.pop(variable, None)
    if result is None:
        raise NotYetKnownError(f"what {function.original.__name__} returns cannot be worked out")
    return result


def give_back(b: Builder, value: Value | None) -> None:
    """A return statement. `value` is None where it has none."""
    frame = b.frame
    if _gives_value(frame):
        if value is None:
            branches.fail(b, RETURNED_NONE)
            return
        variables.assign(b, _result(b), frame.conform(value) if frame.conform else value)
    branches.jump(b, frame.exit)


def _gives_value(frame: Frame) -> bool:
    return frame.result_used and frame.function.scope.returns_value


def _result(b: Builder) -> variables.Variable:
    what = f"the result of {b.frame.function.original.__name__}"
    return variables.variable(b, (b.frame.call, "return"), "result", what)
