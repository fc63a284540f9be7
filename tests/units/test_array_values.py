"""Arrays as values, against plain NumPy: values, dtypes, shapes, failures, aliasing and steps."""

import re

import numpy as np
import pytest

import gpuqueue
from benchmarks import lorenz
from gpuqueue import Array, Ragged, TranslationError
from gpuqueue.core.options import RunOptions
from gpuqueue.engine.cpu import compiler
from gpuqueue.units.prepare import prepare
from tests.units import array_programs
from tests.units.array_cases import differences
from tests.units.array_snippets import CASES, HELPERS
from tests.units.running import agree, assert_same, causes, cell, consume, consume_restlessly, source_of

SHAPES = ("constant", "run-time")


@pytest.fixture
def quick_compiler(monkeypatch):
    """Optimising these large units would take five times as long."""
    monkeypatch.setattr(compiler, "_FLAGS", (*compiler._FLAGS, "-O0"))


@pytest.mark.parametrize("turn", range(2))
@pytest.mark.parametrize("subject", CASES)
def test_numpy_s_answers(subject, turn, quick_compiler):
    """The cases take the two kinds of shape in turn, but those about loops take both."""
    cases = CASES[subject] if subject == "loops" else CASES[subject][turn::2]
    assert differences("cpu", cases, SHAPES[turn], HELPERS) == []


@pytest.mark.parametrize("turn", range(2))
def test_generated_programs_share_and_overlap_as_in_numpy(turn, quick_compiler):
    programs = [array_programs.program(seed) for seed in range(4 * turn, 4 * turn + 4)]
    assert differences("cpu", programs, SHAPES[turn], array_programs.HELPERS) == []


@pytest.mark.gpu
@pytest.mark.parametrize("shapes", SHAPES)
def test_the_gpu_gives_numpy_s_answers(shapes):
    """A few, since NVRTC takes a second for each."""
    cases = [
        CASES["loops"][3],
        "m[m > 0].mean()",
        "np.sort(m, 0)",
        "np.linalg.solve(q, m)",
        "(m * 1j + v) @ s",
    ]
    assert differences("gpu", cases, shapes, HELPERS) == []


