"""Complex numbers as pairs of floats, for Arrow and the devices, which have no complex type."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pyarrow as pa

PARTS = ("real", "imag")


def part_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type of a complex number's parts. Any other type is its own."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def arrow_type(dtype: np.dtype[Any]) -> pa.DataType:
    import pyarrow as pa

    kind = pa.from_numpy_dtype(part_dtype(dtype))
    return pa.struct(dict.fromkeys(PARTS, kind)) if dtype.kind == "c" else kind


def is_complex(kind: pa.DataType) -> bool:
    import pyarrow as pa

    if not pa.types.is_struct(kind):
        return False
    fields = {field.name: field.type for field in kind}
    return any(fields == dict.fromkeys(PARTS, part) for part in (pa.float32(), pa.float64()))


def arrow_array(values: NDArray[Any], nulls: NDArray[np.bool_] | None = None) -> pa.Array:
    """`values` is one-dimensional."""
    import pyarrow as pa

    if values.dtype.kind != "c":
        return pa.array(values, mask=nulls)
    parts = [pa.array(np.ascontiguousarray(part), mask=nulls) for part in (values.real, values.imag)]
    return pa.StructArray.from_arrays(parts, PARTS, mask=None if nulls is None else pa.array(nulls))


def numpy_array(column: Any) -> NDArray[Any]:
    """An Arrow column of numbers. A null among floats or complex numbers becomes NaN."""
    import pyarrow.compute as pc

    if not is_complex(column.type):
        return column.to_numpy(zero_copy_only=False)
    parts = np.stack([pc.struct_field(column, name).to_numpy(zero_copy_only=False) for name in PARTS], axis=1)
    return parts.view(np.result_type(parts.dtype, np.complex64))[:, 0]
