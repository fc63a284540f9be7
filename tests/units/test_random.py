"""Philox's published answers, and the draws that are built on it."""

import subprocess

import numpy as np
import pytest

import gpuqueue
from gpuqueue.core.batch import Batch
from gpuqueue.core.options import QueueOptions, RunOptions
from gpuqueue.engine.cpu.compiler import host_compiler
from gpuqueue.engine.devices import open_engine
from gpuqueue.engine.native.headers import include_dir
from gpuqueue.units.philox import Draws, philox
from gpuqueue.units.prepare import prepare
from tests.units.running import agree, consume

# The counter, key and answer of each Philox4x32-10 entry in Random123's kat_vectors.
KNOWN = [
    ((0, 0, 0, 0), 0, (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
    ((0xFFFFFFFF,) * 4, 2**64 - 1, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
    (
        (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
        0x299F31D0_A4093822,
        (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
    ),
]


@pytest.mark.parametrize(("counter", "key", "answer"), KNOWN)
def test_python_s_philox(counter, key, answer):
    assert philox(counter, key) == answer


def test_the_header_s_philox(compiled_device):
    source = """
    struct Block {
      GPUQUEUE_FN bool start(const Args& args, Item& item) {
        const Row<u32> counter = args.counter[item.row];
        const Words words = philox({counter[0], counter[1], counter[2], counter[3]}, args.key[item.row]);
        args.a[item.row] = words.a, args.b[item.row] = words.b;
        args.c[item.row] = words.c, args.d[item.row] = words.d;
        return false;
      }
      GPUQUEUE_FN bool step(const Args&, Item&) { return false; }
    };"""
    parameters = {"counter": gpuqueue.Ragged[np.uint32], "key": np.uint64}
    unit = gpuqueue.CudaUnit(source, "Block", parameters, returns=dict.fromkeys("abcd", np.uint32))
    counters, keys, answers = zip(*KNOWN, strict=True)
    result = consume(
        compiled_device, unit, {"counter": list(map(list, counters)), "key": np.array(keys, np.uint64)}
    )
    assert tuple(zip(*result.values(), strict=True)) == answers


@gpuqueue.unit
def uneven(n: int):
    """Leaves the lanes of a warp at every place in their blocks."""
    total = 0.0
    for i in range(n):
        total += float(gpuqueue.random(np.float32))
        if i % 3 == n % 2:
            for _ in range(i):
                total += gpuqueue.random()
    return total, gpuqueue.random(np.float32), gpuqueue.index()


def test_every_device_draws_the_same_words(device):
    result = agree(device, uneven, {"n": np.arange(200) % 23}, seed=2**63 + 5)
    assert result["uneven_1"][0] == (philox((0, 0, 0, 0), 2**63 + 5)[0] >> 8) / 2**24


def test_draws_follow_the_index_in_the_whole_stream(device):
    first = 2**40 + 3
    work = prepare(uneven, frozenset("n"), {}, RunOptions(seed=9))
    batch = Batch(first, first + 2, {"n": np.zeros(2, np.int64)})
    columns = open_engine(device).run(work, batch, QueueOptions(kind="threads")).columns
    assert columns["uneven_2"].tolist() == [first, first + 1]
    assert columns["uneven_1"].tolist() == [(Draws(9, first + row).word() >> 8) / 2**24 for row in range(2)]


def test_normal_numbers(compiled_device):
    def gaussian():
        return gpuqueue.normal(), gpuqueue.normal(np.float32), gpuqueue.random(np.float64)

    agree(compiled_device, gaussian, 300, rtol=1e-5)
    wide, narrow, uniform = consume(compiled_device, gaussian, 400_000, on_error="skip").values()
    for column in (wide, narrow):
        assert [np.mean(column.data**power) for power in (1, 2, 4)] == pytest.approx(
            [0, 1, 3], rel=0.02, abs=0.01
        )
    assert abs(np.corrcoef(wide, narrow)[0, 1]) < 0.01
    assert 0 <= uniform.min() < uniform.max() < 1


def test_a_plain_call_draws_new_numbers_each_time():
    assert len({uneven(3)[0] for _ in range(5)}) == 5
    with pytest.raises(gpuqueue.InputError, match="needs a queue"):
        gpuqueue.spawn(n=1)


WARP_DRAWS = """
#define GPUQUEUE_WARPS 1
#include <cstdio>
#include "unit/random.cuh"
int main() {
  gpuqueue::RandomState state = {};
  for (int call = 0; call < 44; ++call) {
    gpuqueue::Random random(5);
    for (int draw = 0; draw < call % 11; ++draw) std::printf("%u\\n", random.word(state, 77));
  }
}
"""


def test_a_warp_s_way_of_looking_ahead_gives_the_same_words(tmp_path):
    (tmp_path / "draws.cpp").write_text(WARP_DRAWS)
    command = [*host_compiler(), "-std=c++17", f"-I{include_dir()}", "draws.cpp", "-o", "draws"]
    subprocess.run(command, cwd=tmp_path, check=True)
    draws = Draws(77, 5)
    assert list(map(int, subprocess.check_output(tmp_path / "draws").split())) == [
        draws.word() for _ in range(220)
    ]
