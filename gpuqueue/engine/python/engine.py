"""The `python` device: CPython runs the unit itself, one item at a time, as the others' reference."""

from __future__ import annotations

import functools
import math
import pickle
import platform
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuqueue.core.batch import Batch, BroadcastColumn, RaggedColumn, to_host
from gpuqueue.core.errors import DeviceError, ItemError
from gpuqueue.core.limits import DEFAULT_DEPTH, KEPT_FAILURES
from gpuqueue.core.options import QueueOptions
from gpuqueue.core.outcome import Outcome
from gpuqueue.core.stats import KEPT_PASSES, Stats
from gpuqueue.core.stop import StopSignal
from gpuqueue.core.tally_kind import TallyKind
from gpuqueue.core.types import Parameter, Role
from gpuqueue.engine.native.failures import NULL_INPUT, STEP_LIMIT, item_error, null_rows
from gpuqueue.engine.python.arrays import PythonAtomic, PythonTally, cast, readable
from gpuqueue.engine.python.outputs import ReturnedOutputs, YieldedOutputs
from gpuqueue.units.deep_calls import call_with_stack, recursion_limit
from gpuqueue.units.intrinsics import running
from gpuqueue.units.philox import Draws
from gpuqueue.units.program import failure_message
from gpuqueue.units.reference_errors import RaisedError, StepLimitError
from gpuqueue.units.work import Work

_STACK_BYTES_PER_CALL = 8192
_ITEM_FAILURES = (
    RecursionError,
    ArithmeticError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    NameError,
    MemoryError,
    RaisedError,
)


class PythonEngine:
    """Runs a batch in CPython."""

    device = "python"

    def __init__(self) -> None:
        self.name = f"{platform.python_implementation()} {platform.python_version()}"

    def run(self, work: Work, batch: Batch, options: QueueOptions, stop: StopSignal | None = None) -> Outcome:
        began_s = time.perf_counter()
        run = _Interpretation(work, batch)
        stop, max_depth = stop or StopSignal(), work.program.limits.max_depth
        if max_depth > DEFAULT_DEPTH:
            call_with_stack(functools.partial(run.run, stop), max_depth * _STACK_BYTES_PER_CALL, stop.set)
        else:
            run.run(stop)
        failed_rows = sorted(run.errors)
        failures = tuple(run.errors[row] for row in failed_rows[:KEPT_FAILURES])
        if failures and work.options.on_error == "raise":
            raise failures[0]
        failed_indices = np.array(failed_rows, np.int64) + batch.start
        index, columns = run.outputs.finish(failed_indices)
        wall_s = time.perf_counter() - began_s
        stats = Stats(
            device=self.device,
            device_name=self.name,
            kind="inplace" if options.kind == "auto" else options.kind,
            items=len(batch),
            failed=len(failed_rows),
            spawned=sum(run.pass_sizes[1:]),
            yielded=0 if index is None else len(index),
            steps=run.steps,
            steps_max=run.steps_max,
            steps_histogram=tuple(run.histogram[bits] for bits in range(run.steps_max.bit_length() + 1)),
            work_histogram=tuple(run.work_histogram[bits] for bits in range(run.steps_max.bit_length() + 1)),
            passes=len(run.pass_sizes),
            pass_sizes=tuple(run.pass_sizes[:KEPT_PASSES]),
            kernel_s=wall_s,
            wall_s=wall_s,
        )
        tallies, atomics = (
            {parameter.name: run.constants[parameter.name].cells for parameter in work.program.having(role)}
            for role in (Role.TALLY, Role.ATOMIC)
        )
        return Outcome(
            batch.start,
            batch.stop,
            columns,
            tallies,
            atomics,
            failed_indices,
            failures,
            stats,
            index,
            dict(work.program.extremes),
        )


class _Item(NamedTuple):
    """An item that waits to run: a root, or a spawned child."""

    row: int
    arguments: dict[str, Any]
    key: int
    steps: int


