"""The shapes on a GPU, against a plain CUDA kernel and numba-cuda."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

import gpuqueue
from benchmarks.event_clock import UnitTimes, best_block_ms, best_plain_ms, time_unit
from benchmarks.precompile import compile_ahead
from benchmarks.shapes.case import Case, PlainKernel
from benchmarks.table import print_heading, print_row
from gpuqueue.units.unit import Unit

SINGLE_KINDS = ("inplace", "warps", "threads")


@dataclass(frozen=True)
class Row:
    """One case's times, in ms."""

    name: str
    plain_ms: float
    own: UnitTimes
    fast_plain_ms: float
    fast: UnitTimes
    numba_ms: float | None
    kinds_ms: list[float]
    faults: list[str]  # the contenders whose answers were wrong, and how


def compare(samples: Sequence[Case], cases: Iterable[Case], every_kind: bool, with_numba: bool) -> None:
    """`samples` are the same cases with few items. The peers compile for them while the streams are made."""
    print(f"{cupy.cuda.runtime.getDeviceProperties(0)['name'].decode()}; kernel times in ms, by CUDA events")
    with ThreadPoolExecutor() as threads:
        making = threads.submit(lambda: [_compile_units(threads, case) for case in cases])
        modules = {
            (case.name, fastmath): threads.submit(_compile_plain, case.plain, fastmath)
            for case in samples
            for fastmath in (False, True)
        }
        numba_kernels = {case.name: _compile_numba(case) for case in samples if with_numba}
        made = making.result()

    print_heading(
        "Work", "Plain CUDA", "gpuqueue", "Speed-up", "First job", "Speed-up", "Whole call", "Queue",
        "Lanes busy", "Plain, fast math", "`fastmath`", "Speed-up", "numba-cuda", "Speed-up",
    )  # fmt: skip
    rows = []
    for case in made:
        exact, fast = (modules[case.name, fastmath].result() for fastmath in (False, True))
        rows.append(_measure(case, exact, fast, numba_kernels.get(case.name), every_kind))
        _print_case(rows[-1])
    _print_summary("Geometric mean", statistics.geometric_mean, rows)
    _print_summary("Worst", min, rows)
    if every_kind:
        print_heading("Work", "Plain CUDA", *SINGLE_KINDS, "auto", "auto over the best")
        for row in rows:
            own_ms = row.own.tuned_ms
            print_row(row.name, row.plain_ms, *row.kinds_ms, own_ms, own_ms / min(row.kinds_ms))
    if faults := [fault for row in rows for fault in row.faults]:
        raise SystemExit("\n".join(faults))


def _unit(case: Case, fastmath: bool) -> Unit:
    return gpuqueue.unit(fastmath=fastmath)(case.function)


def _compile_units(threads: ThreadPoolExecutor, case: Case) -> Case:
    """A unit's code hangs on the shapes of its constants, so a sample would not do."""
    for fastmath in (False, True):
        compile_ahead(threads, _unit(case, fastmath), case.columns, case.constants)
    return case


def _compile_plain(plain: PlainKernel, fastmath: bool) -> cupy.RawKernel:
    options = ("-std=c++17", *plain.options, *(["--use_fast_math"] if fastmath else []))
    return cupy.RawModule(code=plain.source, options=options).get_function(plain.name)


def _compile_numba(sample: Case) -> Any:
    """The kernel, or None if numba-cuda refuses the function."""
    from benchmarks.shapes import under_numba

    try:
        return under_numba.gpu_kernel(sample).specialize(*_numba_arguments(sample))
    except Exception as error:  # numba-cuda's refusals have no one base class
        print(f"numba-cuda refused {sample.name}: {str(error).strip().splitlines()[0]}")
        return None


def _numba_arguments(case: Case) -> list[Any]:
    from numba import cuda

    from benchmarks.shapes import under_numba

    answers = np.zeros(case.items, case.plain.answer_type)
    parts = (case.items, answers, under_numba.generator_states(case), *under_numba.arrays(case).values())
    return [cuda.to_device(part) if isinstance(part, np.ndarray) else part for part in parts]


def _upload(part: Any) -> Any:
    return cupy.asarray(part) if isinstance(part, np.ndarray) else part


def _upload_all(parts: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _upload(part) for name, part in parts.items()}


def _measure(
    case: Case, exact: cupy.RawKernel, fast: cupy.RawKernel, numba_kernel: Any, every_kind: bool
) -> Row:
    expected, fast_answers = cupy.zeros((2, case.items), case.plain.answer_type)
    arguments = [*map(_upload, case.plain.arguments)]
    plain_ms = best_plain_ms(exact, case.items, expected, *arguments)
    fast_plain_ms = best_plain_ms(fast, case.items, fast_answers, *arguments)
    columns, constants = _upload_all(case.columns), _upload_all(case.constants)

    faults = []

    def check(contender: str, answers: NDArray[Any]) -> None:
        if why := case.disagreement(cupy.asarray(answers), expected):
            faults.append(f"{case.name} under {contender}: {why}")

    def own(fastmath: bool, kind: str = "auto") -> UnitTimes:
        times = time_unit(_unit(case, fastmath), columns, constants, kind)
        check(f"gpuqueue ({kind}, {fastmath=})", times.result[case.name])
        return times

    check("the plain kernel with fast math", fast_answers)
    numba_ms = None
    if numba_kernel:
        given = _numba_arguments(case)
        numba_ms = best_block_ms(lambda blocks, threads: numba_kernel[blocks, threads](*given), case.items)
        check("numba-cuda", given[1])
    kinds_ms = [own(False, kind).tuned_ms for kind in SINGLE_KINDS if every_kind]
    return Row(case.name, plain_ms, own(False), fast_plain_ms, own(True), numba_ms, kinds_ms, faults)


def _print_case(row: Row) -> None:
    own, stats = row.own, row.own.result.stats
    print_row(
        row.name, row.plain_ms, own.tuned_ms, row.plain_ms / own.tuned_ms, own.first_ms,
        row.plain_ms / own.first_ms, own.call_ms, stats.kind, f"{stats.lane_utilization or 0:.0%}",
        row.fast_plain_ms, row.fast.tuned_ms, row.fast_plain_ms / row.fast.tuned_ms,
        row.numba_ms or "", row.numba_ms / own.tuned_ms if row.numba_ms else "",
    )  # fmt: skip


def _print_summary(title: str, summary: Callable[[list[float]], float], rows: Sequence[Row]) -> None:
    tuned = summary([row.plain_ms / row.own.tuned_ms for row in rows])
    first = summary([row.plain_ms / row.own.first_ms for row in rows])
    fast = summary([row.fast_plain_ms / row.fast.tuned_ms for row in rows])
    over_numba = [row.numba_ms / row.own.tuned_ms for row in rows if row.numba_ms]
    print_row(title, "", "", tuned, "", first, *[""] * 5, fast, "", summary(over_numba) if over_numba else "")
