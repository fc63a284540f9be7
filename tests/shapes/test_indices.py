"""`first_index` and `seed=None`."""

import numpy as np
import pytest

from gpuqueue import InputError, ItemError, WorkQueue
from gpuqueue.core.limits import MAX_ITEMS
from tests.shapes.units import assert_same, see


def columns(y):
    return {"x": np.zeros(len(y)), "y": y}


def test_a_later_job_carries_on_an_earlier_ones_stream(device):
    consume = WorkQueue(device=device).consume
    whole = consume(see, columns(range(100)), seed=1)
    later = consume(see, columns(range(60, 100)), seed=1, first_index=60)
    assert_same(later, {name: column[60:] for name, column in whole.items()})
    assert later.index.tolist() == list(range(60, 100))


def test_failures_are_reported_by_index(device):
    consume, first = WorkQueue(device=device).consume, MAX_ITEMS - 3
    with pytest.raises(ItemError, match=f"item {first + 1} failed"):
        consume(see, columns([0, -1, 0]), first_index=first)
    result = consume(see, columns([None, -1, 0]), first_index=first, on_error="skip")
    assert [failure.index for failure in result.failures] == [first, first + 1]
    assert result["at"].tolist() == [None, None, first + 2]


@pytest.mark.parametrize("first_index", [-1, 1.0, True, None, MAX_ITEMS - 2])
def test_a_bad_first_index_is_refused(first_index):
    with pytest.raises(InputError, match="first_index="):
        WorkQueue(device="python").consume(see, columns([0, 1, 2]), first_index=first_index)


def test_a_picked_seed_is_reported(device):
    consume = WorkQueue(device=device).consume
    first, second = (consume(see, columns([0, 1]), seed=None) for _ in range(2))
    assert first.seed != second.seed
    assert_same(consume(see, columns([0, 1]), seed=first.seed), first)
    assert consume(see, columns([0])).seed == 0
