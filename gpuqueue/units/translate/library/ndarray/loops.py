"""The loops over an array's elements, and the steps that they take.

An operation takes no step if its size is a constant of at most 256. The python device cannot see what is
a constant, so it is told which nodes count. A node that counts in one call of its helper counts in all.
"""

from __future__ import annotations

import ast
import itertools
import math
from collections.abc import Callable, Sequence

from gpuqueue.units.prelude import ndarray as prelude
from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.values import Scalar, Value, expression, leaves, rebuild
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.expressions import Constant, cast, op
from gpuqueue.units.translate.ir.number_types import INT, MOST_IN_REGISTERS
from gpuqueue.units.translate.library import arrays

Shape = tuple[Scalar, ...]
Places = Sequence[Scalar]  # one for each axis
Counter = ast.AST | None  # the node whose steps these are; None for work that takes none

MOST_WITHOUT_STEPS = 256
_MOST_STRAIGHT = 1024  # iterations, with those of inner loops
_STRIP = 64  # iterations of a loop without steps between two places where it can be suspended
_MOST_CHARGED = 2**16  # at once


def counter(b: Builder, *kinds: type[ast.AST]) -> Counter:
    """The node being translated, if it is the operation itself and the python device runs it too."""
    return b.node if isinstance(b.node, kinds) and not is_in_prelude(b) else None


def is_in_prelude(b: Builder) -> bool:
    """Whether this is one of our functions of arrays, in place of which the python device calls NumPy's."""
    return str(b.frame.function.original.__module__).startswith(prelude.__name__)


def takes_steps(b: Builder, node: Counter, size: Scalar) -> bool:
    counting = b.knowledge.array_steps
    if node and node not in counting and (size.constant is None or size.constant > MOST_WITHOUT_STEPS):
        counting.add(node)
        b.unsettled = True
    return node in counting


def charge(b: Builder, node: Counter, size: Scalar) -> None:
    """Takes an operation's steps after its work is done."""
    if not takes_steps(b, node, size) or size.constant == 0:
        return
    if size.bounds.high <= _MOST_STRAIGHT:
        b.emit(ir.Charge(size.code_as("i32")))
        return
    left, done = b.var("i64", "left"), ir.Label("charged")
    b.set(left, size)
    body = [
        ir.Charge(cast(op("smaller", left, _MOST_CHARGED), "i32")),
        ir.Assign(left, op("-", left, _MOST_CHARGED)),
        ir.If(op("<=", left, 0), [ir.Jump(done)]),
    ]
    b.emit(ir.Loop(body, counted=False))
    b.emit(done)


def is_unrolled(shape: Shape, inner: Shape = ()) -> bool:
    """`inner` is the shape of the loops that each element takes."""
    if any(size.constant is None for size in (*shape, *inner)):
        return False
    count = math.prod(size.constant for size in shape)
    return count <= MOST_IN_REGISTERS and count * arrays.product(inner).constant <= MOST_WITHOUT_STEPS


def every_place(b: Builder, shape: Shape) -> list[Places]:
    """Of a constant shape, in C order."""
    places = itertools.product(*(map(values.constant, range(size.constant)) for size in shape))
    found: list[Places] = list(places)
    b.spend(len(found))
    return found


