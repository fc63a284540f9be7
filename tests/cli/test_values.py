"""Numbers and arrays as they are typed."""

import math

import numpy as np
import pytest

from gpuqueue import Array, InputError, Ragged
from gpuqueue.cli.values import parse_constants, parse_grid, whole_number
from gpuqueue.units.signature import make_parameter


@pytest.mark.parametrize("text", ["-inf,0.5,inf", "[-inf, 0.5, inf]"])
def test_a_list_may_hold_infinities(text):
    constants = parse_constants([f"edges={text}"], [make_parameter("edges", Array[float])])
    assert list(constants["edges"]) == [-math.inf, 0.5, math.inf]


@pytest.mark.parametrize("text", ["-1", "1.5", "1e400", "many"])
def test_a_bad_count_gets_the_rule(text):
    with pytest.raises(ValueError, match="not a whole number from 0"):
        whole_number(text)


@pytest.mark.parametrize(
    ("setting", "values"),
    [
        ("n=01, 9007199254740993", [1, 2**53 + 1]),
        ("n=-1:1:5", [-1, -0.5, 0, 0.5, 1]),
        ("text=12,3:4", ["12", "3:4"]),
        ("label=007,8", ["007", "8"]),
        ("label=[0.5,1e3]", [0.5, 1000]),
        ("label=true,False", [True, False]),
    ],
)
def test_an_axis_is_read_as_its_parameter_needs(setting, values):
    stream = parse_grid([setting], [make_parameter("n", int), make_parameter("text", Ragged[np.uint8])])
    assert [list(column.values) for column in stream.columns.values()] == [values]


@pytest.mark.parametrize("settings", ["a", "a=0:1", "a=0:1:0.1", "a=0:inf:3", "a=1,,2", "a=1 a=2"])
def test_a_bad_axis_is_refused(settings):
    with pytest.raises(InputError, match="--grid"):
        parse_grid(settings.split(), [])
