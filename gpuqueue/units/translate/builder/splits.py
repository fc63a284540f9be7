"""Applies an operation to values of several types, with a branch only where the types matter."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gpuqueue.core.limits import MAX_UNIT_NODES
from gpuqueue.units.translate.builder import branches, mixed, variables
from gpuqueue.units.translate.builder.builder import Builder, UnreachableError
from gpuqueue.units.translate.builder.conversions import convert
from gpuqueue.units.translate.builder.mixed import Mixed
from gpuqueue.units.translate.builder.values import (
    NoAttributeError,
    RefusalError,
    Scalar,
    Static,
    Value,
    expression,
)
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import TRUE, Expression, all_of, any_of
from gpuqueue.units.translate.ir.number_types import BOOL, Type

Rule = Callable[..., "Value | None"]
Numbers = Sequence[Scalar]
Branch = tuple[Expression, Callable[[], "Value | None"]]


class Case(NamedTuple):
    """One alternative of each operand, and the condition under which they stand."""

    condition: Expression
    operands: tuple[Value, ...]


class Shortcuts(NamedTuple):
    """What is known of a pure rule, by which a case may use the rule's result for the wide numbers.

    Each test is given the case's numbers and the wide ones.
    """

    same: Callable[[Numbers, Numbers], bool]  # the result has the same type, value and failures
    # Given the case's own result too: unless that fails, the other is the same number in a wider type.
    wider: Callable[[Numbers, Numbers, Scalar], bool] | None = None


def cases(b: Builder, operands: Sequence[Value]) -> Iterator[Case]:
    tagged = [value.alternatives if isinstance(value, Mixed) else ((0, value),) for value in operands]
    for choice in itertools.product(*tagged):
        b.spend(1)
        pairs = zip(operands, choice, strict=True)
        wanted = dict.fromkeys((value.tag.code, tag) for value, (tag, _) in pairs if isinstance(value, Mixed))
        if len(wanted) == len({code for code, _ in wanted}):  # as in x * x, one tag has one value
            tests = (
                value.has([tag])
                for value, (tag, _) in zip(operands, choice, strict=True)
                if isinstance(value, Mixed)
            )
            yield Case(all_of(*dict.fromkeys(tests)), tuple(part for _, part in choice))


def each(b: Builder, rule: Rule, *operands: Value, strict: bool = False) -> Value:
    """`rule` for whichever alternatives the operands turn out to be.

    Where it refuses only some, those fail the item, as Python's TypeError would. If `strict`, only None may.
    """
    if not any(isinstance(value, Mixed) for value in operands):
        return rule(*operands) or Static(None)
    found = list(cases(b, operands))
    excused = [not strict or Static(None) in case.operands for case in found]
    return _branch(b, [(case.condition, functools.partial(rule, *case.operands)) for case in found], excused)


def _branch(b: Builder, sides: Sequence[Branch], excused: Sequence[bool] = ()) -> Value:
    key, node, depth = b.unique_key(), b.node, b.depth
    result = variables.variable(b, key, "choice", "this result")
    refusals: list[RefusalError] = []

    def take(at: int) -> None:
        b.node = node
        refused = len(refusals)
        with b.another_copy((key, at)):
            try:
                value = sides[at][1]()
            except RefusalError as refusal:
                refusals.append(refusal)
        b.depth = depth
        if len(refusals) == refused:
            variables.assign(b, result, value or Static(None))
        elif len(refusals) == len(sides) or b.size > MAX_UNIT_NODES or (excused and not excused[at]):
            raise refusals[-1]
        else:
            kind = "AttributeError" if isinstance(refusals[-1], NoAttributeError) else "TypeError"
            branches.fail(b, f"{kind}: {refusals[-1]}")

    def halve(first: int, last: int) -> None:
        if first == last:
            take(first)
            return
        middle = (first + last + 1) // 2
        condition = expression(BOOL, any_of(*(side[0] for side in sides[first:middle])))
        branches.choose(b, condition, lambda: halve(first, middle - 1), lambda: halve(middle, last))

    halve(0, len(sides) - 1)
    return variables.current_flow(b).pop(result)


def each_number(b: Builder, rule: Rule, operands: Sequence[Value], shortcuts: Shortcuts) -> Value:
    """As `each`, for a rule with no effects. The cases that can share the wide numbers' result do."""
    operands = [*map(_as_one_float, operands)] if b.fastmath else operands
    found = [value.wide if isinstance(value, Mixed) else value for value in operands]
    wides = [value for value in found if isinstance(value, Scalar)]
    if len(wides) < len(operands):
        return each(b, rule, *operands)
    usual, followers, apart = [], [], []
    for case in cases(b, operands):
        numbers = [value for value in case.operands if isinstance(value, Scalar)]
        if len(numbers) < len(operands):
            apart.append(case)
        elif (
            [x.type for x in numbers] == [x.type for x in wides]
            or shortcuts.same(numbers, wides)
            or (b.fastmath and _gives_floats(b, rule, numbers, wides))
        ):
            usual.append(case)
        elif follower := _follower(b, rule, case.condition, numbers, wides, shortcuts):
            followers.append(follower)
        else:
            apart.append(case)
    if not usual:
        return each(b, rule, *operands)

    def shared() -> Value | None:
        for follower in followers:
            if follower.checks:
                b.emit(ir.If(follower.condition, follower.checks))
        result = rule(*wides)
        if not followers:
            return result
        assert isinstance(result, Scalar)
        # An integer of the result's own type is the result, as in np.uint32(max(0, x)).
        options = [
            (follower.condition, follower.result)
            for follower in followers
            if not (result.type.is_whole and follower.result.type == result.type)
        ]
        return mixed.one_of(b, [*options, (TRUE, result)], result) if options else result

    if not apart:
        return shared() or Static(None)
    sides = [(case.condition, functools.partial(rule, *case.operands)) for case in apart]
    return _branch(b, [*sides, (TRUE, shared)])


