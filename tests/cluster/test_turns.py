"""How jobs share one device, with time passed in."""

from collections import Counter

import pytest

from gpuqueue.cluster.policy.turns import HEAD_START_S, PATIENCE_S, Turns

TICK_S = 0.01


def share_out(jobs, seconds=30):
    """`jobs` maps names to (priority, chunk_s). Each offers two chunks at a time, a tick after the last."""
    turns, used_s = Turns(), Counter()
    waiting, running, coming = [], [], list(jobs) * 2
    for tick in range(int(seconds / TICK_S)):
        now_s = tick * TICK_S
        waiting += [(job, turns.arrive(job, jobs[job][0], False)) for job in coming]
        coming = []
        for job, turn in list(running):
            turn.left_s -= TICK_S / len(running)
            used_s[job] += TICK_S / len(running)
        for job, turn in [entry for entry in running if entry[1].left_s <= 0]:
            running.remove((job, turn))
            turns.leave(turn, now_s)
            coming.append(job)
        for job, turn in list(waiting):
            if turns.try_start(turn, now_s):
                turn.left_s = jobs[job][1]
                waiting.remove((job, turn))
                running.append((job, turn))
    return used_s


def test_equal_jobs_get_equal_time_whatever_their_chunks():
    used_s = share_out({"a": (0, 0.25), "b": (0, 0.2), "c": (0, 0.4)})
    assert list(used_s.values()) == pytest.approx([10, 10, 10], abs=1)


def test_a_higher_priority_goes_first_after_the_other_s_head_start():
    used_s = share_out({"low": (0, 0.25), "high": (1, 0.25)})
    assert HEAD_START_S <= used_s["low"] <= 2 * HEAD_START_S + 0.1


def started(turns, job, now_s, priority=0, alone=False):
    turn = turns.arrive(job, priority, alone)
    return turn if turns.try_start(turn, now_s) else None


def test_a_new_job_starts_at_once_beside_a_busy_one_of_higher_priority():
    turns = Turns()
    assert started(turns, "large", 0.0, priority=9)
    assert started(turns, "large", 0.0, priority=9)
    assert not started(turns, "large", 0.1, priority=9)
    assert started(turns, "small", 0.1)


def test_chunks_that_never_end_do_not_keep_others_out():
    turns = Turns()
    turns.leave(started(turns, "old", 0.0), 1.0)
    assert started(turns, "endless", 1.0)
    turn = turns.arrive("old", 0, False)
    assert not turns.try_start(turn, 1.1)
    assert turns.try_start(turn, 1.1 + PATIENCE_S)


def test_a_suspect_has_the_device_to_itself():
    turns = Turns()
    other = started(turns, "other", 0.0)
    suspect = turns.arrive("suspect", 0, True)
    assert not turns.try_start(suspect, 0.1)
    turns.leave(other, 0.2)
    assert not started(turns, "other", 0.2)
    assert turns.try_start(suspect, 0.2)
    assert not started(turns, "new", 5.0)


def test_two_chunks_at_once_are_each_charged_half():
    turns = Turns()
    first, second = started(turns, "job", 0.0), started(turns, "job", 0.2)
    turns.leave(first, 0.6)
    turns.leave(second, 0.7)
    assert (first.busy_s, second.busy_s) == pytest.approx((0.4, 0.3))
