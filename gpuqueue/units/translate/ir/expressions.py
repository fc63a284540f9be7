"""The IR's typed expressions. They have no effects, and are equal when their trees are."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from gpuqueue.units.translate.ir.number_types import Block, Pointer, Storage, limits
from gpuqueue.units.translate.ir.operations import OPERATORS

_MOST_CHEAP_COST = 10
_DIVISIONS = ("quotient", "rest", "floor_divide", "modulo")


class Expression:
    """The base of the nodes. Sets of variables are integers, with a bit for each."""

    type: Storage
    operands: tuple[Expression, ...] = ()
    reads = 0
    cost = 0
    guarded = False  # safe only after the checks before it: it loads, or divides integers
    volatile = False  # loads through a pointer to what the item may have changed
    simple = True  # as cheap to repeat as to keep


@dataclass(eq=False)
class Var(Expression):
    """A place for one value. `name` is only a hint for the printer."""

    type: Storage
    name: str
    bit: int

    def __post_init__(self) -> None:
        self.reads = self.bit


class _Tree(Expression):
    """A node that is known by its contents."""

    def _identify(self, *key: Hashable) -> None:
        self._key, self._hash = key, hash(key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: Any) -> bool:
        return self is other or (
            type(other) is type(self) and self._hash == other._hash and self._key == other._key
        )


class Constant(_Tree):
    """A number. For a block or a random state, the zero with which it starts."""

    def __init__(self, type: Storage, value: Any = 0) -> None:
        self.type = type
        self.value: Any = (
            bool(value) if type == "bool" else float(value) if type in ("f32", "f64") else int(value)
        )
        self._identify(type, repr(self.value))  # the text tells 0.0 from -0.0


class Placeholder(_Tree):
    """Stands for a value of which only the type is known. It never reaches a finished unit."""

    def __init__(self, type: Storage) -> None:
        self.type = type
        self._identify(type)


class Table(_Tree):
    """A pointer to numbers that are compiled into the unit."""

    def __init__(self, element: str, numbers: tuple[Any, ...]) -> None:
        self.type, self.element, self.numbers = Pointer(element), element, numbers
        self._identify(element, repr(numbers))


class Part(enum.Enum):
    """What an `Argument` reads of its parameter."""

    CONSTANT = enum.auto()
    COLUMN = enum.auto()
    ROW_DATA = enum.auto()
    ROW_SIZE = enum.auto()
    DATA = enum.auto()
    SIZE = enum.auto()
    EXTENT = enum.auto()
    SPAWNED = enum.auto()  # what the item's parent gave; the parameter "" is its random key


_BY_ITEM = (Part.COLUMN, Part.ROW_DATA, Part.ROW_SIZE, Part.SPAWNED)


class Argument(_Tree):
    """A part of one of the unit's parameters."""

    def __init__(self, type: Storage, parameter: str, part: Part, axis: int = 0, member: str = "") -> None:
        self.type, self.parameter, self.part, self.axis = type, parameter, part, axis
        self.member = member  # "real" or "imag", of a complex number
        self.simple = part not in _BY_ITEM
        self.cost = 0 if self.simple else 4
        self._identify(type, parameter, part, axis, member)


class Operation(_Tree):
    """An entry of `OPERATORS` on its operands. `op` makes one from looser arguments."""

    def __init__(self, name: str, type: Storage, operands: tuple[Expression, ...]) -> None:
        self.name, self.type, self.operands = name, type, operands
        self.simple = not operands
        self.own_cost, self.guarded = OPERATORS[name].cost, OPERATORS[name].guarded
        if name in _DIVISIONS and isinstance(operands[1], Constant) and operands[1].value:
            self.own_cost, self.guarded = 4, False
        elif name == "load":
            self.volatile = isinstance(operands[0].type, Pointer) and operands[0].type.writable
        self.cost = self.own_cost
        for operand in operands:
            self.reads |= operand.reads
            self.cost += operand.cost
            self.guarded |= operand.guarded
            self.volatile |= operand.volatile
        self._identify(name, type, operands)


TRUE, FALSE = Constant("bool", True), Constant("bool", False)
Operand = Expression | int | float


