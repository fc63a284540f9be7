"""What Python always rejects fails only the items that reach it."""

import math

import numpy as np
import pytest

from gpuqueue import TranslationError
from tests.units.running import agree, causes, source_of


def drag(case, length=None, slope=True):
    if case == 1:
        return 2.0 / length
    if case == 2 and case < length:
        return 0.0
    if case == 3:
        return math.sqrt(length)
    if case == 4:
        return slope(1.0)
    if case == 5:
        return length[0]
    if case == 6:
        return sum(x for x in slope)
    if case == 7:
        return length.sum()
    return case / 2


def test_an_argument_that_only_some_items_need_may_be_none(compiled_device):
    def unit(case: int):
        return drag(case)

    result = agree(compiled_device, unit, {"case": range(9)})
    assert causes(result) == {**dict.fromkeys(range(1, 7), "TypeError"), 7: "AttributeError"}
    assert result["unit"][8] == 4


def count(values):
    try:
        return len(values)
    except TypeError:
        return -1


def test_a_handler_tells_a_number_from_an_array(compiled_device):
    def unit(n: int):
        return count(n), count(np.float32(n)), count(None), count(np.ones(n))

    result = agree(compiled_device, unit, {"n": [3]})
    assert [column[0] for column in result.values()] == [-1, -1, -1, 3]


def test_a_unit_that_no_item_could_finish_is_refused():
    def unit(n: int):
        return drag(1) + n

    with pytest.raises(TranslationError, match="a number is needed here, not None"):
        source_of(unit, "n")
