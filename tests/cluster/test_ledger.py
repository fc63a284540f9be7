"""The ledger and the policy, with no Dask."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from gpuqueue import DeviceError
from gpuqueue.cluster.policy.chunks import IN_FLIGHT, ChunkPolicy
from gpuqueue.cluster.policy.ledger import Ledger
from gpuqueue.cluster.policy.ranges import RangeSet, Span, most_at_once
from gpuqueue.cluster.policy.sizing import ChunkRules

spans = st.tuples(st.integers(0, 30), st.integers(1, 8)).map(lambda s: Span(s[0], s[0] + s[1]))


@given(st.lists(st.tuples(st.booleans(), spans)))
def test_a_range_set_is_a_set(steps):
    ranges, model = RangeSet(), set()
    for adds, span in steps:
        items = set(range(*span))
        assert ranges.covers(span) == (items <= model)
        assert ranges.overlaps(span) == bool(items & model)
        ranges.add(span) if adds else ranges.remove(span)
        model = model | items if adds else model - items
        assert [item for held in ranges for item in range(*held)] == sorted(model)
        assert ranges.items == len(model)


def test_a_late_result_counts_only_while_its_items_are_untouched():
    ledger = Ledger(10)
    for span in (Span(0, 4), Span(4, 8)):
        ledger.lend(span)
        ledger.take_back(span)
    ledger.lend(Span(0, 2))
    assert not ledger.accept(Span(0, 4))
    assert ledger.accept(Span(4, 8))
    assert not ledger.accept(Span(4, 8))
    assert list(ledger.done) == [(4, 8)]


class Cluster(RuleBasedStateMachine):
    """Any chunk that was ever issued may answer at any time, and again."""

    @initialize(
        count=st.integers(1, 3000), edges=st.sets(st.integers(1, 3000), max_size=4), spare=st.booleans()
    )
    def begin(self, count, edges, spare):
        self.rules = ChunkRules(edges=sorted(edges), within_edges=len(edges) % 2 == 0)
        self.policy = ChunkPolicy(Ledger(count), self.rules)
        self.policy.keeps_spare = spare
        self.accepted = np.zeros(count, int)
        self.issued = []
        self.now_s = 0.0
        self.joined = 0

    def running(self):
        return [chunk for chunk in self.issued if self.policy.is_running(chunk)]

    @rule(lanes=st.sampled_from([1, 40]))
    def join(self, lanes):
        self.joined += 1
        self.policy.add_worker(f"worker-{self.joined}", lanes)

    @precondition(lambda self: self.policy.workers)
    @rule(data=st.data(), held=st.booleans())
    def hold_back(self, data, held):
        self.policy.hold_back(data.draw(st.sampled_from(sorted(self.policy.workers))), held)

    @precondition(lambda self: self.policy.workers)
    @rule(data=st.data())
    def lose(self, data):
        self.policy.remove_worker(data.draw(st.sampled_from(sorted(self.policy.workers))))

    @rule(seconds=st.sampled_from([0.0, 0.1, 100.0]))
    def issue(self, seconds):
        self.now_s += seconds
        while chunk := self.policy.next_chunk(self.now_s):
            assert chunk.span.items > 0
            assert not self.policy.is_held_back(chunk.worker)
            assert not self.accepted[slice(*chunk.span)].any()
            self.issued.append(chunk)

    @precondition(lambda self: self.issued)
    @rule(data=st.data(), busy_s=st.sampled_from([None, 1e-4, 0.3, 20.0]))
    def answer(self, data, busy_s):
        self.finish(data.draw(st.sampled_from(self.issued)), busy_s)

    def finish(self, chunk, busy_s):
        if self.policy.finished(chunk, busy_s) is not None:
            self.accepted[slice(*chunk.span)] += 1

    @precondition(lambda self: self.running())
    @rule(data=st.data(), trouble=st.sampled_from(["returned", "memory", "fault"]))
    def go_wrong(self, data, trouble):
        chunk = data.draw(st.sampled_from(self.running()))
        if trouble == "memory" and chunk.span.items > 1:
            self.policy.out_of_memory(chunk)
        elif trouble == "fault" and not chunk.alone:
            self.policy.suspect(chunk)
        else:
            self.policy.returned(chunk)

    @rule()
    def restart_the_driver(self):
        ledger = Ledger(len(self.accepted), self.policy.ledger.done)
        self.policy = ChunkPolicy(ledger, self.rules, self.policy.suspects)

    @invariant()
    def no_item_is_accepted_twice(self):
        assert self.accepted.max() <= 1
        assert self.accepted.sum() == self.policy.ledger.done.items

    @invariant()
    def no_worker_is_overloaded(self):
        workers = [chunk.worker for chunk in self.running()]
        assert set(workers) <= self.policy.workers
        assert all(workers.count(worker) <= IN_FLIGHT + self.policy.keeps_spare for worker in workers)

    def teardown(self):
        if not hasattr(self, "policy"):
            return
        self.join(1)
        while not self.policy.ledger.is_complete:
            self.issued = self.running()
            self.issue(0.0)
            assert self.issued, "items are left, but nothing runs"
            for chunk in self.issued:
                self.finish(chunk, 1e-4)
        assert (self.accepted == 1).all()


TestCluster = Cluster.TestCase
TestCluster.settings = settings(TestCluster.settings, max_examples=100, stateful_step_count=40)


def test_a_range_that_keeps_killing_workers_fails_the_job():
    policy = ChunkPolicy(Ledger(1), ChunkRules())
    with pytest.raises(DeviceError, match="items 0 to 0 were lost 8 times"):
        for _ in range(8):
            policy.add_worker("worker")
            policy.next_chunk(0.0)
            policy.remove_worker("worker")


def test_workers_that_replace_each_other_count_as_one_device():
    first_run, resumed = [Span(0, 50), Span(2, 49)], [Span(50, 90), Span(61, 95)]
    assert most_at_once(first_run + resumed) == 2
    assert most_at_once([*first_run, Span(10, 20)]) == 3
    assert most_at_once([]) == 1
