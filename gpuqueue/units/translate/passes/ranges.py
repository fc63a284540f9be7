"""Finds each integer's range. It removes the checks that cannot fail, and keeps small integers in 32 bits."""

from __future__ import annotations

from gpuqueue.units.translate.ir import bounds
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.ir.bounds import Bounds
from gpuqueue.units.translate.ir.expressions import (
    FALSE,
    Argument,
    Constant,
    Expression,
    Operation,
    Part,
    Var,
    cast,
    is_op,
    is_whole,
)
from gpuqueue.units.translate.ir.number_types import limits
from gpuqueue.units.translate.ir.operations import COMPARISONS, MIRRORED, NEGATED
from gpuqueue.units.translate.ir.typed_unit import TypedUnit
from gpuqueue.units.translate.passes import liveness
from gpuqueue.units.translate.passes.counters import COUNTER_BOUNDS, counters
from gpuqueue.units.translate.passes.flow import Facts, ForwardFlow
from gpuqueue.units.translate.passes.intervals import Bounded, fits, of_type, simplify
from gpuqueue.units.translate.passes.shifted_indices import shifted_indices

_ANY_LENGTH = Bounds(0, 2**56)  # more than any memory holds
# A bound that moves in a loop jumps to the next of these, so that it soon settles.
_HIGHS = (2**15, 2**31 - 1, 2**32 - 1, 2**62, 2**64)
_LOWS = (0, -1, -(2**15), -(2**31), -(2**62), -(2**64))
_SWEEPS_BY_THRESHOLDS = 8  # after these, a bound that moves jumps to its type's


def use_ranges(unit: TypedUnit) -> None:
    liveness.analyse(unit.body)
    flow = _Ranges(unit)
    flow.settle()
    flow.rewrite()
    liveness.analyse(unit.body)


