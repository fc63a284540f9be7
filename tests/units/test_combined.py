"""Functions that use arrays, lists and recursion together."""

import numpy as np
import pytest

import gpuqueue
from gpuqueue import Ragged
from tests.units.direct import check_bodies
from tests.units.running import agree, cell, consume, source_of

PREAMBLE = """
import numpy as np

class Backwards(NamedTuple):
    a: float
    b: float

    def __getitem__(self, at):
        return self.a if at else self.b

def branches(y, depth):
    return y.sum() if depth == 0 else branches(y / 2, depth - 1) + branches(y + 1, depth - 1) + y[0]
"""
BODIES = {
    "states of a loop": """
        states, y = [], np.array([x, 1.0])
        for _ in range(n):
            y = y / 2 + 1
            states.append(y)
        y[1] = 9
        return states[0][0], states[-1][1], np.array(states)[:, 0].sum()
    """,
    "each starts as zeros": """
        rows = []
        for k in range(n):
            rows.append(np.zeros(k + 1))
            rows[-1][0] += x
        return (sum(row.sum() for row in rows),)
    """,
    "mixed numbers": "return (np.array([k if k else x for k in range(n)]).sum(),)",
    "a constant beside narrower numbers": """
        flags, counts, pairs = [True] * (n + 2), [n] * (n + 2), [(n, 1)] * (n + 2)
        flags[0], counts[0], pairs[0] = 0, 0.5, (0.5, 1)
        return sum(flags), counts[n] * 1.5, pairs[n][0] < 2
    """,
    "uneven rows": "return np.array([np.full(1 + k // 2, x) for k in range(n + 1)]).shape",
    "kept across a call": "return (branches(np.array([x, 1.0]), n),)",
    "a key": "return max(range(n), key=lambda k: -abs(k - x)), min(x, -n, 1, key=abs), max(x, -x, key=abs)",
    "a default": "return min((k * x for k in range(n) if k), default=None) or 7, max(np.ones(n), default=x)",
    "a list that may be None grows in its loop": """
        queue, total = [1, 2] if n else None, 0
        for value in queue:
            if len(queue) < 5:
                queue.append(value + n)
            total += value
        return (total,)
    """,
    "a class's own order": "return ([value for value in (Backwards(x, 1.0) if n else (3.0,))][0],)",
    "a list plus an array": "old = new = [x, 2.0]\nnew += np.ones(2)\nreturn len(old), len(new), new[0]",
    "conj of real numbers": "a = np.ones(2)\na.conj()[0] = x\nreturn (a[0],)",
    "an attribute of None": """
        a = np.ones(2) if n else None
        try:
            return (a.sum(),)
        except AttributeError:
            return (a.size,) if x > 0 else (-1,)
    """,
    "no dimensions": "a = np.zeros_like(np.float32(x))\na += np.float64(0.1)\nreturn (a,)",
    "rows of an empty list": """
        rows = np.array([(k, x) for k in range(n)])
        return rows.shape[0], rows.reshape(-1, 2)[:, 1].sum(), x > 0 and rows[:, 1].sum()
    """,
    "an empty list as an index": """
        a, places = np.ones(3), [k for k in range(n)]
        return a[places].sum(), np.array(places).sum(), x > 0 and a[np.array(places)].sum()
    """,
    "tolist": """
        rows = np.full((2, n), x, np.float32).tolist()
        rows[0].append(1)
        return rows[0][0] * 0.1, len(rows[0]), len(rows[1]), np.uint8(200) + np.ones(1, int).tolist()[0] * 99
    """,
}


@pytest.mark.filterwarnings("ignore:overflow")
def test_the_answers_are_pythons(compiled_device):
    check_bodies(compiled_device, BODIES, {"n": ("int", [0, 1, 3]), "x": ("float", [-1.0, 2.5])}, PREAMBLE)


@pytest.mark.parametrize(
    "body",
    [
        "a = b = np.asarray(x); b += 1; return a",
        "a = np.where(x > 0, x, 1); return doubled(a) + a",
        "return np.isscalar(np.array(x) if x else np.float64(x))",
        "return isinstance(np.asarray(x) if x else np.float64(x), float)",
    ],
)
def test_an_array_with_no_dimensions_never_passes_for_a_number(body):
    unit = cell(f"def doubled(v): v *= 2; return v\ndef unit(x: float): {body}")["unit"]
    with pytest.raises(gpuqueue.TranslationError, match="no dimensions"):
        source_of(unit, "x")


def history(n: int, row: Ragged[float]):
    states = [np.array([row.tolist()[0], 0.0])]
    for _ in range(n):
        states[-1] = states[-1] + 1
    return max(states, key=np.sum)[0]


def test_kept_arrays_have_a_limit_that_can_be_raised(compiled_device):
    unit, stream = gpuqueue.unit(history, max_list_length=8), {"n": [8, 9], "row": [[0.5]] * 2}
    result = consume(compiled_device, unit, stream, on_error="skip")
    assert result["history"].tolist() == [8.5, None]
    assert "outgrow the room of max_list_length=8; raise it" in result.failures[0].message
    assert agree(compiled_device, history, stream)["history"].tolist() == [8.5, 9.5]


def truncated(n: int):
    table = np.array([(k, 0.5 if k > 1 else 1) for k in range(n)])
    table[0, 0] = 2.5
    return table[0, 0]


def test_whole_numbers_never_pass_for_an_array_of_floats(compiled_device):
    result = consume(compiled_device, truncated, {"n": [2, 3]}, on_error="skip")
    assert result["truncated"].tolist() == [None, truncated(3)]
    assert "give a dtype" in result.failures[0].message
