"""Units that yield, in the engine's own kernels, with an arena so small that the lanes park many times."""

import ctypes

import numpy as np
import pytest

import gpuqueue
from gpuqueue.core.batch import Batch
from gpuqueue.core.options import QueueOptions, RunOptions
from gpuqueue.core.types import Parameter, Role
from gpuqueue.engine.devices import open_engine
from gpuqueue.engine.gpu.source import kernel_source
from gpuqueue.engine.native import yield_arena
from gpuqueue.engine.native.arguments import Arguments, address, column_words
from gpuqueue.engine.native.launch import WARP_LANES, Counters, Sizes, new_launch
from gpuqueue.engine.native.memory import HostMemory
from gpuqueue.units import cpp
from gpuqueue.units.prepare import prepare
from gpuqueue.units.program import Output, Program
from gpuqueue.units.work import Work
from tests.kernels.emulator.cupy import BLOCKS_PER_MULTIPROCESSOR, MULTIPROCESSORS

KINDS = ["inplace", "warps", "threads", "multipass"]
THREADS, RESIDENT_BLOCKS = 64, MULTIPROCESSORS * BLOCKS_PER_MULTIPROCESSOR
ROOMY = Sizes(256, 0, 256)

# An item of n steps yields n, n - 1, ... 1 from its steps, or only n as it finishes. 13 fails at its end.
SOURCE = """
struct Args { Column<i64> n; Output<i64> value; YieldArena yields; };
struct Unit {
  static constexpr bool kYields = true;
  static constexpr bool kRepeatable = !IN_STEPS, kNestedSteps = NESTED;
  static constexpr int kUnroll = NESTED ? 1 : 8;
  i64 left;
  GPUQUEUE_FN bool start(const Args& args, Item& item) { return (left = args.n[item.row]) > 0; }
  GPUQUEUE_FN bool step(const Args& args, Item& item) {
    for (;;) {
      if (IN_STEPS) args.value[args.yields.add_row(item)] = left;
      if (--left == 0) return false;
      if (!NESTED || !item.take_step()) return true;
    }
  }
  GPUQUEUE_FN void finish(const Args& args, Item& item) {
    if (!IN_STEPS) args.value[args.yields.add_row(item)] = args.n[item.row];
    if (args.n[item.row] == 13) item.fail(0);
  }
};
"""
PLACES = {"steps": (1, 0), "nested steps": (1, 1), "finish": (0, 0)}


def make_work(place, on_error="skip"):
    flags = "constexpr bool IN_STEPS = {}, NESTED = {};".format(*PLACES[place])
    integer = np.dtype(np.int64)
    program = Program(
        "countdown",
        "countdown.cu:1",
        cpp.PREAMBLE + flags + SOURCE,
        "",
        (Parameter("n", Role.SCALAR, integer),),
        frozenset({"n"}),
        (Output("value", integer),),
        rows_per_call=1,
    )
    return Work(program, {}, RunOptions(on_error=on_error))


