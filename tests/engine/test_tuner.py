"""The tuner against a made-up GPU whose best schedule is known."""

import math
from dataclasses import dataclass, field

import numpy as np
import pytest

import gpuqueue
from gpuqueue import Stats
from gpuqueue.core.options import QueueOptions
from gpuqueue.engine.tuning.cost_model import CostModel, UnitCosts
from gpuqueue.engine.tuning.schedule import Schedule, plan_grid
from gpuqueue.engine.tuning.store import TuningStore
from gpuqueue.engine.tuning.tuner import Tuner
from tests.engine.units import collatz, countdown, edit_distance
from tests.units.running import cell

PROCESSORS = 100
UNKNOWN = UnitCosts()


@dataclass
class Items:
    steps_mean: float
    step_s: float
    even: bool = False
    best_block: int = 256
    quirks: dict = field(
        default_factory=dict
    )  # a factor on the time of a kind or setting, which no figure explains
    unrefilled_busy: float = 0.2

    def run(self, schedule, count):
        """Lanes idle and refills cost as the cost model supposes. It knows nothing of blocks."""
        if schedule.reported_kind == "threads" and schedule.min_utilization:
            busy = 1 if self.even else self.steps_mean / (self.steps_mean + schedule.burst / 2)
            step_s = self.step_s + 1.5e-7 / min(schedule.burst, self.steps_mean)
        else:
            busy, step_s = 1 if self.even else self.unrefilled_busy, self.step_s
        steps = round(count * self.steps_mean)
        misfit = 1 + 0.05 * abs(math.log2(schedule.block_threads / self.best_block))
        misfit *= self.quirks.get(schedule.kind, 1)
        for setting in ("stocks", "shares_locals", "most_registers"):
            misfit *= self.quirks.get(setting, 1) if getattr(schedule, setting) else 1
        misfit *= self.quirks.get("brief_turns", 1) if schedule.inner_slack < 32 else 1
        fetches = count if self.even or schedule.kind != "threads" or schedule.stocks else 8 * count
        stats = Stats(
            kind=schedule.kind,
            items=count,
            steps=steps,
            steps_max=round(4 * self.steps_mean),
            lane_steps=round(steps / busy),
            lane_fetches=fetches,
        )
        return stats, misfit * stats.lane_steps / 32 * step_s / (4 * PROCESSORS)


IRREGULAR = Items(steps_mean=500, step_s=2e-8)


def consume(tuner, items, count, ran_alone=True):
    slices, total_s = [], 0
    while count:
        planned = tuner.plan(count, sum(part.items for part in slices))
        assert 0 < planned.items <= count
        stats, seconds = items.run(planned.schedule, planned.items)
        tuner.observe(planned.schedule, stats, seconds, ran_alone)
        slices.append(planned)
        count, total_s = count - planned.items, total_s + seconds
    return slices, total_s


def new_tuner(unit=UNKNOWN, **options):
    return Tuner(QueueOptions(**options), PROCESSORS, unit)


def test_a_first_job_comes_close_to_the_best_schedule():
    count, tuner = 10**10, new_tuner()
    slices, total_s = consume(tuner, IRREGULAR, count)
    best_s = min(
        IRREGULAR.run(Schedule("threads", burst, block_threads=256), count)[1] for burst in range(1, 512)
    )
    assert tuner.is_settled and slices[-1].schedule.block_threads == 256
    assert total_s < 1.03 * best_s


def test_short_jobs_add_up_to_one_search():
    tuner = new_tuner()
    for _ in range(17):
        slices, _ = consume(tuner, IRREGULAR, 1_000_000)
        assert slices[-1].items > 950_000
    assert tuner.is_settled and slices[0].schedule.block_threads == 256


@pytest.mark.parametrize(
    ("items", "kind"), [(Items(256, 2e-9, even=True), "warps"), (Items(1, 2e-9), "inplace")]
)
def test_even_or_brief_items_get_no_refills(items, kind):
    assert consume(new_tuner(), items, 10**9)[0][-1].schedule.kind == kind


@pytest.mark.parametrize(
    ("even", "quirks", "best"),
    [
        (False, {"warps": 0.5, "inplace": 0.6}, "warps"),
        (False, {"warps": 0.6, "inplace": 0.5}, "inplace"),
        (False, {"threads": 0.9}, "threads"),
        (True, {"regroup": 0.5}, "regroup"),
    ],
)
def test_short_jobs_end_on_the_fastest_kind_whatever_the_model_says(even, quirks, best):
    tuner = new_tuner(UnitCosts(30, ("regroup", "threads")))
    items = Items(500, 2e-8, even, quirks=quirks, unrefilled_busy=0.6)
    jobs = [consume(tuner, items, 1_000_000)[0] for _ in range(20)]
    assert [[part.schedule.kind for part in job] for job in jobs[-3:]] == [[best]] * 3