def relax(u: Ragged[float], rounds: int):
    older = newer = u.copy()
    for _ in range(rounds):
        older, newer = newer, 0.5 * (newer + older[::-1])
        newer[1:-1] += 0.25 * (newer[2:] - newer[:-2])
    return np.sort(newer)[len(u) // 2], older @ newer


def test_an_item_may_be_suspended_or_stopped_anywhere(compiled_device):
    rows = [np.random.default_rng(length).normal(size=length) for length in (1, 2, 40, 300, 0, 77)]
    stream = {"u": rows, "rounds": [3, 0, 5, 2, 1, 4]}
    assert causes(agree(compiled_device, relax, stream, rtol=1e-12)) == {4: "IndexError"}
    limited = agree(compiled_device, relax, stream, rtol=1e-12, max_steps=700)
    assert limited.valid.tolist() == [True, True, True, False, False, False]
    if compiled_device == "cpu":
        assert_same(consume_restlessly(relax, stream, on_error="skip", max_steps=700), limited)


def test_an_expression_is_one_loop_with_a_step_for_each_element(device):
    def distance(a: Ragged[float], b: Ragged[float]):
        return np.sum(np.abs(a - b) * np.exp(-a) + 1) + (np.arange(256) * 2).sum()

    result = consume(device, distance, {"a": [np.zeros(1000)], "b": [np.ones(1000)]})
    assert (result["distance"][0], result.stats.steps) == (2000 + 255 * 256, 1000)
    assert "Pool" not in source_of(distance, "a", "b")


@pytest.mark.parametrize("fastmath", [False, True])
def test_small_arrays_compile_to_what_scalars_do(fastmath):
    def outline(function):
        program = gpuqueue.unit(function, fastmath=fastmath).program(frozenset(["rho", "steps"]))
        members = re.search(r"struct Unit \{(.*?)GPUQUEUE_FN", program.source, re.DOTALL)[1]
        return program.step_cost, re.sub(r"\w+_\d*\b", "name", members)

    assert outline(lorenz.with_arrays) == outline(lorenz.in_place) == outline(lorenz.with_scalars)


def test_float32_sums_are_numpy_s(compiled_device):
    def total(row: Ragged[np.float32]):
        return row.sum(), row.mean()

    rng = np.random.default_rng(0)
    rows = [rng.random(length, np.float32) for length in (*range(1, 129, 7), 128, 10**6)]
    result = consume(compiled_device, total, {"row": rows})
    assert result["total_0"][:-1].tolist() == [row.sum() for row in rows[:-1]]
    assert result["total_1"][:-1].tolist() == [row.mean() for row in rows[:-1]]
    assert result["total_0"][-1] == pytest.approx(rows[-1].sum(), rel=3e-7)


def test_float32_logarithms_are_alike_on_every_device(compiled_device):
    def logarithm(x: np.float32):
        return np.log(x)

    # What NumPy gives on x86. A correctly rounded logarithm differs for the first two.
    known = {1.125: 0.11778304, 1.625: 0.4855078, 1.0: 0.0, 1e-42: -96.708046, 3e38: 88.59685, 0.0: -np.inf}
    result = consume(compiled_device, logarithm, {"x": np.array(list(known), np.float32)})
    assert result["logarithm"].tolist() == np.array(list(known.values()), np.float32).tolist()


def test_rounding_to_float32_survives_the_optimiser(compiled_device):
    def rounded(x: float, y: float):
        v = np.array([x, y])
        return v.astype(np.float32) * v

    agree(compiled_device, rounded, {"x": [1.57], "y": [0.97]})


def test_a_row_keeps_python_s_numbers_and_what_is_computed_has_numpy_s(device):
    def divide(row: Ragged[float], grid: Array[float], case: int):
        if case == 0:
            return 1 / row[::-1][0]
        if case == 1:
            return 1 / grid.T[0][0]
        return 1 / (row + 0)[0] + 1 / grid.copy()[0, 0] + 1 / grid.ravel()[0] + 1 / grid.sum()

    constants = {"row": [0.0], "grid": [[0.0, 0.0]]}
    result = consume(device, divide, {"case": [0, 1, 2]}, constants=constants, on_error="skip")
    assert causes(result) == {0: "ZeroDivisionError", 1: "ZeroDivisionError"}
    assert result["divide"][2] == np.inf


def test_sizes_that_change_in_a_loop_are_bounded_before_the_launch(compiled_device):
    def windows(n: int):
        total, rest = 0.0, np.ones(n)
        for width in range(1, n, 2500):
            total += np.ones((width, 2)).sum()
            rest = rest[1:] * 1
        return total + len(rest)

    assert consume(compiled_device, windows, {"n": [3, 9000]})["windows"].tolist() == [4, 30008 + 8996]


def test_a_size_with_no_bound_is_held_to_the_limit_on_lists(compiled_device):
    def grow(n: int):
        found = np.zeros(0)
        while len(found) < n:
            found = np.append(found, 1.0)
        return found.sum()

    result = consume(compiled_device, gpuqueue.unit(grow, max_list_length=9), {"n": [9, 10]}, on_error="skip")
    assert result["grow"].tolist() == [9, None]
    assert re.match("MemoryError: .* max_list_length=9; raise it .*np.append", result.failures[0].message)


def test_temporaries_that_are_never_in_use_together_share_a_pool():
    lines = "".join(f"    a = a * a[0] + {k}\n" for k in range(40))
    unit = cell(f"def chain(a: Ragged[float]):\n{lines}    return a[0]")["chain"]
    assert len(prepare(unit, frozenset("a"), {}, RunOptions()).program.pools) == 2


REFUSED = {
    "k = np.ones(2, int); k += x": "cannot put this result of np.float64 into an array of np.int64",
    "row[1:] = 0": r"change a \.copy\(\) of it",
    "np.diagonal(np.eye(2))[0] = x": "cannot be changed",
    "a = np.ones((2, 2)); a @= a": "write a = a @ b",
    "return 1 if row > 0 else 0": r"use \.any\(\) or \.all\(\)",
    "return row[row * 2]": "must hold integers or bools",
    "return row.sum(axis=n)": "must be a constant from -1 to 0",
    "return row[0, :]": "takes at most 1 indices",
    "return np.linalg.norm(np.eye(2), 2)": "the norms 'fro', 1",
    "return np.ones((2, 2, 2)) @ row": "loop over its first axis",
    "a = np.eye(2).T * x; return a.ravel()": r"use \.flatten\(\)",
    "return row.tobytes()": "docs/arrays.md lists",
    "return np.searchsorted(row, x, 'middle')": "'left' or 'right'",
    "return np.fft.fft(row)": "docs/arrays.md",
}


@pytest.mark.parametrize("line", REFUSED)
def test_a_refusal_names_the_line_and_a_remedy(line):
    with pytest.raises(TranslationError, match=REFUSED[line]) as caught:
        source_of(cell(f"def faulty(row: Ragged[float], x: float, n: int):\n    {line}")["faulty"])
    assert caught.value.source_line.strip() == line
