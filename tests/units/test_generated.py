"""Generated functions give CPython's answers, failures, tallies and step counts when compiled."""

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings

from tests.units.functions import modules
from tests.units.running import agree, assert_same, cell, consume, consume_restlessly

FUNCTIONS, ROWS = 4, 160
TABLE = [3, -1, 0, 12, 5]


def few(examples):
    return settings(max_examples=examples, phases=[Phase.generate], suppress_health_check=list(HealthCheck))


def inputs():
    rng = np.random.default_rng(1)
    rare = rng.choice([2**63 - 1, -(2**63), 2**31, -(2**31) - 1, 2**53 + 1, 3037000500], (2, ROWS))
    i, j = np.where(rng.random((2, ROWS)) < 0.1, rare, rng.integers(-9, 14, (2, ROWS)))
    x = np.where(
        rng.random(ROWS) < 0.1, rng.choice([np.nan, np.inf, -0.0, 1e19], ROWS), rng.normal(0, 5, ROWS)
    )
    stream = {"which": np.arange(ROWS) // (ROWS // FUNCTIONS), "i": i, "j": j, "x": x}
    return stream, {"constants": {"table": TABLE, "counts": np.zeros(4, int)}, "on_error": "skip"}


@few(6)
@given(modules(FUNCTIONS))
def test_suspending_anywhere_changes_nothing(text):
    unit = cell(text)["unit"]
    stream, options = inputs()
    for max_steps in (400, 7):
        expected = consume("python", unit, stream, max_steps=max_steps, **options)
        assert_same(consume_restlessly(unit, stream, max_steps=max_steps, **options), expected)


@pytest.mark.gpu
@few(3)  # each takes NVRTC about ten seconds
@given(modules(FUNCTIONS))
def test_the_gpu_agrees(text):
    stream, options = inputs()
    agree("gpu", cell(text)["unit"], stream, max_steps=400, **options)


@few(6)
@given(modules(FUNCTIONS))
def test_the_python_device_gives_the_plain_function_s_answers(text):
    unit = cell(text.replace("gpuqueue.random()", "0.75"))["unit"]
    stream, options = inputs()
    result = consume("python", unit, stream, max_steps=400, **options)
    for row in np.flatnonzero(result.valid):
        with np.errstate(all="ignore"):
            expected = unit(*(column[row].item() for column in stream.values()), TABLE, [0] * 4)
        np.testing.assert_equal((result["unit_0"][row], result["unit_1"][row]), expected)
