from hypothesis import given
from hypothesis import strategies as st

from gpuqueue.engine.native.busy_clock import BusyClock

spans = st.tuples(st.integers(0, 40), st.integers(0, 20)).map(lambda pair: (pair[0], sum(pair)))


@given(st.lists(spans, max_size=8))
def test_counted_times_sum_to_the_busy_time_in_any_order(kernels):
    clock = BusyClock()
    counted_s = sum(clock.time(lambda span=span: span).counted_s for span in kernels)
    assert round(counted_s * 1e9) == len({tick for span in kernels for tick in range(*span)})


def test_a_kernel_knows_whether_it_ran_alone():
    clock, inner = BusyClock(), []
    outer = clock.time(lambda: inner.append(clock.time(lambda: (2, 3))) or (1, 4))
    assert (outer.ran_alone, inner[0].ran_alone, clock.time(lambda: (5, 6)).ran_alone) == (False, False, True)
