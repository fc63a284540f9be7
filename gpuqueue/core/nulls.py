"""Finds the nulls of other libraries' arrays, which NumPy would turn into NaN or into a masked-out value."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np


def holds_null(values: Any) -> bool:
    """Whether a null is anywhere in `values`. NaN is a value."""
    if isinstance(values, list | tuple):
        are_numbers = all(issubclass(kind, int | float | np.generic) for kind in set(map(type, values)))
        return not are_numbers and any(map(holds_null, values))
    if isinstance(values, np.ndarray):
        return bool(np.ma.is_masked(values))
    if hasattr(values, "dims"):  # xarray, which may wrap any of these
        return holds_null(getattr(values, "data", ()))
    if hasattr(values, "isna"):  # pandas or cuDF
        if getattr(values, "ndim", 1) == 2:
            return any(holds_null(column) for _, column in values.items())
        # pandas counts NaN as missing in the columns that NumPy holds, sparse ones too.
        kind = values.dtype
        is_numpys = isinstance(kind, np.dtype) or type(kind).__name__ in ("SparseDtype", "NumpyEADtype")
        return not is_numpys and bool(values.isna().any())
    if hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        import pyarrow as pa

        with suppress(pa.ArrowException):  # a column of objects, which the cast checks one by one
            has_chunks = hasattr(values, "__arrow_c_stream__")
            return any(
                map(_arrow_holds_null, pa.chunked_array(values).chunks if has_chunks else [pa.array(values)])
            )
    return values is None


def _arrow_holds_null(array: Any) -> bool:
    import pyarrow as pa

    if array.null_count:
        return True
    if pa.types.is_dictionary(array.type):
        return array.dictionary.null_count > 0 and _arrow_holds_null(array.dictionary_decode())
    if pa.types.is_run_end_encoded(array.type):
        return _arrow_holds_null(
            array.values.slice(array.find_physical_offset(), array.find_physical_length())
        )
    if pa.types.is_struct(array.type):
        return any(map(_arrow_holds_null, array.flatten()))
    return hasattr(array, "flatten") and _arrow_holds_null(array.flatten())
