"""Where the elements of a list are kept, and how one is read and written.

A list starts in the cheapest of three forms. When the unit is seen to need more, inference starts again,
and the `sites` that made the list make the next form:

- A `Tuple`, if its length is a constant and nothing changes it.
- A `List` whose handle points to a small array, which can stay in registers, if only its elements change.
- A `List` whose handle is a header of kernels/unit/lists.cuh.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress

from gpuqueue.units.translate.builder import cells, mixed, outlines, values
from gpuqueue.units.translate.builder.builder import Builder, UnreachableError
from gpuqueue.units.translate.builder.conversions import require_within
from gpuqueue.units.translate.builder.values import (
    Composite,
    ListFormError,
    Scalar,
    Tuple,
    Value,
    expression,
    leaves,
)
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.expressions import Constant, Expression, Var, cast, from_word, op, to_word
from gpuqueue.units.translate.ir.list_statements import NEW_LIST, Resize
from gpuqueue.units.translate.ir.number_types import INT, UINT64, Pointer, Type, pointer_to
from gpuqueue.units.translate.ir.routines import Routine

_HANDLE = Type(NEW_LIST.type, "p", 32)
_HALF_BITS = 32
_MOST_SMALL_WORDS = 48
_MOST_UNROLLED = 16
_ELEMENT = "an element of this list"
# The room for the lists of one site, in longest lists: if it runs once, in a loop, or keeps all it makes.
_ONCE, _IN_LOOP, _MANY = 1, 2, 12


@dataclass(frozen=True)
class List(Composite):
    """A list in memory. Lists that can meet in one variable are of one family, and hold elements alike."""

    sites: frozenset[tuple[Hashable, ast.AST]]  # a copy of the code, and a node in it
    handle: Scalar
    is_list = True

    @property
    def is_small(self) -> bool:
        return self.handle.type != _HANDLE

    def needs_header(self) -> None:
        if self.is_small:
            raise ListFormError({node for _, node in self.sites}, needs_header=True)

    def leaves(self) -> list[Scalar]:
        return [self.handle]

    def rebuild(self, new: Iterator[Scalar]) -> List:
        return replace(self, handle=next(new))

    def describe(self) -> str:
        return "a list"

    def join(self, other: Value, what: str) -> Value | None:
        if not isinstance(other, List):
            return None
        if self.is_small != other.is_small:
            self.needs_header()
            other.needs_header()
        return values.outline_of(List(self.sites | other.sites, self.handle))


@dataclass(eq=False)
class Family:
    """What holds for all the lists of some sites. It is also the key of their elements' cell."""

    sites: set[Hashable]
    lengths: frozenset[int | None] = frozenset()  # that they are made with; None for any
    is_resized: bool = False
    is_element: bool = False  # of another list

    @property
    def length(self) -> int | None:
        return next(iter(self.lengths)) if len(self.lengths) == 1 and not self.is_resized else None


def family(b: Builder, given: List) -> Family:
    """Unites the families of a list's sites, if they are still apart."""
    known = b.knowledge.list_families
    first, *others = sorted({known[site] for site in given.sites}, key=list(known.values()).index)
    for other in others:
        b.unsettled = True
        known |= dict.fromkeys(other.sites, first)
        first.sites |= other.sites
        first.lengths |= other.lengths
        first.is_resized |= other.is_resized
        first.is_element |= other.is_element
        if (held := cells.outline(b, other)) is not None:
            cells.admit(b, first, _ELEMENT, held)
    if first.length is None:
        given.needs_header()
    return first


def _learn(b: Builder, found: Family, **facts: object) -> None:
    if any(getattr(found, name) != fact for name, fact in facts.items()):
        vars(found).update(facts)
        b.unsettled |= found in b.cells_read


def of_items(b: Builder, items: Sequence[Value]) -> Value:
    """The list that the node being translated makes."""
    if b.node not in b.knowledge.lasting.changing_lists:
        return Tuple(tuple(items), sites=frozenset([b.node]))
    items = [b.keep_all(values.keepable(item)) for item in items]
    result = new(b, values.constant(len(items)), items)
    for at, item in enumerate(items):
        store(b, result, values.constant(at), item)
    return result


