"""What Numba functions call of Numba itself."""

import numpy as np
import pytest

from gpuqueue import TranslationError
from tests.units.running import agree, consume

numba = pytest.importorskip("numba")


@numba.vectorize
def capped(x, limit):
    while x > 2 * limit:
        x /= 2
    return x if x < limit else limit


def test_a_vectorized_function_takes_arrays(compiled_device):
    def cap(x: float):
        return capped(np.array([[x], [0.5]]), np.array([1.0, 3.0])), capped(np.array([x, 0.0]), 2.0)

    result = agree(compiled_device, cap, {"x": [10.0]})
    assert [column[0].tolist() for column in result.values()] == [[[1, 3], [0.5, 0.5]], [2, 0]]


def test_local_arrays_and_typed_lists(compiled_device):
    from numba import cuda, typed

    def total(x: float):
        scratch, found = cuda.local.array(shape=2, dtype=numba.float32), typed.List()
        scratch[1] = x
        for factor in numba.literal_unroll((1, 2.5)):
            found.append(float(scratch[1]) * factor)
        return sum(found)

    assert agree(compiled_device, total, {"x": [2.0]})["total"].tolist() == [7.0]


def test_a_kernel_s_own_functions_are_refused_at_the_user_s_line():
    from numba import cuda

    def position():
        return cuda.grid(1)

    with pytest.raises(TranslationError, match=r"(?s)numba\.md.*return cuda\.grid"):
        consume("cpu", position, 1)