class _Ranges(ForwardFlow):
    """Sweeps the whole unit until no loop's head changes, and then once more to rewrite it."""

    def __init__(self, unit: TypedUnit) -> None:
        super().__init__()
        self._unit = unit
        self._counters = counters(unit.body)
        self._changed = {
            part: ir.written([part]) for part in ir.walk(unit.body) if isinstance(part, ir.Repetition)
        }
        self._shifts = shifted_indices(unit.body)
        self._heads: dict[ir.Repetition, Facts] = {}
        self._ends: dict[ir.Repetition, Facts | None] = {}  # of each loop's body, in the last sweep
        self._held: dict[Var, Bounds] = {}  # all that each variable is ever given
        self._narrow: dict[Var, Var] = {}
        self._sweeps = 0
        self._widening = self._unsettled = True
        self._rewriting = False

    def settle(self) -> None:
        while self._unsettled:
            self._unsettled = False
            self._sweep()
        self._widening = False
        self._sweep()  # the heads shrink again to what reaches them

    def rewrite(self) -> None:
        fixed = 0
        for statement in ir.walk(self._unit.body):
            if not isinstance(statement, ir.Assign | ir.Index | ir.ForLoop):
                fixed |= statement.writes
        self._narrow = {
            var: self._unit.variables.new("i32", var.name)
            for var, held in self._held.items()
            if var.type == "i64" and fits(held, "i32") and not var.bit & fixed
        }
        self._rewriting = True
        self._sweep()
        self.apply_replacements(self._unit.body)

    def _sweep(self) -> None:
        self._sweeps += 1
        self._held = {}
        self.block(self._unit.body, {})

    # Expressions

    def _leaf(self, leaf: Expression, facts: Facts) -> Bounded:
        interval = facts.get(leaf) or self._widest(leaf)
        return (cast(self._narrow[leaf], leaf.type) if leaf in self._narrow else leaf), interval

    def _widest(self, leaf: Expression) -> Bounds | None:
        if isinstance(leaf, Argument) and leaf.part in (Part.SIZE, Part.EXTENT, Part.ROW_SIZE):
            layout = self._unit.layouts.get(leaf.parameter)
            if layout is None:
                return _ANY_LENGTH
            return (
                Bounds(*layout.extent(leaf.axis))
                if leaf.part is Part.EXTENT
                else Bounds(0, layout.most_values)
            )
        return COUNTER_BOUNDS if leaf in self._counters else of_type(leaf.type)

    def _simplified(self, expression: Expression, facts: Facts) -> Bounded:
        return simplify(expression, lambda leaf: self._leaf(leaf, facts))

    def _interval(self, expression: Expression, facts: Facts) -> Bounds:
        return self._simplified(expression, facts)[1]

    def _shortest(self, expression: Expression, facts: Facts) -> Expression:
        """Simplified, and in 32 bits if it fits. For an index, a size or a count, which take either width."""
        new, interval = self._simplified(expression, facts)
        return cast(new, "i32") if fits(interval, "i32") else new

    # Conditions

    def assume(self, condition: Expression, holds: bool, facts: Facts) -> None:
        if not isinstance(condition, Operation):
            return
        name, operands = condition.name, condition.operands
        if name in ("not", "unlikely"):
            self.assume(operands[0], holds == (name == "unlikely"), facts)
        elif condition.type == "bool" and name in (("and", "&") if holds else ("or", "|")):
            for operand in operands:
                self.assume(operand, holds, facts)
        elif name == "misses" and not holds:
            size = self._interval(operands[1], facts).high
            self._confine(operands[0], -size, size - 1, facts)
        elif name == "outside" and not holds and all(isinstance(edge, Constant) for edge in operands[1:]):
            low, high = (self._interval(edge, facts).low for edge in operands[1:])
            self._confine(operands[0], low, high, facts)
        elif name in COMPARISONS and is_whole(operands[0].type):
            symbol = name if holds else NEGATED[name]
            self._compare(operands[0], symbol, operands[1], facts)
            self._compare(operands[1], MIRRORED[symbol], operands[0], facts)

    def _compare(self, left: Expression, symbol: str, right: Expression, facts: Facts) -> None:
        own, other = self._interval(left, facts), self._interval(right, facts)
        low = other.low + (symbol == ">") if symbol in (">", ">=", "==") else own.low
        high = other.high - (symbol == "<") if symbol in ("<", "<=", "==") else own.high
        if symbol == "!=" and other.low == other.high:
            low, high = low + (low == other.low), high - (high == other.low)
        self._confine(left, low, high, facts)

    def _confine(self, value: Expression, low: int, high: int, facts: Facts) -> None:
        if isinstance(value, Var | Argument):
            facts[value] = self._interval(value, facts).clip(low, high)
        elif is_op(value, "cast"):
            source = value.operands[0]
            if is_whole(source.type) and fits(self._interval(source, facts), value.type):
                self._confine(source, low, high, facts)

    # Statements

    def join(self, a: Facts, b: Facts) -> Facts:
        return {key: one if one is b[key] else bounds.join(one, b[key]) for key, one in a.items() if key in b}

    def branch(self, choice: ir.If, facts: Facts | None) -> Facts | None:
        condition = (
            self._simplified(choice.condition, facts or {})[0] if self._rewriting else choice.condition
        )
        after = super().branch(choice, facts and _alive(facts, choice))
        choice.condition = condition
        return after

    def step(self, statement: ir.Statement, facts: Facts) -> None:
        if isinstance(statement, ir.Index):
            self._index(statement, facts)
        elif isinstance(statement, ir.Assign):
            value, interval = self._simplified(statement.value, facts)
            self._set(statement.target, interval, facts)
            if self._rewriting:
                statement.target = self._narrow.get(statement.target, statement.target)
                statement.value = cast(value, statement.target.type)
        else:
            condition = statement.condition if isinstance(statement, ir.Check) else FALSE
            if self._rewriting:
                self._rewrite_inputs(statement, facts)
            self.assume(condition, False, facts)
            for var in statement.targets:
                facts.pop(var, None)

    def _rewrite_inputs(self, statement: ir.Statement, facts: Facts) -> None:
        if isinstance(statement, ir.Store):
            statement.index = self._shortest(statement.index, facts)
            statement.array, statement.value, statement.wanted = (
                self._simplified(part, facts)[0]
                for part in (statement.array, statement.value, statement.wanted)
            )
            return
        statement.change_inputs(lambda part: self._simplified(part, facts)[0])
        if isinstance(statement, ir.Check) and statement.condition == FALSE:
            self.replace(statement)

    def _set(self, var: Var, interval: Bounds | None, facts: Facts) -> None:
        if interval is not None:
            facts[var] = interval = interval.clip(*COUNTER_BOUNDS[:2]) if var in self._counters else interval
            self._held[var] = bounds.join(self._held.get(var, interval), interval)

    def _index(self, index: ir.Index, facts: Facts) -> None:
        at, size = self._interval(index.at, facts), self._interval(index.size, facts)
        new_at, new_size = self._shortest(index.at, facts), self._shortest(index.size, facts)
        last = max(size.high - 1, 0)
        first = -size.high if index.wraps else 0
        self._confine(index.at, first, last, facts)
        if index in self._shifts and size.high <= _ANY_LENGTH.high:  # so that neither bound wraps
            var, shift = self._shifts[index]
            self._confine(var, first - shift, last - shift, facts)
        self._set(
            index.target, Bounds(0, last).clip(at.low, at.high) if at.low >= 0 else Bounds(0, last), facts
        )
        if self._rewriting:
            index.at, index.size, index.wraps = new_at, new_size, index.wraps and at.low < 0
            index.target = self._narrow.get(index.target, index.target)
            if at.low >= 0 and at.high < size.low:
                self.replace(
                    index, ir.Assign(index.target, cast(new_at, index.target.type), place=index.place)
                )

    # Loops

    def loop(self, loop: ir.Repetition, facts: Facts) -> Facts | None:
        head = self._head(loop, _alive(facts, loop))
        if isinstance(loop, ir.ForLoop):
            return self._for_loop(loop, facts, head)
        if self._rewriting:
            loop.change_inputs(lambda part: self._simplified(part, head)[0])
        end = self._body(loop, head)
        return None if isinstance(loop, ir.Loop) else end

    def _head(self, loop: ir.Repetition, entry: Facts) -> Facts:
        """What the loop does not change is as it was on entry."""
        head, end, before = dict(entry), self._ends.get(loop), self._heads.get(loop, entry)
        for var, interval in entry.items():
            if var.reads & self._changed[loop]:
                widest = self._widest(var)
                assert widest is not None
                new = interval if end is None else bounds.join(interval, end.get(var, widest))
                head[var] = self._widened(before.get(var, widest), new, widest) if self._widening else new
        self._unsettled |= head != self._heads.get(loop)
        self._heads[loop] = head
        return dict(head)

    def _widened(self, old: Bounds, new: Bounds, widest: Bounds) -> Bounds:
        patient = self._sweeps <= _SWEEPS_BY_THRESHOLDS
        low = (
            old.low if new.low >= old.low else next(e for e in _LOWS[0 if patient else -1 :] if e <= new.low)
        )
        high = (
            old.high
            if new.high <= old.high
            else next(e for e in _HIGHS[0 if patient else -1 :] if e >= new.high)
        )
        return widest.clip(low, high)

    def _body(self, loop: ir.Repetition, head: Facts) -> Facts | None:
        end = self.block(loop.body, head)
        self._ends[loop] = None if end is None else dict(end)
        return end

    def _for_loop(self, loop: ir.ForLoop, entry: Facts, head: Facts) -> Facts | None:
        counter = loop.counter
        start, step, count = (self._interval(part, entry) for part in (counter, loop.step, loop.count))
        most = max(min(loop.most, count.high), 1)
        within = bounds.add(start, bounds.multiply(step, Bounds(0, most - 1)))
        if loop.stop is not None:
            stop = self._interval(loop.stop, entry)
            within = (
                within.clip(start.low, stop.high - 1)
                if loop.rising
                else within.clip(stop.low + 1, start.high)
            )
        head[counter] = Bounds(*limits(counter.type)).clip(within.low, within.high)
        reach = bounds.join(bounds.add(head[counter], step), step)
        self._held[counter] = bounds.join(self._held.get(counter, start), bounds.join(reach, head[counter]))
        if self._rewriting:
            loop.counter, loop.most = self._narrow.get(counter, counter), most
            loop.step = cast(self._simplified(loop.step, entry)[0], loop.counter.type)
            loop.count = self._shortest(loop.count, entry)
            loop.stop = loop.stop and self._shortest(loop.stop, entry)
        end = self._body(loop, head)
        if end is not None:
            end.pop(counter, None)
        return end


def _alive(facts: Facts, statement: ir.Statement) -> Facts:
    return {
        leaf: interval for leaf, interval in facts.items() if leaf.reads & statement.live or not leaf.reads
    }
