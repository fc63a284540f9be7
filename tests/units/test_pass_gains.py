"""Each pass leaves the code that it is there for. test_passes.py shows that answers stay the same."""

import math
import re

import numpy as np
import pytest

import gpuqueue
from gpuqueue import Array, Ragged
from gpuqueue.core.options import RunOptions
from gpuqueue.units.array_layout import ArrayLayout
from gpuqueue.units.prepare import prepare
from tests.units.running import agree, cubin_bytes, source_of
from tests.units.test_emitted import members, part


def source_with(unit, column, **constants):
    return prepare(unit, frozenset([column]), constants, RunOptions()).program.source


def cooling(heat: float, rate: float):
    turns = 0
    while heat > 1:
        heat = math.sqrt(heat - 1.5) + heat * math.exp(-1 / rate) / 2
        turns += 1
    return turns


def test_what_does_not_change_leaves_the_loop_with_its_checks():
    source = source_of(cooling, "heat", "rate")
    step = part(source, "step")
    assert "exp" not in step
    assert step.count("item.fail") == 1  # the root's; and `turns` only counts
    assert "rate_" not in " ".join(members(source))


def test_a_moved_check_fails_in_its_turn(compiled_device):
    result = agree(compiled_device, cooling, {"heat": [0.5, 1.2, 9, 9], "rate": [0, 0, 0, -1e-9]})
    assert [failure.message.partition(":")[0] for failure in result.failures] == [
        "ValueError",
        "ZeroDivisionError",
        "OverflowError",
    ]


