"""Numbers and arrays as they are typed."""

import math

import pytest

from gpuqueue import Array
from gpuqueue.cli.values import parse_constants, whole_number
from gpuqueue.units.signature import make_parameter


@pytest.mark.parametrize("text", ["-inf,0.5,inf", "[-inf, 0.5, inf]"])
def test_a_list_may_hold_infinities(text):
    constants = parse_constants([f"edges={text}"], [make_parameter("edges", Array[float])])
    assert list(constants["edges"]) == [-math.inf, 0.5, math.inf]


@pytest.mark.parametrize("text", ["-1", "1.5", "1e400", "many"])
def test_a_bad_count_gets_the_rule(text):
    with pytest.raises(ValueError, match="not a whole number from 0"):
        whole_number(text)
