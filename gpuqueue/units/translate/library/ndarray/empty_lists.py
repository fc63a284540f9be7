"""NumPy makes a float64 vector of an empty list. Ours has the dtype and axes of a list with elements.

The item fails where that difference would show. `Scalar.of_list` marks the pointer of such an array.
"""

from __future__ import annotations

import dataclasses

from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.values import MemoryArray, Value
from gpuqueue.units.translate.ir.expressions import op

# These two name no exception, so that no `try` catches them.
NO_AXES = "NumPy makes a vector of an empty list; test its length first, or use .reshape(-1, width)"
NO_DTYPE = "NumPy makes float64 of an empty list; give np.array a dtype"
TOO_MANY_INDICES = "IndexError: too many indices for the array of an empty list"
FLOAT_INDEX = "IndexError: the array of an empty list is float64, and no index; give np.array a dtype"


def marked(array: MemoryArray, of_list: bool) -> MemoryArray:
    return dataclasses.replace(array, pointer=array.pointer._replace(of_list=of_list))


def rely_on_axes(b: Builder, value: Value, cause: str = NO_AXES) -> None:
    if isinstance(value, MemoryArray) and len(value.shape) > 1:
        rely_on_dtype(b, value, cause)


def rely_on_dtype(b: Builder, value: Value, cause: str = NO_DTYPE) -> None:
    if isinstance(value, MemoryArray) and value.pointer.of_list and value.shape[0].bounds.low <= 0:
        b.fail_if(op("==", value.shape[0].code, 0), cause)