def new(b: Builder, size: Scalar, examples: Sequence[Value] = ()) -> List:
    """A list whose elements are yet to be stored. Knowing `examples` of them now saves a round."""
    site = (b.unique_key(), b.node)
    found = b.knowledge.list_families.setdefault(site, Family({site}))
    _learn(b, found, lengths=found.lengths | {size.constant})
    for example in examples:
        _admit(b, found, example)
    if b.node not in b.knowledge.lasting.lists_with_headers and size.constant is not None:
        return _new_small(b, site, found, size.constant)
    share = _MANY if found.is_element or b.routine_depth else _IN_LOOP if b.loop_depth else _ONCE
    return List(frozenset([site]), expression(_HANDLE, _resize(b, found, NEW_LIST, size, share)))


def _new_small(b: Builder, site: tuple[Hashable, ast.AST], found: Family, size: int) -> List:
    kept, limits = _kept_leaves(cells.outline(b, found)), b.environment.limits
    pointer = pointer_to(UINT64, writable=True)
    result = List(frozenset([site]), expression(pointer, memory := b.var(pointer.storage, "list")))
    words = size * max(len(kept), 1)
    if words > _MOST_SMALL_WORDS or size > limits.max_list_length or b.routine_depth or _holds_lists(kept):
        result.needs_header()
    message = b.message(limits.too_long)
    b.emit(ir.Allocate(memory, len(b.pools), Constant("i64", words), message, b.error(message), zeroed=False))
    b.pools.append(UINT64)
    return result


def _holds_lists(kept: Sequence[Scalar]) -> bool:
    return any(leaf.type == _HANDLE for leaf in kept)


def may_resize(b: Builder, given: List) -> bool:
    b.cells_read.add(found := family(b, given))
    return found.is_resized


def note_resized(b: Builder, given: List) -> None:
    """Must come before the list's length is read, changed or grown."""
    given.needs_header()
    _learn(b, family(b, given), is_resized=True)


def resize(b: Builder, given: List, size: Scalar) -> None:
    _resize(b, family(b, given), given.handle.code, size, 0)


def shorten(b: Builder, given: List, size: Scalar) -> None:
    start = op("&", _header(b, given), 2**_HALF_BITS - 1)
    header = op("|", start, op("*", to_word(size.code_as("i32")), 2**_HALF_BITS))
    b.emit(ir.Store(_memory(b), cast(given.handle.code, "i32"), header))


def _resize(b: Builder, found: Family, handle: Expression, size: Scalar, share: int) -> Var:
    limits, held = b.environment.limits, cells.outline(b, found)
    size = require_within(b, size, INT.lowest, limits.max_list_length, limits.too_long)
    kept = _kept_leaves(held)
    refusal = b.error("the unit's lists would take over 4 GiB for each item; lower max_list_length")
    target, length = b.var(NEW_LIST.type, "list"), size.code_as("i32")
    b.emit(Resize(_memory(b), target, handle, length, len(kept), _holds_lists(kept), refusal, share))
    b.fail_if(op("==", target, 0), limits.too_many_lists)
    return target


def _memory(b: Builder) -> Var:
    memory = b.singleton("lists", Pointer("u64", writable=True), "lists")
    b.item_variables |= memory.bit
    return memory


def _header(b: Builder, given: List) -> Expression:
    return op("load", _memory(b), cast(given.handle.code, "i32"))


def length(b: Builder, given: List) -> Scalar:
    b.cells_read.add(found := family(b, given))
    if found.length is not None:
        return values.constant(found.length)._replace(literal=False)
    code = from_word(op(">>", _header(b, given), _HALF_BITS), "i32")
    return b.keep(expression(INT, code, Bounds(0, b.environment.limits.max_list_length)))