def _as_one_float(value: Value) -> Value:
    """Floats' types differ only in rounding and in what they raise, and fastmath promises neither."""
    if isinstance(value, Mixed) and value.only_numbers and all(x.type.kind == "f" for x in value.numbers):
        return value.wide or value
    return value


def _gives_floats(b: Builder, rule: Rule, numbers: Numbers, wides: Numbers) -> bool:
    """For a case of constants. `np.sqrt(max(0, x))` would else make a float64 of all that follows from x."""
    if any(number.constant is None for number in numbers) or not any(x.type.kind == "f" for x in wides):
        return False
    results = (_trial(b, rule, operands)[0] for operands in (numbers, wides))
    return all(result is not None and result.type.kind == "f" for result in results)


class _Follower(NamedTuple):
    """A case whose result is that of the wide numbers, but for its type."""

    condition: Expression
    result: Scalar
    checks: list[ir.Statement]


def _follower(
    b: Builder, rule: Rule, condition: Expression, numbers: Numbers, wides: Numbers, shortcuts: Shortcuts
) -> _Follower | None:
    constant = all(number.constant is not None for number in numbers)
    own, block = _trial(b, rule, numbers) if constant or shortcuts.wider else (None, [])
    if own is None:
        return None
    if shortcuts.wider and shortcuts.wider(numbers, wides, own):
        return _Follower(condition, own, block)
    if not constant or own.constant is None or block:
        return None
    if own.type.kind in "iu" and any(map(functools.partial(_saturates, own.type), numbers, wides)):
        return None
    widened = [convert(b, number, wide.type) for number, wide in zip(numbers, wides, strict=True)]
    other, block = _trial(b, rule, widened)
    if other is None or other.constant is None or block or not mixed.feeds(own.type, other.type):
        return None
    fits = other.type.kind == "f" or mixed.holds(other.type, own)
    agrees = fits and convert(b, own, other.type).code_as(other.storage) == other.code
    return _Follower(condition, own, []) if agrees else None


def _saturates(to: Type, number: Scalar, wide: Scalar) -> bool:
    """A float past an integer type's range does not wrap in compiled code, though it may when folded."""
    assert number.constant is not None
    return wide.type.kind == "f" and not to.lowest <= number.constant <= to.highest


def _trial(b: Builder, rule: Rule, numbers: Numbers) -> tuple[Scalar | None, list[ir.Statement]]:
    """The rule's result, and the statements that it would emit."""
    flow, node, depth = b.flow, b.node, b.depth
    b.flow = dict(variables.current_flow(b))
    with b.nested() as block:
        try:
            result = rule(*numbers)
        except (RefusalError, UnreachableError):
            result = None
    b.flow, b.node, b.depth = flow, node, depth
    return result if isinstance(result, Scalar) else None, block