class _Interpretation:
    """One batch's run in CPython, with its outputs, failures and counts of steps."""

    def __init__(self, work: Work, batch: Batch) -> None:
        program = work.program
        if program.python is None:
            raise DeviceError(f"{program.name} is C++, which device='python' cannot run; use 'cpu' or 'gpu'")
        self._work, self._batch = work, batch
        self._first_index = work.options.first_index + batch.start
        self._function, self._lines = pickle.loads(program.python)
        self._parameters = {parameter.name: parameter for parameter in program.parameters}
        code = self._function.__code__
        self._positional_count = code.co_argcount
        self._horizon = len(batch)  # under on_error="raise", rows from the lowest failure on are not wanted
        self._children: list[_Item] = []
        self.constants = {
            name: _constant(self._parameters[name], value, program.tally_kind(name))
            for name, value in work.constants.items()
        }
        self.outputs = YieldedOutputs(work, batch) if program.yields else ReturnedOutputs(work, batch)
        self.errors: dict[int, ItemError] = {}
        self.steps = self.steps_max = 0
        self.histogram: Counter[int] = Counter()
        self.work_histogram: Counter[int] = Counter()
        self.pass_sizes: list[int] = []

    def run(self, stop: StopSignal) -> None:
        outside, max_steps = dict(vars(running)), self._work.options.max_steps
        try:
            running.stop, running.limits, running.depth = stop, self._work.program.limits, 0
            running.max_steps = math.inf if max_steps is None else max_steps
            with np.errstate(all="ignore"), recursion_limit:
                self._all_passes()
        finally:
            vars(running).update(outside)

    def _all_passes(self) -> None:
        items: Iterator[_Item] = self._roots()
        size = len(self._batch)
        while size:
            if self._work.program.spawns:
                self.pass_sizes.append(size)
            for item in items:
                running.stop.raise_if_set()
                if item.row < self._horizon:
                    self._run_item(item)
            items, size, self._children = iter(self._children), len(self._children), []

    def _roots(self) -> Iterator[_Item]:
        batch, nulls = self._batch, null_rows(self._batch)
        readers = {name: _reader(self._parameters[name], column) for name, column in batch.columns.items()}
        for row in range(len(batch)):
            if row >= self._horizon:
                return
            if nulls is not None and nulls[row]:
                self._fail(row, item_error(self._work, batch, row, NULL_INPUT))
                self.histogram[0] += 1
                continue
            arguments = {
                name: readers[name](row) if name in readers else self.constants[name]
                for name in self._parameters
            }
            yield _Item(row, arguments, self._work.options.seed, 0)

    def _run_item(self, item: _Item) -> None:
        running.index, running.steps = self._first_index + item.row, item.steps
        running.draws = Draws(item.key, running.index)
        first_child = len(self._children)

        def push(given: dict[str, Any]) -> None:
            changed = {name: _scalar(self._parameters[name], value) for name, value in given.items()}
            key = running.draws.child_key(len(self._children) - first_child)
            self._children.append(_Item(item.row, item.arguments | changed, key, running.steps + 1))

        running.push = push
        named = list(item.arguments.items())
        positional, keywords = named[: self._positional_count], named[self._positional_count :]
        try:
            if item.steps > running.max_steps:
                raise StepLimitError
            self.outputs.store(
                item.row, self._function(*(value for _, value in positional), **dict(keywords))
            )
        except StepLimitError:
            self._fail(item.row, item_error(self._work, self._batch, item.row, STEP_LIMIT))
        except _ITEM_FAILURES as error:
            self._fail(item.row, self._explain(error))
        self.steps += running.steps - item.steps
        self.steps_max = max(self.steps_max, running.steps)
        if not item.steps:  # a child starts with its parent's steps, and is left out
            self.histogram[running.steps.bit_length()] += 1
            self.work_histogram[running.steps.bit_length()] += running.steps

    def _fail(self, row: int, error: ItemError) -> None:
        self.errors.setdefault(row, error)
        if self._work.options.on_error == "raise":
            self._horizon = min(self._horizon, row)

    def _explain(self, error: Exception) -> ItemError:
        code = self._function.__code__
        places = [(code.co_filename, code.co_firstlineno)]
        places += [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        place = [place for place in places if place in self._lines][-1]
        # NumPy has subclasses of TypeError that it does not export.
        kind = TypeError if isinstance(error, TypeError) else type(error)
        cause = str(error) if isinstance(error, RaisedError) else f"{kind.__name__}: {error}"
        failure = ItemError(running.index, failure_message(cause, *place, self._lines[place]))
        if self._work.options.on_error == "raise":
            failure.__cause__ = error  # its frames are for a debugger
        return failure


def _scalar(parameter: Parameter, value: Any) -> Any:
    number = cast(value, parameter.dtype)
    return number.item() if parameter.weak else number


def _constant(parameter: Parameter, value: Any, tally_kind: TallyKind) -> Any:
    if parameter.role is Role.SCALAR:
        return _scalar(parameter, value)
    if parameter.role is Role.TALLY:
        return PythonTally(tally_kind.blank(value))
    if parameter.role is Role.ATOMIC:
        return PythonAtomic(to_host(value).copy(), parameter.weak)
    return readable(to_host(value), parameter.weak)


def _reader(parameter: Parameter, column: Any) -> Callable[[int], Any]:
    if isinstance(column, BroadcastColumn):
        read = _reader(parameter, column.values)
        return lambda row: read(column.place(row))
    if isinstance(column, RaggedColumn):
        values = readable(to_host(column.values), parameter.weak)
        return lambda row: values[column.offsets[row] : column.offsets[row + 1]]
    column = to_host(column)
    return lambda row: _scalar(parameter, column[row])
