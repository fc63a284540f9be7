"""What `gpuqueue run` prints when its job is done."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from gpuqueue.core.figures import counted, message_line, one_line
from gpuqueue.core.limits import KEPT_FAILURES
from gpuqueue.core.result import Result
from gpuqueue.core.types import AnyArray

_SHOWN_ROWS = 20
_SHOWN_CELLS = 256  # of a tally
_SHOWN_VALUES = 6  # of an item's array
_SHOWN_FAILURES = 5


def summary(result: Result, column_names: Sequence[str] | None, written: Sequence[Path]) -> str:
    """`column_names` are those of the rows to show, beside their index. With None, there are no rows."""
    columns = {name: array for name, array in result.items() if name in (column_names or ())}
    blocks = ["\n".join(_row_lines(columns, result.index))] if column_names is not None else []
    blocks += [_tally(name, array) for name, array in result.items() if name not in columns]
    if result.stats.failed:
        blocks.append("\n".join(_failure_lines(result)))
    blocks.append(str(result.stats))
    if result.stats.lane_utilization is None and result.stats.device != "gpu":
        blocks[-1] += "\nLane utilization is measured only on a GPU."
    if written:
        blocks.append("\n".join(f"Wrote {path}" for path in written))
    return "\n\n".join(blocks)


def _row_lines(columns: Mapping[str, AnyArray], index: AnyArray) -> Iterator[str]:
    """Each column begins with the axes of `index`, which gives the item of each row."""
    count, end = index.size, _SHOWN_ROWS // 2
    shown = range(count) if count <= _SHOWN_ROWS else [*range(end), *range(count - end, count)]
    rows = [["index", *map(one_line, columns)]]
    for place in (np.unravel_index(at, index.shape) for at in shown):
        rows.append([str(index[place]), *(_cell(column[place]) for column in columns.values())])
    if count > _SHOWN_ROWS:
        rows.insert(1 + end, ["..."] * len(rows[0]))
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    yield from ("  ".join(map(str.rjust, row, widths)) for row in rows)
    if count > _SHOWN_ROWS:
        yield f"{_SHOWN_ROWS} of {count:,} rows are shown; -o OUTPUT writes them all."


def _cell(value: object) -> str:
    if np.ma.is_masked(value):
        return "failed"
    if isinstance(value, np.ndarray):
        return " ".join(
            np.array2string(np.asarray(value).ravel(), threshold=_SHOWN_VALUES, edgeitems=2).split()
        )
    return str(value)


def _tally(name: str, array: AnyArray) -> str:
    threshold = sys.maxsize if array.size <= _SHOWN_CELLS else 0
    text = np.array2string(
        array, 110, separator=", ", threshold=threshold, floatmode="unique", prefix=f"{name} = "
    )
    return f"{name} = {text}"


def _failure_lines(result: Result) -> Iterator[str]:
    failed = result.stats.failed
    yield f"{counted(failed, 'item')} failed:"
    for failure in result.failures[:_SHOWN_FAILURES]:
        yield f"  item {failure.index}: {message_line(failure.message)}"
    if failed > _SHOWN_FAILURES:
        yield f"  and {failed - _SHOWN_FAILURES:,} more; the first {KEPT_FAILURES:,} go beside an output"
