"""Choices and jumps, and what is known after them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from gpuqueue.units.translate.builder import variables
from gpuqueue.units.translate.builder.builder import Builder, Target, UnreachableError
from gpuqueue.units.translate.builder.values import Scalar, Value
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import (
    TRUE,
)


def choose(
    b: Builder, condition: Scalar, then: Callable[[], object], otherwise: Callable[[], object]
) -> None:
    """Translates both sides of a choice, or only one if the condition is a constant."""
    if condition.constant is not None:
        with suppress(UnreachableError):
            (then if condition.constant else otherwise)()
        return
    before, node = variables.current_flow(b), b.node
    blocks, flows = [], []
    for facts, side in ((condition.if_true, then), (condition.if_false, otherwise)):
        b.flow = variables.assume(before, facts)
        with b.nested() as block, suppress(UnreachableError):
            side()
        blocks.append(block)
        flows.append(b.flow)
    b.flow, b.node = variables.merge(*flows), node
    b.emit(ir.If(condition.code, blocks[0], blocks[1]))


def select(b: Builder, key: object, condition: Scalar, *sides: Callable[[], Value]) -> Value:
    """The value of one of two sides, each of which is evaluated only if it is chosen."""
    if condition.constant is not None:
        return sides[not condition.constant]()
    result = variables.variable(b, (b.frame.site, key), "choice", "this choice")
    node = b.node

    def take(side: Callable[[], Value]) -> None:
        value = side()
        b.node = node
        variables.assign(b, result, value)

    choose(b, condition, lambda: take(sides[0]), lambda: take(sides[1]))
    return variables.current_flow(b).pop(result)


def jump(b: Builder, target: Target) -> None:
    variables.publish_types(b)
    b.emit(ir.Jump(target.label))
    target.flow, b.flow = variables.merge(target.flow, b.flow), None


def jump_unless(b: Builder, condition: Scalar, target: Target) -> None:
    choose(b, condition, lambda: None, lambda: jump(b, target))


def land(b: Builder, target: Target) -> None:
    """Goes on from where the jumps to `target` arrive."""
    if target.flow is not None:
        variables.publish_types(b)
        b.flow = variables.merge(b.flow, target.flow)
        if b.block and isinstance(last := b.block[-1], ir.Jump) and last.label is target.label:
            b.block.pop()
        b.block.append(target.label)


def fail(b: Builder, cause: str) -> None:
    b.fail_if(TRUE, cause)
    b.flow = None
