"""What a Result holds of a very long stream, and of a pickle that has no shape."""

import pickle

import numpy as np

from gpuqueue import ItemError, Result, Stats
from gpuqueue.core.outcome import Outcome


def test_a_long_search_is_valid_without_a_flag_for_each_item():
    hits = np.array([7, 10**12])
    result = Result(Outcome(0, 10**14, {"n": hits}, index=hits), {}, masked=False, yields=True)
    assert result.valid.shape == (10**14,) and result.valid[result.index].tolist() == [True, True]


class FirstReleaseResult:
    """Pickles as a Result of the first release did."""

    def __reduce__(self):
        arrays = {"y": np.ma.masked_array([5, 0, 7], [0, 1, 0]), "sums": np.array([1.0, 2.0])}
        state = {"stats": Stats(items=3, failed=1), "failures": [ItemError(1, "bad")], "_arrays": arrays}
        return object.__new__, (Result,), state | {"_count": 3, "_failed_indices": np.array([1])}


def test_a_result_that_the_first_release_pickled_opens_whole():
    result = pickle.loads(pickle.dumps(FirstReleaseResult()))
    assert result.valid.tolist() == [True, False, True] and result.failures[0].index == 1
    assert result.to_arrow().to_pydict() == {"y": [5, None, 7]} and result["sums"].tolist() == [1, 2]
    assert "sums" in repr(result)
