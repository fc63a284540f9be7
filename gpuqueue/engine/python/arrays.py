"""The arrays that a unit sees on the python device."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuqueue.core.tally_kind import TallyKind


class PythonNumbers(np.ndarray[Any, Any]):
    """An Array or a row of int, float or bool, whose elements are Python's own, as are those of its slices.

    What is computed from one holds NumPy's numbers. NumPy may give it this class too, but it is writable.
    """

    def __getitem__(self, at: Any) -> Any:
        found = super().__getitem__(at)
        return found.item() if isinstance(found, np.generic) and not self.flags.writeable else found

    def __iter__(self) -> Iterator[Any]:
        if self.flags.writeable or self.ndim > 1:
            return (self[at] for at in range(len(self)))
        return iter(self.tolist())

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if "out" in keywords:
            keywords["out"] = tuple(map(_plain, keywords["out"]))
        return getattr(ufunc, method)(*map(_plain, inputs), **keywords)

    def reshape(self, *given: Any, **keywords: Any) -> Any:
        return _plain(self).reshape(*given, **keywords)

    def ravel(self, *given: Any, **keywords: Any) -> Any:
        return _plain(self).ravel(*given, **keywords)

    def diagonal(self, *given: Any, **keywords: Any) -> Any:
        return _plain(self).diagonal(*given, **keywords)


def _plain(value: Any) -> Any:
    return value.view(np.ndarray) if isinstance(value, PythonNumbers) else value


def readable(array: NDArray[Any], weak: bool) -> NDArray[Any]:
    view = array.view(PythonNumbers) if weak else array.view()
    view.flags.writeable = False
    return view


class _SharedCells:
    """The base of the arrays that all items write to."""

    def __init__(self, cells: NDArray[Any]) -> None:
        self.cells = cells
        self.shape, self.size, self.dtype = cells.shape, cells.size, cells.dtype

    def __len__(self) -> int:
        return len(self.cells)


class _Amount:
    """What `tally[i]` gives. It notes the operand of += or -=, which the assignment then adds."""

    def __iadd__(self, value: Any) -> tuple[np.ufunc, Any]:
        return np.add, value

    def __isub__(self, value: Any) -> tuple[np.ufunc, Any]:
        return np.subtract, value


class PythonTally(_SharedCells):
    """A write-only array that takes sums, minima or maxima."""

    def __getitem__(self, at: Any) -> _Amount:
        self.cells[at]  # raises IndexError before the amount is worked out, as Python's order has it
        return _Amount()

    def __setitem__(self, at: Any, amount: tuple[np.ufunc, Any]) -> None:
        operation, value = amount
        self.cells[at] = operation(self.cells[at], np.array(value).astype(self.dtype))

    def min(self, at: Any, value: Any) -> None:
        self.cells[at] = TallyKind.MIN.combine(self.cells[at], cast(value, self.dtype))

    def max(self, at: Any, value: Any) -> None:
        self.cells[at] = TallyKind.MAX.combine(self.cells[at], cast(value, self.dtype))


class PythonAtomic(_SharedCells):
    """An `Atomic` on the python device. Items run one at a time, so plain updates are atomic."""

    def __init__(self, cells: NDArray[Any], weak: bool) -> None:
        super().__init__(cells)
        self._readable = readable(cells, weak)

    def __getitem__(self, at: Any) -> Any:
        return self._readable[at]

    def __setitem__(self, at: Any, value: Any) -> None:
        self.cells[at] = cast(value, self.dtype)

    def add(self, at: Any, value: Any) -> Any:
        return self._update(at, np.add, value)

    def min(self, at: Any, value: Any) -> Any:
        return self._update(at, min, value)

    def max(self, at: Any, value: Any) -> Any:
        return self._update(at, max, value)

    def compare_and_swap(self, at: Any, expected: Any, value: Any) -> Any:
        def swap(old: np.generic, new: np.generic) -> np.generic:
            return new if old.tobytes() == cast(expected, self.dtype).tobytes() else old

        return self._update(at, swap, value)

    def _update(self, at: Any, combine: Any, value: Any) -> Any:
        found = self[at]
        self.cells[at] = combine(self.cells[at], cast(value, self.dtype))
        return found


def cast(value: Any, dtype: np.dtype[Any]) -> Any:
    """Raises OverflowError for an integer that `dtype` cannot hold."""
    return dtype.type(int(value) if isinstance(value, np.integer) and dtype.kind in "iu" else value)
