"""Reads a graph's edges from a Matrix Market file."""

import gzip
import io
import warnings
import zlib
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import scipy.io

WEIGHT_FIELDS = {"pattern": (), "complex": ("weight", "imaginary")}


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
            return parse_edges(file, weighted)
    except (ValueError, OverflowError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"cannot read {path} as a Matrix Market graph: {error}") from error


def parse_edges(file: TextIO, weighted: bool) -> Edges:
    lines = (line.strip() for line in file if not line.isspace())
    banner, sizes = next(lines, ""), next((line for line in lines if not line.startswith("%")), "")
    try:
        header = scipy.io.mminfo(io.BytesIO(f"{banner}\n{sizes}\n".encode()))
    except ValueError as error:
        raise ValueError(
            f"it starts with {banner[:60]!a} and {sizes[:60]!a}, not a line such as '%%MatrixMarket matrix "
            "coordinate real general' and the numbers of rows, columns and entries; "
            "give UTF-8 text, or gzip named .gz"
        ) from error
    rows, columns, count, layout, field, symmetry = header
    if layout != "coordinate":
        raise ValueError("a dense array does not say what is an edge; use the coordinate format")
    if rows != columns:
        raise ValueError(f"it is {rows:,} by {columns:,}; a graph needs a square matrix")

    # scipy.io.mmread would read 7,5 as 7, and crash the process on a last line that ends in a space.
    fields = WEIGHT_FIELDS.get(field, ("weight",))
    dtype = [("ends", np.int64, 2), *((name, float) for name in fields)]
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # it warns if there are no edges
            entries = np.loadtxt(file, dtype, comments="%", ndmin=1)
    except ValueError as error:
        cause, values = str(error).partition(";")[0].rstrip("."), " ".join(["row", "column", *fields])
        raise ValueError(f"{cause}; write each entry as '{values}', with whole indices") from error
    if len(entries) != count:
        raise ValueError(
            f"its header promises {count:,} entries, and {len(entries):,} follow; "
            "get the whole file, or mend the count"
        )
    ends = entries["ends"]
    if len(bad := ends[((ends < 1) | (ends > rows)).any(axis=1)]):
        raise ValueError(f"entry ({bad[0, 0]}, {bad[0, 1]}) is outside the matrix; count from 1 to {rows:,}")

    weights = None
    if weighted and field != "pattern":
        weights, remedy = entries["weight"], "use --levels to ignore the weights"
        if field == "complex" or symmetry == "skew-symmetric":
            raise ValueError(f"the weights of a {field} {symmetry} matrix are no lengths; {remedy}")
        if len(bad := entries[~(weights >= 0)]):
            (i, j), weight = bad[0]
            raise ValueError(
                f"entry ({i}, {j}) has weight {weight:g}, and none may be negative or NaN; {remedy}"
            )
    if symmetry != "general":
        ends = np.concatenate([ends, ends[:, ::-1]])
        weights = None if weights is None else np.tile(weights, 2)
    return Edges(rows, ends[:, 0] - 1, ends[:, 1] - 1, weights)