@pytest.mark.parametrize("factor", [0.8, 1.2])
@pytest.mark.parametrize(
    ("setting", "unit"),
    [
        ("stocks", UnitCosts(30, may_stock=True)),
        ("stocks", UnitCosts(30, may_stock=True, draws=True)),
        ("shares_locals", UnitCosts(30, locals_bytes=256, may_share_locals=True)),
        ("most_registers", UnitCosts(30)),
        ("most_registers", UnitCosts(30, ("regroup",))),
        ("most_registers", UnitCosts(900, ("regroup",))),
    ],
)
def test_a_setting_is_kept_only_if_it_pays(setting, unit, factor):
    tuner, items = new_tuner(unit), Items(500, 2e-8, quirks={setting: factor})
    jobs = [consume(tuner, items, 1_000_000)[0] for _ in range(18)]
    assert jobs[0][0].schedule.form == jobs[1][0].schedule.form == jobs[2][0].schedule.form
    assert bool(getattr(jobs[-1][0].schedule, setting)) == (factor < 1)


@pytest.mark.parametrize(("is_nested", "factor"), [(True, 0.5), (True, 1.2), (False, 0.5)])
def test_brief_turns_are_kept_for_an_inner_loop_if_they_pay(is_nested, factor):
    tuner = new_tuner(UnitCosts(30, uneven_inner_loops=is_nested))
    slices, _ = consume(tuner, Items(500, 2e-8, quirks={"brief_turns": factor}), 10**10)
    assert (slices[-1].schedule.inner_slack < 32) == (is_nested and factor < 1)


@pytest.mark.parametrize(
    ("unit", "options"),
    [
        (UnitCosts.of(edit_distance.program(frozenset(["query", "target"]))), {}),
        (UnitCosts(30, may_stock=True), {"capacity": 100_000}),
        (UnitCosts(30, may_stock=True), {"min_utilization": 0.5}),
    ],
)
def test_no_trial_has_a_setting_that_the_unit_or_the_options_forbid(unit, options):
    slices, _ = consume(new_tuner(unit, **options), IRREGULAR, 10**10)
    assert len({part.schedule for part in slices}) > 5
    assert not any(part.schedule.stocks or part.schedule.shares_locals for part in slices)


def test_a_units_names_do_not_change_its_schedules():
    def costs(name):
        text = f"def f(n: int):\n {name} = 1\n while {name} < n: {name} *= 3\n return {name}\n"
        return UnitCosts.of(gpuqueue.unit(cell(text, name=f"<{name}>")["f"]).program(frozenset("n")))

    assert costs("slot") == costs("RandomState") == costs("kShares") == costs("power")
    assert costs("slot").may_stock


def test_hand_written_code_that_reads_its_slot_is_not_stocked():
    def may_stock(body):
        source = f"struct U {{ bool start(const Args&, Item& item) {{ return {body}; }} }};"
        return UnitCosts.of(gpuqueue.CudaUnit(source, "U", {}).program(frozenset())).may_stock

    assert may_stock("item.row /* not its slot */") and not may_stock("item.slot")


def test_a_short_first_job_needs_only_one_kernel():
    slices, total_s = consume(new_tuner(), IRREGULAR, 6 * 10**8)
    assert total_s < 1 and len(slices) > 5
    assert {part.schedule.kind for part in slices} == {"threads"}


def test_a_first_job_starts_from_the_cost_of_a_step():
    cheap, dear, loopless = (new_tuner(UnitCosts(cost)).plan(10**6, 0).schedule for cost in (8, 800, 0))
    assert cheap.burst >= 64 and dear.burst <= 4 and loopless.kind == "inplace"