def _are_kept(held: Value) -> list[bool]:
    """For each leaf. What is the same for all elements takes no memory."""
    if isinstance(held, mixed.Mixed):
        kept = [True]  # the tag
        for _, part in held.alternatives:
            # A number's leaf also holds the narrower numbers, whatever its own bounds are.
            is_wide = isinstance(part, Scalar) and any(
                other is not part and mixed.feeds(other.type, part.type) for other in held.numbers
            )
            kept += [True] if is_wide else _are_kept(part)
        return kept
    if (parts := outlines.parts(held)) is not None:
        return [is_kept for part in parts for is_kept in _are_kept(part)]
    return [not isinstance(x.code, Constant) and x.bounds.low != x.bounds.high for x in leaves(held)]


def _kept_leaves(held: Value | None) -> list[Scalar]:
    return [] if held is None else [*compress(leaves(held), _are_kept(held))]


def _places(b: Builder, given: List, at: Scalar, width: int) -> Iterator[Expression]:
    """Of an element's words. They hold only until some list is made or grows."""
    if given.is_small and at.constant is not None:
        return (Constant("i32", at.constant * width + word) for word in range(width))
    first = at.code_as("i32") if width == 1 else op("*", at.code_as("i32"), width)
    first = b.keep_code(first if given.is_small else op("+", from_word(_header(b, given), "i32"), first))
    return (op("+", first, word) if word else first for word in range(width))


def _words(b: Builder, given: List) -> Expression:
    return given.handle.code if given.is_small else _memory(b)


def load(b: Builder, given: List, at: Scalar) -> Value:
    """`at` must be within the list."""
    held = cells.outline(b, family(b, given))
    if held is None:  # nothing is ever stored, as far as this round knows, so no index is within it
        cells.never_reached(b)
    places = _places(b, given, at, len(_kept_leaves(held)))
    numbers = [
        b.keep_code(from_word(op("load", _words(b, given), next(places)), leaf.storage))
        if is_kept
        else Constant(leaf.storage, leaf.bounds.low)
        for leaf, is_kept in zip(leaves(held), _are_kept(held), strict=True)
    ]
    return cells.contents(held, numbers)


def store(b: Builder, given: List, at: Scalar, value: Value) -> None:
    """`at` must be within the list."""
    found = family(b, given)
    _admit(b, found, value)
    numbers = cells.stored(b, found, _ELEMENT, value)
    held = cells.outline(b, found)
    assert held is not None
    words = [*map(to_word, compress(numbers, _are_kept(held)))]
    for place, word in zip(_places(b, given, at, len(words)), words, strict=True):
        b.emit(ir.Store(_words(b, given), place, word))


def _admit(b: Builder, found: Family, element: Value) -> None:
    for inner in lists_in(element):
        inner.needs_header()
        _learn(b, family(b, inner), is_element=True)
    cells.admit(b, found, _ELEMENT, element)


def lists_in(value: Value) -> Iterator[List]:
    for one in mixed.alternatives(value):
        if isinstance(one, List):
            yield one
        for part in outlines.parts(one) or ():
            yield from lists_in(part)


def repeat(b: Builder, count: Scalar, body: Callable[[Scalar], object]) -> None:
    """Emits a loop from 0 to `count`, which a list's length bounds. It takes no steps."""
    most = min(count.bounds.high, b.environment.limits.max_list_length)
    if most <= 0:
        return
    turns, at, flow = b.keep_code(count.code_as("i32")), b.var("i32", "at"), b.flow
    b.flow = None if flow is None else dict(flow)
    b.loop_depth += 1
    try:
        with b.nested() as block, suppress(UnreachableError):
            body(Scalar(INT, at, Bounds(0, most)))
    finally:
        b.loop_depth -= 1
    b.flow, is_unrolled = flow, count.constant is not None and most <= _MOST_UNROLLED
    block.append(ir.Assign(at, op("+", at, 1)))
    loop: list[ir.Statement] = [ir.StraightLoop(block, turns, most, most if is_unrolled else 0)]
    if any(ir.may_suspend(part) or isinstance(part, Routine) for part in ir.walk(block)):
        ended = ir.Label("ended")
        loop = [ir.Loop([*block, ir.If(op("==", at, turns), [ir.Jump(ended)])], counted=False), ended]
    b.emit(ir.If(op(">", turns, 0), [ir.Assign(at, Constant("i32")), *loop]))
