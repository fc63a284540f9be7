"""Generated functions with lists, recursion and try give CPython's answers, failures and steps."""

import numpy as np
import pytest

from tests.units.control_functions import module
from tests.units.running import agree, assert_same, causes, cell, consume, consume_restlessly

STREAM = dict(zip("ij", np.mgrid[-2:10, -1:7].reshape(2, -1).tolist(), strict=True))
OPTIONS = {"constants": {"counts": np.zeros(4, int)}, "max_steps": 500, "on_error": "skip"}


@pytest.mark.parametrize("seed", [12, 17, 28])
def test_suspending_anywhere_gives_the_plain_function_s_answers(seed):
    unit = cell(module(seed))["unit"]
    result = consume_restlessly(unit, STREAM, **OPTIONS)
    assert_same(result, consume("python", unit, STREAM, **OPTIONS))
    failures = causes(result)
    for row, arguments in enumerate(zip(*STREAM.values(), strict=True)):
        if row not in failures:
            assert unit(*arguments, [0] * 4) == tuple(result[f"unit_{k}"][row] for k in range(3))
        elif failures[row].endswith("Error"):
            with pytest.raises(Exception) as caught:
                unit(*arguments, [0] * 4)
            assert caught.typename == failures[row]


@pytest.mark.gpu
def test_the_gpu_agrees():
    agree("gpu", cell(module(0))["unit"], STREAM, **OPTIONS)
