"""Bounds the length of an array that is made in a loop, by numbers that are known before the item runs.

The bounds are floats, which cannot overflow. None stands for no bound.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator

from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.expressions import (
    Argument,
    Constant,
    Expression,
    Operation,
    Part,
    Var,
    cast,
    is_op,
    op,
)
from gpuqueue.units.translate.ir.forward import facts_before
from gpuqueue.units.translate.ir.number_types import Pointer, limits
from gpuqueue.units.translate.ir.typed_unit import Variables

Bound = Expression | None
Use = tuple[Expression, ir.Statement]  # an expression, and the statement that evaluates it

_LONGEST = 2.0**48
_ZERO = Constant("f64")
_NARROW = ("bool", "i8", "u8", "i16", "u16")
_SUMS, _DIFFERENCES, _PRODUCTS = ("+", "add"), ("-", "subtract"), ("*", "multiply")
_RISING = ("floor", "ceil", "trunc", "rint", "sqrt")  # functions that never fall


class LengthBounds:
    """Finds an upper bound on an array's length.

    `known` gives the value that a statement assigns, if the measuring code works it out.
    """

    def __init__(
        self, unit: list[ir.Statement], variables: Variables, known: Callable[[ir.Statement], Bound]
    ) -> None:
        self._variables, self._known = variables, known
        self._setters: dict[Var, list[tuple[int, ir.Statement]]] = defaultdict(list)
        bit_of = {}
        for place, statement in enumerate(part for part in ir.walk(unit) if part.targets):
            bit_of[statement] = 1 << place
            for var in statement.targets:
                self._setters[var].append((1 << place, statement))
        replaced = {var: sum(bit for bit, _ in setters) for var, setters in self._setters.items()}

        def after(statement: ir.Statement, reaching: int) -> int:
            for var in statement.targets:
                reaching = reaching & ~replaced[var] | bit_of[statement]
            return reaching

        self._reaching = facts_before(unit, 0, after)
        self._code: list[ir.Statement] = []
        self._found: dict[tuple[Use, bool | None], Bound] = {}
        self._is_loose = False

    def longest(self, array: ir.Allocate) -> tuple[list[ir.Statement], Bound]:
        """Code to run first, and the bound."""
        for self._is_loose in (False, True):
            self._code, self._found = [], {}
            if bound := self._bound(array.length, array, True):
                return self._code, cast(op("fmin", op("fmax", bound, 0), _LONGEST), "i64")
        return [], None

    def _sources(self, var: Var, user: ir.Statement) -> list[ir.Statement]:
        return [setter for bit, setter in self._setters[var] if self._reaching[user] & bit]

    def _once(self, key: tuple[Use, bool | None], find: Callable[[], Bound]) -> Bound:
        if key not in self._found:
            self._found[key] = None  # what depends on itself may grow without end
            if (found := find()) and not found.simple:
                self._code.append(ir.Assign(var := self._variables.new(found.type, "bound"), found))
                found = var
            self._found[key] = found
        return self._found[key]

    def _exact(self, node: Expression, user: ir.Statement) -> Bound:
        """The value itself, if it is the same in every iteration and safe to work out."""

        def find() -> Bound:
            if isinstance(node, Var):
                match self._sources(node, user):
                    case [ir.Assign() as source]:
                        return self._known(source) or self._exact(source.value, source)
                return None
            if isinstance(node, Operation):
                operands = tuple(filter(None, (self._exact(part, user) for part in node.operands)))
                if len(operands) < len(node.operands):
                    return None
                return None if (found := Operation(node.name, node.type, operands)).guarded else found
            return None if isinstance(node, Argument) and node.part is Part.SPAWNED else node

        return None if isinstance(node.type, Pointer) else self._once(((node, user), None), find)

    def _bound(self, node: Expression, user: ir.Statement, upper: bool) -> Bound:
        def find() -> Bound:
            return _widest(list(self._candidates([(node, user)], upper)), upper)

        return self._once(((node, user), upper), find)

    def _candidates(self, waiting: list[Use], upper: bool) -> Iterator[Bound]:
        """Follows copies and choices, round loops too, since they give no value that was not there before."""
        seen = set()
        while waiting:
            node, user = use = waiting.pop()
            if use in seen:
                continue
            seen.add(use)
            if exact := self._exact(node, user):
                yield _as_float(exact)
            elif isinstance(node, Var):
                for source in self._sources(node, user):
                    if known := self._known(source):
                        yield _as_float(known)
                    elif isinstance(source, ir.Assign):
                        waiting.append((source.value, source))
                    elif isinstance(source, ir.ForLoop):
                        waiting.append((node, source))
                        if (stop := self._stop(source)) is None:
                            yield None
                        elif source.stop is None or source.rising == upper:
                            waiting.append(stop)
                    else:
                        yield _of_type(node, upper)
            elif passed := self._passed_on(node, user, upper):
                waiting += [(part, user) for part in passed]
            else:
                yield self._of_operation(node, user, upper) or _of_type(node, upper)

    def _stop(self, loop: ir.ForLoop) -> Use | None:
        """Where the loop's range ends. One that counts its iterations has that only in its count."""
        if loop.stop is not None:
            return loop.stop, loop
        user: ir.Statement = loop
        node = loop.count
        while not is_op(node, "range_length"):
            if is_op(node, "cast", "smaller"):
                node = node.operands[0]
                continue
            match self._sources(node, user) if isinstance(node, Var) else []:
                case [ir.Assign() as source]:
                    node, user = source.value, source
                case _:
                    return None
        return node.operands[1], user

    def _passed_on(self, node: Expression, user: ir.Statement, upper: bool) -> tuple[Expression, ...]:
        """The operands whose bounds also hold for `node`, where there are such."""
        if is_op(node, "choose", "select"):
            return node.operands[1:]
        if is_op(node, "larger" if upper else "smaller"):
            return node.operands
        if (
            is_op(node, "cast")
            and node.type in ("i32", "i64", "f64")
            and node.operands[0].type in ("i32", "i64")
        ):
            return node.operands
        if is_op(node, "slice_bound"):
            return (node.operands[1] if upper else _ZERO,)
        if self._is_loose and upper and is_op(node, "smaller") and not _is_vast(node.operands[1]):
            return node.operands[1:]  # as in a slice of what was itself a slice in the last iteration
        if self._is_loose and upper and is_op(node, *_DIFFERENCES):  # as in a length that only shrinks
            least = self._bound(node.operands[1], user, False)
            return node.operands[:1] if isinstance(least, Constant) and least.value >= 0 else ()
        return ()

    def _of_operation(self, node: Expression, user: ir.Statement, upper: bool) -> Bound:
        if not isinstance(node, Operation) or not node.operands:
            return None
        name, first, last = node.name, node.operands[0], node.operands[-1]

        def bound(operand: Expression, side: bool = upper) -> Bound:
            return self._bound(operand, user, side)

        def size(operand: Expression) -> Bound:
            least = bound(operand, False)
            return _applied("fmax", least and _negated(least), bound(operand, True))

        def either_sign(most: Bound) -> Bound:
            return most if upper or not most else _negated(most)

        if name in ("smaller", "larger"):
            found = [part for part in map(bound, node.operands) if part and not _is_vast(part)]
            return _widest([*found], not upper) if found else None
        if name in _SUMS:
            return _applied("+", bound(first), bound(last))
        if name in _DIFFERENCES:
            return _applied("-", bound(first), bound(last, not upper))
        if name in _PRODUCTS:
            return either_sign(_applied("*", size(first), size(last)))
        if name in _RISING:
            return _applied(name, bound(first))
        if name == "cast" and first.type in ("f32", "f64"):
            return _applied("ceil" if upper else "floor", bound(first))
        if name == "cast":
            return bound(first)
        if name == "/" and isinstance(last, Constant) and last.value > 0:
            return _applied("/", bound(first), _as_float(last))
        is_list_length = name == "from_word" and is_op(first, ">>")
        if (name in ("quotient", "rest") or is_list_length) and not upper:
            return _ZERO
        if name in ("quotient", "floor_divide", ">>", "shift_right", "absolute", "neg"):
            return either_sign(size(first))
        if name in ("rest", "modulo"):
            return either_sign(size(last))
        if name == "&" and isinstance(last, Constant) and last.value >= 0:
            return _as_float(last) if upper else _ZERO
        if name == "range_length":
            return _applied("+", size(first), size(node.operands[1])) if upper else _ZERO
        return None


def _is_vast(bound: Expression) -> bool:
    """Such a constant only keeps a number within its type."""
    return isinstance(bound, Constant) and abs(bound.value) >= limits("i32")[1]


def _as_float(value: Expression) -> Expression:
    return Constant("f64", value.value) if isinstance(value, Constant) else cast(value, "f64")


def _negated(bound: Expression) -> Expression:
    return Constant("f64", -bound.value) if isinstance(bound, Constant) else op("neg", bound)


def _applied(name: str, *bounds: Bound) -> Bound:
    return None if None in bounds else op(name, *filter(None, bounds))


def _widest(bounds: list[Bound], upper: bool) -> Bound:
    if not bounds or None in bounds:
        return None
    numbers = [bound.value for bound in bounds if isinstance(bound, Constant)]
    parts = [bound for bound in dict.fromkeys(bounds) if bound and not isinstance(bound, Constant)]
    parts += [Constant("f64", (max if upper else min)(numbers))] if numbers else []
    return functools.reduce(functools.partial(op, "fmax" if upper else "fmin"), parts)


def _of_type(node: Expression, upper: bool) -> Bound:
    return Constant("f64", limits(node.type)[upper]) if node.type in _NARROW else None