def descend(node: int, tree: Array[np.int32]):
    pending, depth = np.zeros(40, np.int32), 0
    while tree[node, 0] > 0:
        pending[depth] = tree[node, 1] + tree[node, 2]
        node, depth = tree[node, 3], depth + 1
    return pending[depth // 2]


def test_a_row_is_checked_once_in_32_bits_and_an_indexed_array_is_in_memory():
    source = source_with(descend, "node", tree=np.zeros((99, 4), np.int32))
    step = part(source, "step")
    assert step.count("tree_.shape[0]") == 2  # this node's row, and the next one's
    assert "shape[1]" not in step
    assert re.search(r"i32 [^;]*depth_", " ".join(members(source)))
    assert "Elements<i32, 40>" in source


def test_an_array_of_another_shape_gets_its_own_checks(compiled_device):
    unit = gpuqueue.unit(descend)
    for width in (4, 3, 5, 6, 7, 8, 2, 4):
        tree = np.arange(3 * width, 0, -1, dtype=np.int32).reshape(3, width) % 3 + [[1], [0], [1]] * np.eye(
            1, width, dtype=int
        )
        if width in (4, 3, 2):
            agree(compiled_device, unit, {"node": [0, 1, -1, 3]}, constants={"tree": tree}, max_steps=50)
        else:
            source_with(unit, "node", tree=tree)
    assert len(unit._programs) == 6


def test_a_table_of_another_length_gets_its_own_checks_until_there_are_too_many(compiled_device):
    unit = gpuqueue.unit(descend)
    for rows in (3, 5, 4, 9, 70, 3):
        tree = np.eye(rows, 4, dtype=np.int32) + np.int32([0, 1, 1, 4])
        result = agree(compiled_device, unit, {"node": [0, 3, -4]}, constants={"tree": tree})
        assert len(result.failures) == {3: 3, 4: 2}.get(rows, 0)
    assert len(unit._programs) == 3


@pytest.mark.parametrize("shape", [(2**31, 1), (2**16, 2**15), (0, 2**40), (2**31 - 5,)])
def test_a_huge_array_keeps_64_bit_indices(shape):
    layout = ArrayLayout.of(shape)
    assert layout.most_values >= 2**40
    assert all(
        layout.extent(axis)[0] <= length <= layout.extent(axis)[1] for axis, length in enumerate(shape)
    )


def smooth(first: int, count: int, values: Array[float]):
    total = 0.0
    for _ in range(first, 300):
        for k in range(first, first + count):
            total = total * 0.5 + values[k + 1] - values[k - 1]
    return total


def test_a_stretch_runs_with_no_check_and_is_paid_at_once():
    unchecked = re.search(r"charge_steps\(stretch_\).*?\n {8}\}", source_of(smooth, "first"), re.DOTALL)[0]
    assert "UNROLL_BY(4)" in unchecked
    assert "item." not in unchecked


def test_a_stretch_that_wraps_or_fails_takes_the_checked_copy(compiled_device):
    stream = {"first": [0, 1, -40, 20, 21, 290], "count": [99, 98, 70, 79, 79, 2**62]}
    result = agree(compiled_device, smooth, stream, constants={"values": np.arange(100.0) ** 2})
    assert result.valid.tolist() == [True, True, True, True, False, False]


def test_draws_use_whole_blocks_only_where_lanes_stay_in_step():
    def steady(x: float):
        while x < 9:
            x += gpuqueue.random() * gpuqueue.random()
        return x

    def uneven(x: float):
        while x < 9:
            x += gpuqueue.random() if x < 3 else 1
        return x

    assert re.findall("uniform<(.*?)>", source_of(steady, "x")) == ["f64, 1", "f64, 4"]
    assert re.findall("uniform<(.*?)>", source_of(uneven, "x")) == ["f64"]


@pytest.mark.timeout(120, method="thread")  # no signal interrupts NVRTC
@pytest.mark.parametrize("modulus", [46_337, 1_000_000_007])
def test_nvrtc_ends_on_an_unrolled_chain_of_remainders(modulus):
    pytest.importorskip("cupy")

    def power(base: int, exponent: int):
        result, base = 1, base % modulus
        while exponent > 0:
            if exponent & 1:
                result = result * base % modulus
            base, exponent = base * base % modulus, exponent >> 1
        return result

    assert cubin_bytes(power, "base", "exponent")


def few_waves(x: float, weights: Array[float]):
    for weight in weights:
        x = math.cos(x * weight)
    return x


def many_waves(x: float, weights: Array[float]):
    rotor = np.ones(12)
    for k in range(12):
        rotor[k] = math.sin(x + k)
    return few_waves(few_waves(few_waves(rotor[0] + rotor[11], weights), weights), weights)


def test_a_unit_unrolls_only_as_much_as_nvrtc_compiles_quickly():
    few, many = (source_with(unit, "x", weights=np.ones(64)) for unit in (few_waves, many_waves))
    assert re.findall(r"GPUQUEUE_UNROLL\S*", few) == ["GPUQUEUE_UNROLL"]
    assert re.findall(r"GPUQUEUE_UNROLL\S*", many) == ["GPUQUEUE_UNROLL", *["GPUQUEUE_UNROLL_BY(4)"] * 3]
    agree("cpu", many_waves, {"x": [0.5, 2.0]}, constants={"weights": np.linspace(0, 1, 64)})


def sorted_ends(count: int, values: Array[float]):
    ordered = np.zeros(40)
    for i in range(count):
        j = i
        while j > 0 and ordered[j - 1] > values[i]:
            ordered[j] = ordered[j - 1]
            j -= 1
        ordered[j] = values[i]
    return ordered[0], ordered[39]


def inner_loop(source):
    return re.search(r"for \(;;\).*?\n    \}", part(source, "step"), re.DOTALL)[0]


def test_an_inner_loop_reuses_what_its_test_looked_up(compiled_device):
    constants = {"values": np.cos(np.arange(50.0))}
    loop = inner_loop(source_with(sorted_ends, "count", **constants))
    assert (loop.count(".get("), loop.count("item.fail")) == (1, 1)  # only `ordered[j]` may miss
    result = agree(compiled_device, sorted_ends, {"count": [0, 1, 7, 40, 41, 60]}, constants=constants)
    assert [failure.index for failure in result.failures] == [4, 5]


def test_an_uneven_inner_loop_has_one_exit():
    loop = inner_loop(source_with(sorted_ends, "count", values=np.ones(3)))
    assert "return" not in loop and len(set(re.findall(r"goto (\w+)", loop))) == 1


def deepest_fall(row: Ragged[np.float32]):
    level = peak = fall = np.float32(0)
    for change in row:
        level += change
        peak = max(peak, level)
        fall = max(fall, peak - level)
    return fall


def bit_planes(row: Ragged[np.uint8]):
    planes = (np.uint64(0),) * 5
    for letter in row:
        planes = tuple(plane << 1 | np.uint64(letter >> k & 1) for k, plane in enumerate(planes))
    return planes


def test_a_loop_with_one_load_is_shared_only_if_little_must_pass_between_lanes():
    assert "kShares" in source_of(deepest_fall, "row")
    assert "kShares" not in source_of(bit_planes, "row")


def fall_of_the_tail(row: Ragged[np.float32], first: int):
    return deepest_fall(row[first:])


def fall_of_a_window(row: Ragged[np.float32], first: int):
    return deepest_fall(row[first : first + 64])


def test_a_loop_over_a_window_is_known_to_be_too_short_to_share():
    assert "kShares" in source_of(fall_of_the_tail, "row", "first")
    assert "kShares" not in source_of(fall_of_a_window, "row", "first")
