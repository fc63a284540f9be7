"""Translates the calls of functions that call themselves, directly or through others.

The first call holds the function's body, translated once for all depths. Later calls refer to it.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass

from gpuqueue.units.program import failure_message
from gpuqueue.units.translate.builder import branches, cells, exceptions, variables
from gpuqueue.units.translate.builder.builder import Builder, Frame, RestartError, UnreachableError
from gpuqueue.units.translate.builder.values import (
    ArrayParameter,
    RefusalError,
    Static,
    Tuple,
    Value,
    leaves,
)
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import Constant, Expression, Var
from gpuqueue.units.translate.ir.routines import MOST_FRAME_WORDS, Call, Routine
from gpuqueue.units.translate.library import list_storage
from gpuqueue.units.translate.source.environment import Function

_MOST_COPIES = 16
Results = tuple[Var, ...]


@dataclass
class Activation:
    """What tells one running call from another of the same function, and how to call it again."""

    form: object  # of the arguments, and the call whose variables the function reads
    key: Hashable
    routine: Routine | None = None


def activation(b: Builder, arguments: Mapping[str, Value], outer: Frame | None) -> Activation:
    return Activation(([*map(_form, arguments.values())], outer and outer.call), (*b.frame.site, b.node))


def _form(value: Value) -> object:
    """What a body is translated for, and no variable can hold: functions, parameters, tuples' lengths."""
    if isinstance(value, Tuple) and not value.sites:
        return value.named, [*map(_form, value.items)]
    return value if isinstance(value, Static | ArrayParameter) else None


def running_call(b: Builder, function: Function, new: Activation) -> Activation | None:
    """The call in progress that `new` repeats, if there is one."""
    frames = [frame for frame in (*b.frame.callers, b.frame) if frame.activation]
    same = [frame for frame in frames if frame.function is function]
    for frame in same:
        if frame.activation.form == new.form:
            cycle = {
                part.function.source.definition for part in frames if len(part.callers) >= len(frame.callers)
            }
            if not cycle <= b.knowledge.lasting.recursive:
                b.knowledge.lasting.recursive |= cycle
                raise RestartError
            return frame.activation
    if len(same) == _MOST_COPIES:
        raise RefusalError(
            f"{function.name} calls itself with another function, text or length of tuple each time; "
            "pass the same function, and use a list for what grows"
        )
    return None


def is_recursive(b: Builder, function: Function) -> bool:
    return function.source.definition in b.knowledge.lasting.recursive


def first_call(
    b: Builder,
    function: Function,
    new: Activation,
    arguments: Mapping[str, Value],
    run_body: Callable[[Mapping[str, Value]], Value],
) -> Value:
    source, line = function.source, function.source.definition.lineno
    b.hooks[source.definition] = "recursive"
    given = _given(b, new, arguments)
    before, first_var = variables.current_flow(b), len(b.vars)
    held = {name: cells.admit(b, (new.key, name), _what(name), value) for name, value in arguments.items()}
    homes = {name: [b.var(leaf.storage, name) for leaf in leaves(held[name])] for name in held}
    too_deep = failure_message(b.environment.limits.too_deep, source.path, line, source.line(line))
    refusal = b.error(f"a recursive call keeps more than {MOST_FRAME_WORDS} numbers; keep them in a list")
    parameters = tuple(var for group in homes.values() for var in group)
    routine = new.routine = Routine([], given, parameters, too_deep, refusal)
    b.flow = dict(before)
    b.loop_depth += 1
    b.routine_depth += 1
    try:
        with b.nested() as routine.body:
            given_values = {name: cells.contents(held[name], homes[name]) for name in held}
            run = functools.partial(_results, b, function, new, functools.partial(run_body, given_values))
            routine.results = _catching_all(b, new, run) if b.knowledge.lasting.unwinds else run()
    finally:
        b.loop_depth -= 1
        b.routine_depth -= 1
    # A call that is translated twice, for two types of its arguments, shares its variables.
    made = sum(var.bit for var in b.vars[first_var:])
    routine.own = b.own_variables[new.key] = b.own_variables.get(new.key, 0) | made & ~b.item_variables
    b.flow = before
    return _made(b, routine, new)


def _results(b: Builder, function: Function, callee: Activation, run_body: Callable[[], Value]) -> Results:
    try:
        codes = cells.stored(b, callee.key, f"the result of {function.name}", run_body())
    except UnreachableError:
        b.flow = None
        return ()
    results = tuple(b.var(code.type, "result") for code in codes)
    b.block += map(ir.Assign, results, codes)
    return results


def _catching_all(b: Builder, callee: Activation, run: Callable[[], Results]) -> Results:
    """An exception cannot jump past frames. So it is a first result, which each caller raises again."""
    clause = exceptions.clause(b, BaseException)
    with exceptions.guarded(b, [clause]):
        results = run()
    b.block.append(ir.Assign(clause.which, Constant("i32")))
    branches.land(b, clause.target)
    escaping = b.knowledge.escaping.setdefault(callee.key, {})
    b.unsettled |= not clause.caught.keys() <= escaping.keys()
    escaping |= clause.caught
    return clause.which, *results


def _what(name: str) -> str:
    return f"the parameter {name!r} of a recursive function"


def _given(b: Builder, callee: Activation, arguments: Mapping[str, Value]) -> tuple[Expression, ...]:
    for found in list_storage.lists_in(Tuple(tuple(arguments.values()))):
        found.needs_header()
    codes = [
        code
        for name, value in arguments.items()
        for code in cells.stored(b, (callee.key, name), _what(name), value)
    ]
    return tuple(map(b.keep_code, codes))


def later_call(b: Builder, callee: Activation, arguments: Mapping[str, Value]) -> Value:
    assert callee.routine is not None
    callee.routine.shallow &= isinstance(b.node, ast.Call) and all(map(_only_reflects, b.node.args))
    return _made(b, Call(callee.routine, _given(b, callee, arguments)), callee)


def _only_reflects(node: ast.expr) -> bool:
    """Whether an argument is such as `-x`, `1 - x` or `1 / x`, which leads no further if done again."""
    match node:
        case ast.UnaryOp(operand=inner) | ast.BinOp(ast.Constant(), ast.Sub() | ast.Div(), inner):
            return _only_reflects(inner)
    return isinstance(node, ast.Name | ast.Constant)


def _made(b: Builder, call: Call | Routine, callee: Activation) -> Value:
    """Emits the call, and gives its result."""
    lasting = b.knowledge.lasting
    if not lasting.unwinds and any(guard.in_recursion for guard in b.guards):
        lasting.unwinds = True
        raise RestartError
    held = cells.outline(b, callee.key)
    raised = [b.var("i32", "raised")] if lasting.unwinds else []
    results = [] if held is None else [b.var(leaf.storage, "result") for leaf in leaves(held)]
    call.received = (*raised, *results)
    b.emit(call)
    for which in raised:
        exceptions.throw_if_among(b, which, b.knowledge.escaping.get(callee.key, ()))
    if held is None:  # no call returns, as far as this round knows
        cells.never_reached(b)
    return cells.contents(held, results)
