"""Runs many short pieces of NumPy code in one unit, and compares each with plain NumPy."""

import re
import textwrap

import numpy as np

from tests.units.running import causes, cell, consume

_ROOM = 160
_HEADER = 6

# A case may use the vectors v, w, k (of integers) and s (of float32), the matrices m and q (square), the
# numbers x and n, and the read-only row and grid. Their shapes are constants, or only the item knows them.
_SETUPS = {
    "constant": """
        v = np.array([row[0], row[1], row[2], row[3]])
        m = np.array([[grid[i, j] + x for j in range(4)] for i in range(3)])
    """,
    "run-time": """
        v = row.copy()
        m = grid + x
    """,
}
_COMMON = """
    w = v[::-1] * 0.5 + 1
    k = (v * 3).astype(np.int64)
    s = v.astype(np.float32)
    q = m[:, 1:] + np.eye(len(m))
"""
_RECORD = f"""
TABLE = np.array([[1.5, -2.0, 0.25, 4.0], [0.5, 3.0, -1.0, 2.0]])

def record(out, found):
    found = np.asarray(found)
    out[0], out[1] = found.dtype.num, found.ndim
    for axis, length in enumerate(found.shape):
        out[2 + axis] = length
    numbers = found.flatten()
    for at in range(len(numbers)):
        out[{_HEADER} + at] = numbers[at].real + 3 * numbers[at].imag
"""
_NAMES = ("v", "w", "k", "s", "m", "q", "x", "n", "row", "grid")

_random = np.random.default_rng(12)
GRID = _random.uniform(-2, 2, (3, 4)).round(2)
ROWS = [_random.uniform(-2, 2, 4).round(2) for _ in range(2)]
XS, NS = [0.5, -1.25], [2, -3]


def _call(name, text):
    return f"{name}({', '.join(given for given in _NAMES if given in re.findall('[a-z]+', text))})"


def _function(name, text):
    """The last line of `text` is its result. A semicolon ends a line."""
    *lines, last = textwrap.dedent(text).strip().replace("; ", "\n").splitlines()
    return "\n    ".join([f"def {_call(name, text)}:", *lines, f"return {last}"])


def packed(cases, shapes, helpers=""):
    lines = [
        "def packed(case: int, x: float, n: int, row: Ragged[np.float64], grid: Array[np.float64]):",
        textwrap.indent(textwrap.dedent(_SETUPS[shapes]) + textwrap.dedent(_COMMON), "    "),
        f"    out = np.zeros({_ROOM})",
        *(f"    if case == {at}: record(out, {_call(f'case_{at}', text)})" for at, text in enumerate(cases)),
        "    return out",
    ]
    functions = [_function(f"case_{at}", text) for at, text in enumerate(cases)]
    return cell("\n".join([_RECORD, textwrap.dedent(helpers), *functions, *lines]))["packed"]


def differences(device, cases, shapes, helpers=""):
    """Each case that differs from NumPy in values, dtype, shape or failure, or from Python in steps."""
    unit = packed(cases, shapes, helpers)
    items = [(case, *given) for case in range(len(cases)) for given in zip(XS, NS, ROWS, strict=True)]

    def run(where, chosen):
        stream = dict(zip(("case", "x", "n", "row"), map(list, zip(*chosen, strict=True)), strict=True))
        return consume(where, unit, stream, constants={"grid": GRID}, on_error="skip")

    results = {where: run(where, items) for where in (device, "python")}
    found = []
    for at, item in enumerate(items):
        wanted = _by_numpy(unit, item)
        for where, result in results.items():
            got = causes(result).get(at) or np.ma.getdata(result["packed"])[at]
            if not _is_close(got, wanted):
                found.append(f"{cases[item[0]]!r} on {where}: {_shown(got)}, not {_shown(wanted)}")
    if results[device].stats.steps != results["python"].stats.steps:
        for item in items:
            steps = [run(where, [item]).stats.steps for where in results]
            if steps[0] != steps[1]:
                found.append(f"{cases[item[0]]!r} takes {steps[0]} steps, but {steps[1]} in Python")
    return found


def _by_numpy(unit, item):
    try:
        with np.errstate(all="ignore"):
            return unit(*item[:3], item[3].copy(), GRID.copy())
    except (ArithmeticError, ValueError, LookupError) as error:
        return type(error).__name__


def _is_close(got, wanted):
    if isinstance(got, str) or isinstance(wanted, str):
        return isinstance(got, str) and isinstance(wanted, str) and got == wanted
    tolerance = 1e-6 if wanted[0] in (np.dtype("f4").num, np.dtype("c8").num) else 1e-12
    return np.allclose(got, wanted, rtol=tolerance, atol=tolerance, equal_nan=True)


def _shown(outcome):
    return outcome if isinstance(outcome, str) else np.trim_zeros(outcome, "b").tolist()
