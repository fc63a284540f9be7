"""No pass changes an answer, a failure or a count of steps, whichever others run with it."""

import numpy as np
import pytest
from hypothesis import given

from gpuqueue.units.translate.passes import optimize
from tests.kernels.emulated_engine import consume_on_emulator
from tests.units import loop_functions
from tests.units.running import agree, assert_same, cell, consume, consume_restlessly
from tests.units.test_generated import few

FUNCTIONS = 3
OPTIONAL = [rewrite for rewrite in optimize.PASSES if rewrite not in optimize.REQUIRED]


def check(text, count):
    unit = cell(text)["unit"]
    stream, options = loop_functions.inputs(count)
    for max_steps in (3000, 50):
        expected = consume("python", unit, stream, max_steps=max_steps, **options)
        actual = consume_restlessly(unit, stream, max_steps=max_steps, **options)
        assert_same(actual, expected)
        assert lines(actual) == lines(expected)


def lines(result):
    return [failure.message.partition(", at ")[2] for failure in result.failures]


@few(8)
@given(loop_functions.modules(FUNCTIONS))
def test_all_passes(text):
    check(text, FUNCTIONS)


def with_short_tables(count):
    """A translation then knows the tables' lengths, and reads rows in groups."""
    stream, options = loop_functions.inputs(count)
    constants = options["constants"]
    constants |= {"table": constants["table"][:40], "grid": np.resize(constants["grid"], (44, 6))}
    return stream, {**options, "max_steps": 3000}


@few(3)
@given(loop_functions.modules(FUNCTIONS))
def test_short_tables_on_the_lane_emulator(text):
    unit, (stream, options) = cell(text)["unit"], with_short_tables(FUNCTIONS)
    assert_same(
        consume_on_emulator(unit, stream, "warps", **options), consume("python", unit, stream, **options)
    )


@pytest.mark.gpu
@few(3)
@given(loop_functions.modules(2))
def test_short_tables_on_the_gpu(text):
    stream, options = with_short_tables(2)
    agree("gpu", cell(text)["unit"], stream, **options)


@pytest.mark.parametrize(
    "left_out",
    [*([rewrite] for rewrite in OPTIONAL), OPTIONAL],
    ids=lambda some: len(some) > 1 or some[0].__name__,
)
def test_with_passes_left_out(left_out, monkeypatch):
    monkeypatch.setattr(
        optimize, "PASSES", [rewrite for rewrite in optimize.PASSES if rewrite not in left_out]
    )

    @few(1)
    @given(loop_functions.modules(FUNCTIONS))
    def check_generated(text):
        check(text, FUNCTIONS)

    check_generated()


@pytest.mark.gpu
@few(4)
@given(loop_functions.modules(2))
def test_the_gpu_agrees(text):
    stream, options = loop_functions.inputs(2)
    agree("gpu", cell(text)["unit"], stream, max_steps=3000, **options)