def op(name: str, *given: Operand) -> Expression:
    """Plain numbers take the other operands' type, and an i32 beside an i64 is widened."""
    operator = OPERATORS[name]
    takes = operator.takes or (None,) * len(given)
    free = [part for part, wanted in zip(given, takes, strict=True) if wanted is None]
    if name in ("load", "offset"):
        array, at = given
        assert isinstance(array, Expression) and isinstance(array.type, Pointer | Block)
        at = cast(at, _common_type([at]))
        return Operation(name, array.type.element if name == "load" else array.type, (array, at))
    common = _common_type(free) if free else takes[0] if takes else None
    operands = tuple(cast(part, wanted or common or "") for part, wanted in zip(given, takes, strict=True))
    return Operation(name, operator.gives or common or "", operands)


def _common_type(operands: list[Operand]) -> Storage:
    types = {part.type for part in operands if isinstance(part, Expression)}
    if types <= {"i32", "i64"}:
        low, high = limits("i32")
        narrow = all(isinstance(part, Expression) or low <= part <= high for part in operands)
        return "i32" if narrow and "i64" not in types else "i64"
    if len(types) > 1:
        raise TypeError(f"the operands have the types {types}; cast them to one")
    return types.pop()


def cast(value: Operand, to: Storage) -> Expression:
    """As C converts: an integer wraps, and a float must be known to fit an integer."""
    if not isinstance(value, Expression):
        return Constant(to, value)
    if value.type == to:
        return value
    if is_whole(value.type) and is_whole(to) and to != "bool":
        low, high = limits(to)
        if isinstance(value, Constant):
            return Constant(to, (value.value - low) % (high - low + 1) + low)
        if is_op(value, "cast") and is_whole((inner := value.operands[0]).type):
            (inner_low, inner_high), (middle_low, middle_high) = limits(inner.type), limits(value.type)
            if middle_low <= inner_low and inner_high <= middle_high:
                return cast(inner, to)
    return Operation("cast", to, (value,))


def to_word(value: Expression) -> Expression:
    return op("to_word", value)


def from_word(word: Expression, to: Storage) -> Expression:
    return Operation("from_word", to, (word,))


def is_whole(type: Storage) -> bool:
    return isinstance(type, str) and type[0] in "biu"


def is_op(expression: Expression, *names: str) -> bool:
    return isinstance(expression, Operation) and expression.name in names


def negation(condition: Expression) -> Expression:
    if isinstance(condition, Constant):
        return Constant("bool", not condition.value)
    return condition.operands[0] if is_op(condition, "not") else op("not", condition)


def all_of(*conditions: Expression) -> Expression:
    return _joined("and", conditions, TRUE)


def any_of(*conditions: Expression) -> Expression:
    return _joined("or", conditions, FALSE)


def _joined(name: str, conditions: tuple[Expression, ...], neutral: Constant) -> Expression:
    parts = [part for part in conditions if part != neutral]
    if any(isinstance(part, Constant) for part in parts):
        return negation(neutral)
    if len(parts) < 2:
        return parts[0] if parts else neutral
    half = len(parts) // 2  # a balanced tree, so that thousands of conditions need no deep stack
    return op(name, *(_joined(name, tuple(side), neutral) for side in (parts[:half], parts[half:])))


def is_cheap(expression: Expression) -> bool:
    """Whether evaluating it needlessly costs less than a branch around it."""
    return (
        expression.cost <= _MOST_CHEAP_COST
        and not expression.guarded
        and all(
            node.own_cost <= 2 if isinstance(node, Operation) else node.simple for node in nodes(expression)
        )
    )


def nodes(expression: Expression) -> Iterator[Expression]:
    stack = [expression]
    while stack:
        yield (node := stack.pop())
        stack.extend(reversed(node.operands))


def with_operands(expression: Expression, change: Callable[[Expression], Expression]) -> Expression:
    """`change` must keep each operand's type."""
    if not isinstance(expression, Operation):
        return expression
    operands = tuple(map(change, expression.operands))
    if all(new is old for new, old in zip(operands, expression.operands, strict=True)):
        return expression
    return Operation(expression.name, expression.type, operands)


def substituted(expression: Expression, new: Callable[[Expression], Expression | None]) -> Expression:
    """With each outermost node for which `new` has another replaced by that."""
    return new(expression) or with_operands(expression, lambda operand: substituted(operand, new))