def test_a_stream_that_keeps_changing_is_not_spent_on_trials_of_other_kinds():
    tuner, done, times_s = new_tuner(), 0, dict.fromkeys(["threads", "warps", "inplace"], 0)
    for turn in range(2000):
        planned = tuner.plan(10**12, done)
        stats, seconds = Items(500 * (1 + turn // 10 % 2), 2e-8, unrefilled_busy=0.5).run(
            planned.schedule, planned.items
        )
        tuner.observe(planned.schedule, stats, seconds, True)
        done += planned.items
        times_s[planned.schedule.kind] += seconds
    assert 0 < times_s["warps"] + times_s["inplace"] < 0.1 * times_s["threads"]


def test_a_few_costly_steps_that_end_within_one_burst_still_get_a_queue():
    stats = Stats(kind="threads", items=10**7, steps=4 * 10**7, lane_steps=13 * 10**7, lane_fetches=10**7)
    suggested = CostModel(UNKNOWN, "auto", PROCESSORS).suggest(Schedule("threads", 8), stats, 0.002)[0]
    assert suggested.kind == "threads" and suggested.burst <= 2


def test_a_change_of_character_is_noticed_both_ways():
    tuner, even = new_tuner(), Items(500, 2e-8, even=True)
    kinds = [consume(tuner, items, 2 * 10**9)[0][-1].schedule.kind for items in (IRREGULAR, even, IRREGULAR)]
    assert kinds == ["threads", "inplace", "threads"]


def test_one_job_of_even_items_does_not_fix_the_kind_for_good():
    tuner = new_tuner()
    consume(tuner, Items(500, 2e-8, even=True), 1_000_000)
    kinds = [consume(tuner, IRREGULAR, 1_000_000)[0][0].schedule.kind for _ in range(3)]
    assert kinds == ["warps", "threads", "threads"]


def test_the_pace_of_brief_items_does_not_commit_a_long_job_to_the_plain_kernel():
    tuner = new_tuner()
    consume(tuner, Items(1, 2e-9), 10**11)
    slices, _ = consume(tuner, IRREGULAR, 10**11)
    assert sum(part.items for part in slices if part.schedule.kind == "inplace") < 0.02 * 10**11


def test_a_trial_that_shared_the_gpu_is_not_repeated():
    tuner = new_tuner()
    for _ in range(2):
        consume(tuner, IRREGULAR, 1_000_000)
    slices, _ = consume(tuner, IRREGULAR, 10**8, ran_alone=False)
    assert {part.schedule for part in slices[1:]} == {tuner.choice.schedule} != {slices[0].schedule}


def test_the_users_settings_are_never_tuned():
    slices, _ = consume(new_tuner(kind="threads", min_utilization=0.5), Items(256, 2e-9, even=True), 10**10)
    assert {(part.schedule.kind, part.schedule.min_utilization) for part in slices} == {("threads", 0.5)}


def test_a_shared_gpu_gets_the_models_schedule_and_no_trials():
    slices, _ = consume(new_tuner(), IRREGULAR, 10**9, ran_alone=False)
    assert len({part.schedule for part in slices[1:]}) == 1


def test_a_small_job_is_one_launch_and_teaches_nothing():
    tuner = new_tuner()
    assert len(consume(tuner, IRREGULAR, 1000)[0]) == 1
    assert tuner.choice is None


def test_the_choice_is_remembered_for_its_unit_and_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUQUEUE_CACHE_DIR", str(tmp_path))
    program, options = collatz.program(frozenset(["start"])), QueueOptions(min_utilization=np.float32(0.5))
    tuner = Tuner(options, PROCESSORS, UNKNOWN)
    consume(tuner, IRREGULAR, 10**10)
    TuningStore(program, options, "A").save(tuner.choice)

    later = Tuner(options, PROCESSORS, UNKNOWN, TuningStore(program, options, "A").load())
    assert {part.schedule for part in consume(later, IRREGULAR, 10**9)[0]} == {tuner.choice.schedule}
    assert TuningStore(program, options, "B").load() is None
    assert TuningStore(countdown.program(frozenset(["steps"])), options, "A").load() is None


@pytest.mark.parametrize("kind", ["inplace", "threads"])
@pytest.mark.parametrize("capacity", [None, 1, 45, 10**9])
@pytest.mark.parametrize("items", [1, 33, 5000, 2**40])
def test_a_grid_fits_its_kernel_and_its_capacity(kind, capacity, items):
    grid = plan_grid(Schedule(kind, 8), items, capacity, PROCESSORS, lambda threads: 640 // threads)
    assert grid.block_threads % 32 == 0 and grid.block_threads <= 640
    assert 0 < grid.slots <= min(items, capacity or items, grid.blocks * grid.block_threads)
    assert kind == "inplace" or grid.blocks <= PROCESSORS * (640 // grid.block_threads)


@pytest.mark.parametrize("capacity", [None, 1, 2, 45, 10**9])
@pytest.mark.parametrize("items", [1, 5000, 2**40])
def test_slots_for_regrouping_fit_the_capacity_and_the_blocks_lists(capacity, items):
    schedule = Schedule("regroup", 8, slots_per_lane=1.5)
    grid = plan_grid(schedule, items, capacity, PROCESSORS, lambda threads: 1024 // threads)
    assert 0 < grid.slots <= min(capacity or grid.slots, grid.blocks * 1024)