def make_steps(place, count):
    rng = np.random.default_rng(0)
    steps = rng.choice([0, 1, 2, 13, 40], count, p=[0.3, 0.3, 0.3, 0.03, 0.07])
    if place == "finish":
        steps[: count // 2] %= 3  # whole warps of brief items, which take the sprints
    return steps


def check_rows(place, steps, items, values):
    rows = [
        (item, value)
        for item, n in enumerate(steps)
        for value in ([n] if place == "finish" else range(n, 0, -1))
        if n != 13
    ]
    np.testing.assert_array_equal(np.column_stack([items, values]), rows)


@pytest.fixture(autouse=True)
def small_arena(monkeypatch):
    monkeypatch.setattr(yield_arena, "_FIRST_BYTES", 100 * 16)
    monkeypatch.setattr(yield_arena, "_LARGEST_BYTES", 100 * 16)


@pytest.mark.parametrize(
    ("kind", "place"),
    [
        *((kind, "steps") for kind in KINDS),
        ("threads", "nested steps"),
        ("inplace", "finish"),
        ("threads", "finish"),
    ],
)
def test_parked_lanes_lose_and_repeat_nothing(emulator, kind, place):
    steps = make_steps(place, 2500)
    rows, counted_steps = run_emulated(emulator, make_work(place), kind, steps)
    check_rows(place, steps, rows.items, rows.columns["value"])
    assert counted_steps == steps.sum()


def everywhere(n: int):
    """Yields before, in, between and after its loops, and from a short inner one."""
    yield np.full(2, -1)
    for i in range(n):
        yield np.full(2, i)
    yield np.full(2, -2)
    while n > 1:
        n //= 2
        for j in range(2):
            yield np.array((n, j))
    yield np.full(2, -3)


@pytest.mark.parametrize("kind", ["inplace", "threads"])
def test_a_translated_unit_parks_in_any_of_its_loops(emulator, kind):
    steps, work = make_steps("steps", 1000), prepare(everywhere, frozenset("n"), {}, RunOptions())
    rows, _ = run_emulated(emulator, work, kind, steps)
    expected = [(item, *row) for item, n in enumerate(steps) for row in everywhere(n)]
    np.testing.assert_array_equal(np.column_stack([rows.items, rows.columns["everywhere"]]), expected)


def run_emulated(emulator, work, kind, steps):
    """The rows, and the steps that were counted."""
    batch = Batch(0, len(steps), {"n": steps})
    run = emulator.RawModule(
        code=kernel_source(work.program, kind), options=(f"-I{gpuqueue.include_dir()}",)
    ).get_function("gpuqueue_run")
    blocks = RESIDENT_BLOCKS * (3 if kind == "inplace" else 1)
    counters, causes = Counters(), np.zeros(len(steps), np.uint32)
    spare = np.empty(2 * blocks * THREADS * ROOMY.spare_bytes, np.uint8)
    launch = new_launch(work.options, 0, len(steps))
    launch.counters, launch.spare, launch.failures = (
        ctypes.addressof(counters),
        address(spare),
        address(causes),
    )
    launch.capacity, launch.screens = blocks * THREADS - 5, 1
    launch.burst, launch.round_bursts, launch.claim, launch.max_idle_lanes = 8, 2, 2 * WARP_LANES, 8
    arena = yield_arena.YieldArena(
        HostMemory(), work, batch, lambda: causes.nonzero()[0], segments=1, lanes=RESIDENT_BLOCKS * THREADS
    )
    arena.attach(launch, blocks * THREADS, ROOMY)
    arguments = Arguments(work, column_words(work.program, batch, np.asarray), [])

    launches = 0
    while not launches or arena.renew_if_full(counters, launch):
        packed = arguments.pack(arena=arena.words())[:-8]  # the last word only pads an empty struct
        run((blocks,), (THREADS,), [np.frombuffer(data, np.uint8) for data in (packed, launch)])
        launches += 1

    assert launches > 3
    return arena.finish(causes.nonzero()[0]), counters.figures(len(steps))["steps"]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("device", "kind"),
    [("cpu", "auto"), *(pytest.param("gpu", kind, marks=pytest.mark.gpu) for kind in KINDS)],
)
def test_an_engine_resumes_its_parked_lanes(monkeypatch, device, kind, place):
    monkeypatch.setattr("gpuqueue.engine.cpu.engine.CPU_COUNT", 3)
    steps = make_steps(place, 3000 if device == "cpu" else 600_000)
    batch = Batch(1000, 1000 + len(steps), {"n": steps})
    outcome = open_engine(device).run(make_work(place), batch, QueueOptions(kind))
    check_rows(place, steps, outcome.index - 1000, outcome.columns["value"])
    assert (outcome.stats.steps, outcome.stats.yielded) == (steps.sum(), len(outcome.index))


def test_the_lowest_failure_is_raised_though_its_lane_parks(compiled_device):
    steps = np.full(500, 40)
    steps[[321, 400]] = 13
    with pytest.raises(gpuqueue.ItemError, match="item 321"):
        open_engine(compiled_device).run(
            make_work("steps", "raise"), Batch(0, 500, {"n": steps}), QueueOptions()
        )
