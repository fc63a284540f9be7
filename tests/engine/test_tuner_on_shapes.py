"""Twenty short jobs through the real planner, on a made-up GPU whose times resemble an H200's."""

import math
import random
from dataclasses import dataclass
from unittest import mock

import pytest

from gpuqueue import Stats
from gpuqueue.core.options import QueueOptions
from gpuqueue.engine.gpu.slice_planner import SlicePlanner
from gpuqueue.engine.native.busy_clock import KernelTime
from gpuqueue.engine.tuning.cost_model import UnitCosts
from gpuqueue.engine.tuning.tuner import Tuner

PROCESSORS, JOBS = 132, 20
STAGED = ("regroup", "threads")


@dataclass
class Shape:
    """Times are in ms for a whole job. `refilled_ms` is at `burst`, with a stock, lists or shared Locals."""

    unit: UnitCosts
    items: int
    steps_mean: float
    steps_max: int
    burst: int
    refilled_ms: float
    other_way_ms: float  # with no stock, no regrouping, or Locals in local memory
    warps_ms: float
    inplace_ms: float
    unrefilled_busy: float
    tail_ms: float = 0.1

    @property
    def best_ms(self):
        return min(self.refilled_ms, self.other_way_ms, self.warps_ms, self.inplace_ms)

    def run(self, schedule, count):
        fetches, busy = count, self.unrefilled_busy
        if schedule.kind in ("warps", "inplace") or not schedule.min_utilization:
            whole_ms = self.inplace_ms if schedule.kind == "inplace" else self.warps_ms
        else:
            is_first_way = schedule.stocks or schedule.shares_locals or schedule.kind == "regroup"
            whole_ms = self.refilled_ms if is_first_way else self.other_way_ms
            idle = min(self.burst / 2 / self.steps_mean, 0.15)
            whole_ms *= (1 + idle * (schedule.burst / self.burst + self.burst / schedule.burst)) / (
                1 + 2 * idle
            )
            whole_ms *= 1 + 0.01 * math.log2(1024 / schedule.block_threads) * (schedule.kind == "threads")
            whole_ms *= (1.15 if schedule.resident_warps < 32 else 1) * (
                1.1 if schedule.max_idle_lanes else 1
            )
            busy = max(self.steps_mean / (self.steps_mean + schedule.burst / 2), busy)
            if not schedule.stocks and schedule.kind == "threads" and self.unrefilled_busy < 1:
                fetches = round(count * max(self.steps_mean / schedule.burst, 1))
        steps = round(count * self.steps_mean)
        stats = Stats(
            kind=schedule.reported_kind,
            items=count,
            steps=steps,
            steps_max=self.steps_max,
            lane_steps=round(steps / busy),
            lane_fetches=fetches,
        )
        return stats, self.tail_ms + (whole_ms - self.tail_ms) * count / self.items


def stocking(step_cost, draws=False):
    return UnitCosts(step_cost, may_stock=True, draws=draws)


SHAPES = {
    "alike neighbours": Shape(stocking(13), 2**24, 174, 1000, 64, 1.86, 1.94, 1.91, 1.99, 0.94, 0.02),
    "heavy tail": Shape(stocking(113, True), 2**21, 209, 4000, 8, 5.0, 5.06, 38.4, 40.7, 0.11, 0.5),
    "random walk": Shape(stocking(107, True), 2**24, 68, 252, 8, 6.5, 6.1, 17.5, 18.4, 0.3),
    "a few costly steps": Shape(stocking(79), 2**26, 4.7, 12, 2, 2.6, 3.0, 2.95, 3.22, 0.67, 0.01),
    "cheap steps": Shape(stocking(9), 2**22, 356, 5000, 64, 1.07, 1.26, 2.29, 2.41, 0.4, 0.05),
    "long job": Shape(stocking(90), 2**26, 40, 3000, 4, 18.0, 18.5, 73.0, 75.0, 0.22, 0.3),
    "even": Shape(stocking(9), 2**24, 256, 256, 256, 0.68, 0.66, 0.64, 0.63, 1, 0.01),
    "brief": Shape(stocking(4), 2**28, 1, 28, 2, 2.8, 1.7, 1.24, 0.67, 0.17, 0.01),
    "loops in turn": Shape(UnitCosts(38, STAGED), 2**22, 833, 3000, 32, 6.5, 12.2, 24.7, 25.3, 0.2),
    "equal sums of unequal loops": Shape(UnitCosts(38, STAGED), 2**22, 833, 833, 32, 6.5, 12, 15, 15, 0.4),
    "working array": Shape(
        UnitCosts(68, locals_bytes=128, may_share_locals=True), 2**21, 187, 900, 32, 2.9, 4.4, 5.1, 5.6, 0.6
    ),
}


def run_jobs(shape, disturbed_job=None):
    """The time of each job, and the forms of kernel that each needed."""
    planner = SlicePlanner(Tuner(QueueOptions(), PROCESSORS, shape.unit), mock.Mock())
    noise, times_ms, forms = random.Random(1), [], []

    def launch(planned):
        stats, time_ms = shape.run(planned.schedule, planned.items)
        times_ms[-1] += time_ms
        forms[-1].add(planned.schedule.form)
        seconds = time_ms / 1e3 * noise.gauss(1, 0.003) * (10 if len(times_ms) == disturbed_job else 1)
        return stats, KernelTime(seconds, seconds, True)

    for _ in range(JOBS):
        times_ms.append(0)
        forms.append(set())
        done = 0
        while done < shape.items:
            done += planner.run_next(shape.items - done, done, launch).items
    return times_ms, forms


@pytest.mark.parametrize("name", SHAPES)
def test_jobs_start_near_the_best_schedule_and_end_on_it(name):
    shape = SHAPES[name]
    times_ms, _ = run_jobs(shape)
    ratios = [round(time_ms / shape.best_ms, 2) for time_ms in times_ms]
    assert ratios[0] <= (1.25 if name == "brief" else 1.15)  # its first slice runs under `threads`
    assert max(ratios) < (5 if name == "brief" else 2.5)  # no scout spares it a trial of `threads`
    assert max(ratios[-4:]) <= 1.03


@pytest.mark.parametrize("name", ["heavy tail", "random walk", "long job"])
def test_plainly_uneven_items_are_never_compiled_for_another_kind(name):
    assert {form.kind for job in run_jobs(SHAPES[name])[1] for form in job} == {"threads"}


@pytest.mark.parametrize("disturbed_job", range(1, 9))
@pytest.mark.parametrize("name", ["brief", "heavy tail", "loops in turn"])
def test_one_disturbed_job_does_not_leave_a_bad_choice(name, disturbed_job):
    assert run_jobs(SHAPES[name], disturbed_job)[0][-1] <= 1.1 * SHAPES[name].best_ms