def repeat(
    b: Builder, shape: Shape, body: Callable[[Places], object], counted: bool = False, inner: Shape = ()
) -> None:
    """Translates `body` for each place, in C order. If `counted`, each is a step."""
    if not shape or is_unrolled(shape, inner):
        places = every_place(b, shape)
        if counted and places:
            b.emit(ir.Charge(Constant("i32", len(places))))
        for place in places:
            body(place)
        return
    size, rest = b.keep(shape[0]), shape[1:]
    if size.constant == 0:
        return
    var = b.var(values.storage(INT, size.bounds), "at")
    at = Scalar(INT, var, Bounds(0, max(size.bounds.high - 1, 1)))
    is_stepped = counted and not rest
    b.loop_depth += 1
    try:
        with b.nested() as block:
            if rest:
                repeat(b, rest, lambda places: body((at, *places)), counted, inner)
            else:
                body((at,))
    finally:
        b.loop_depth -= 1
    loop = ir.ForLoop(block, var, Constant(var.type, 1), size.code, size.bounds.high, True, size.code)
    with b.nested() as whole:
        b.emit(ir.Assign(var, Constant(var.type)))
        for statement in [loop] if is_stepped else _without_steps(b, loop):
            b.emit(statement)
    b.block += whole if size.bounds.low > 0 else [ir.If(op(">", size.code, 0), whole)]


def folded(
    b: Builder, shape: Shape, start: Value, step: Callable[[Value, Places], Value], counted: bool = False
) -> Value:
    """What `step` makes of `start`, place after place. It must keep the types."""
    held = changing(b, start)
    repeat(b, shape, lambda places: change(b, held, step(held, places)), counted)
    return held


def changing(b: Builder, start: Value) -> Value:
    """`start`, in variables that `change` may set."""
    parts = []
    for leaf in leaves(start):
        b.set(var := b.var(leaf.type.storage, "total"), leaf)
        parts.append(expression(leaf.type, var))
    return rebuild(start, iter(parts))


def change(b: Builder, held: Value, new: Value) -> None:
    parts = leaves(new if isinstance(new, Scalar) else b.keep_all(new))
    for old, part in zip(leaves(held), parts, strict=True):
        b.set(old.code, part)  # type: ignore[arg-type]


def when(b: Builder, condition: Scalar, body: Callable[[], object]) -> None:
    """A branch that sets no variable of the user's."""
    with b.nested() as block:
        body()
    b.emit(ir.If(condition.code, block))


def remove_steps(b: Builder, block: list[ir.Statement]) -> None:
    """The block does the same work, but counts none of it."""

    def rule(statement: ir.Statement) -> list[ir.Statement]:
        if isinstance(statement, ir.Loop):
            statement.counted = False
        if isinstance(statement, ir.ForLoop):
            return _without_steps(b, statement)
        return [] if isinstance(statement, ir.Charge) else [statement]

    ir.rewrite(block, rule)


def _without_steps(b: Builder, loop: ir.ForLoop) -> list[ir.Statement]:
    moved = op("add" if loop.stop is None else "+", loop.counter, loop.step)
    body, turns = [*loop.body, ir.Assign(loop.counter, moved)], _turns(loop.body)
    if loop.most * turns <= _MOST_STRAIGHT:
        is_small = loop.most * turns <= MOST_WITHOUT_STEPS and loop.most <= MOST_IN_REGISTERS
        return [ir.StraightLoop(body, cast(loop.count, "i32"), loop.most, loop.most if is_small else 0)]
    left, done = b.var(loop.count.type, "left"), ir.Label("ended")
    strip = min(_STRIP, int(_MOST_STRAIGHT // turns)) or 1
    if strip > 1:
        count = b.var("i32", "strip")
        body = [
            ir.Assign(count, cast(op("smaller", left, strip), "i32")),
            ir.StraightLoop(body, count, strip, 0),
        ]
    body += [ir.Assign(left, op("-", left, strip)), ir.If(op("<=", left, 0), [ir.Jump(done)])]
    return [ir.Assign(left, loop.count), ir.Loop(body, counted=False), done]


def _turns(block: list[ir.Statement]) -> float:
    """The most iterations of the loops in a block, if it never has to be suspended. At least one."""
    turns = 0.0
    for statement in block:
        if ir.is_resume_point(statement) or isinstance(statement, ir.ForLoop):
            return math.inf
        if inner := max(map(_turns, ir.blocks(statement)), default=0):
            turns += statement.most * inner if isinstance(statement, ir.StraightLoop) else inner - 1
    return max(turns, 1)
