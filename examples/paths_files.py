"""Reads a graph's edges from a Matrix Market file."""

import gzip
import io
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.io


class Edges(NamedTuple):
    vertices: int
    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None  # None if each is 1


def read_edges(path: Path, weighted: bool = True) -> Edges:
    """Entry (i, j) is an edge from i - 1 to j - 1. A symmetric file gives both directions."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            # SciPy's reader crashes the process on a last line that ends in a space or CR.
            text = file.read().strip().encode() + b"\n"
        rows, columns, _, layout, field, _ = scipy.io.mminfo(io.BytesIO(text))
        # The entries stay as they are: a conversion to CSR would add up parallel edges.
        matrix = scipy.io.mmread(io.BytesIO(text))
    except (ValueError, OverflowError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is not a whole Matrix Market file: {error}") from error
    if layout != "coordinate":
        raise ValueError(
            f"{path} is a dense array, which does not say what is an edge; use coordinate format"
        )
    if rows != columns:
        raise ValueError(f"{path} is {rows:,} by {columns:,}; a graph needs a square matrix")
    if not weighted or field == "pattern":
        return Edges(rows, matrix.row, matrix.col, None)

    remedy = "use --levels to ignore the weights"
    if field == "complex":
        raise ValueError(f"{path} has complex weights, which are no lengths; {remedy}")
    if len(bad := np.flatnonzero(~(matrix.data >= 0))):
        raise ValueError(
            f"{path}: entry ({matrix.row[bad[0]] + 1}, {matrix.col[bad[0]] + 1}) has weight "
            f"{matrix.data[bad[0]]}, and no weight may be negative or NaN; {remedy}"
        )
    return Edges(rows, matrix.row, matrix.col, matrix.data)
