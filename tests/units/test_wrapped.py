"""Numba's functions, partials and bound methods serve as helpers, and as the unit itself."""

import pickle
import subprocess
import sys

import cloudpickle
import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gpuqueue
from gpuqueue.units.unit import as_unit, unit_for
from tests.units.running import agree, cell, consume

NUMBA = """
import numba
from numba import cuda, njit, vectorize

@njit(fastmath=True)
def line(x, slope=2): return x * slope + 1
@njit("float64(int32)")
def third(n): return n / 3
@vectorize
def larger(x, y): return x if x > y else 2 * y
@vectorize(["float32(float32)", "float64(float64)"])
def square(x): return x * x
@cuda.jit(device=True)
def root(x): return math.sqrt(abs(x))
@njit
def dot(row, weights):
    total = 0.0
    for k in numba.prange(len(row)):
        total += row[k] * weights[k]
    return total

def plain(x: float): return line(x) + third(int(x)) + larger(x, 1) + square(x) + root(x)
@njit
def annotated(x: np.float32): return line(x)
"""


@pytest.fixture(scope="module")
def jitted():
    pytest.importorskip("numba")
    return cell(NUMBA)


def test_numba_s_functions_are_helpers(compiled_device, jitted):
    result = agree(compiled_device, jitted["plain"], {"x": [0.25, 9.0]})
    assert result["plain"].tolist() == [1.5 + 0 + 2 + 0.0625 + 0.5, 19 + 3 + 9 + 81 + 3]


@pytest.mark.parametrize(
    ("name", "stream", "constants", "expected"),
    [
        ("annotated", {"x": [0.5]}, {}, np.float32([2])),
        ("third", {"n": [6]}, {}, np.float64([2])),
        ("line", {"x": [1, 2]}, {}, np.int64([3, 5])),
        ("line", np.float32([0.5]), {"slope": 0.5}, np.float32([1.25])),
        ("line", pd.DataFrame({"x": [1.5], "slope": pd.array([4], "Int16")}), {}, np.float64([7])),
        ("larger", gpuqueue.grid(x=range(3), y=[1.5]), {}, np.float64([[3], [3], [2]])),
        ("square", pa.table({"x": np.float32([3])}), {}, np.float32([9])),
        ("root", {"x": [-4.0]}, {}, np.float64([2])),
        ("dot", {"row": [[1, 2], [], [0.5]]}, {"weights": np.array([1.0, 10.0])}, np.float64([21, 0, 0.5])),
    ],
)
def test_numba_s_functions_are_units_with_the_types_of_their_arguments(
    jitted, name, stream, constants, expected
):
    result = consume("python", jitted[name], stream, constants=constants)[name]
    np.testing.assert_array_equal(result, expected, strict=True)


def test_a_numba_function_keeps_its_types_in_a_graph_and_in_a_pickle(jitted):
    mapped = gpuqueue.map(jitted["line"], {"x": da.ones(4, dtype=np.float32, chunks=2)}, device="python")
    np.testing.assert_array_equal(mapped.compute(), np.float32([3] * 4), strict=True)
    unit = unit_for(jitted["line"], {"x": np.uint8([1])}, {})
    assert pickle.loads(cloudpickle.dumps(unit)).parameters == unit.parameters


def test_a_file_shows_no_types_so_a_numba_function_needs_annotations(jitted, tmp_path):
    (tmp_path / "rows.csv").write_text("x\n1\n")
    with pytest.raises(gpuqueue.TranslationError, match="parameter 'x' needs a type"):
        consume("python", jitted["line"], tmp_path / "rows.csv")


BOUND = """
import functools
Real = np.float32

def solve(slope, x: "Real", steps: int = 2, *, shift=0):
    for _ in range(steps):
        x = x + slope(x)
    return x + shift

def count(start, n: int):
    for k in range(n):
        yield start + k

class Model:
    def __init__(self, rate): self.rate = rate
    def grow(self, x: float, years: int = 1) -> np.float32: return x * self.rate**years

partial = functools.partial(solve, lambda x: 2 * x, shift=0.5)
counting, method = functools.partial(count, 10), Model(3.0).grow
both = functools.partial(method, years=2)
"""


@pytest.mark.parametrize(
    ("name", "stream", "column", "expected"),
    [
        ("partial", {"x": [1.0]}, "solve", np.float32([9.5])),
        ("partial", {"x": [1.0], "steps": [1]}, "solve", np.float32([3.5])),
        ("counting", {"n": [2, 1]}, "count", np.int64([10, 11, 10])),
        ("method", {"x": [2.0]}, "grow", np.float32([6])),
        ("both", {"x": [2.0]}, "grow", np.float32([18])),
    ],
)
def test_a_partial_or_a_bound_method_is_a_unit(name, stream, column, expected):
    np.testing.assert_array_equal(consume("python", cell(BOUND)[name], stream)[column], expected, strict=True)


def test_what_is_bound_travels_with_the_unit_and_enters_its_identity():
    unit, other = (as_unit(cell(BOUND.replace("3.0", rate))["both"]) for rate in ("3.0", "4.0"))
    assert unit.program(frozenset("x")).identity != other.program(frozenset("x")).identity
    worker = (
        "import gpuqueue, pickle, sys; unit = pickle.load(sys.stdin.buffer);"
        "print(gpuqueue.WorkQueue(device='python').consume(unit, {'x': [2.0]})['grow'][0])"
    )
    ran = subprocess.run([sys.executable, "-c", worker], input=cloudpickle.dumps(unit), capture_output=True)
    assert (ran.stdout.strip(), ran.stderr) == (b"18.0", b"")
