"""A driver is killed or frozen before each file operation of publishing and of checkpointing, in turn."""

import itertools
import os
import random
import threading
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest

import gpuqueue
from gpuqueue import InputError
from gpuqueue.cluster.driver.publishing import Publisher
from gpuqueue.cluster.policy.ranges import RangeSet, Span
from gpuqueue.cluster.protocol.report import Report
from gpuqueue.cluster.storage import folder_lock, shared_folder
from gpuqueue.cluster.storage.checkpoint import Checkpoint, TallySums
from gpuqueue.cluster.storage.folder_lock import FolderLock
from gpuqueue.core.options import RunOptions
from gpuqueue.core.outcome import Outcome
from gpuqueue.core.stats import Stats
from gpuqueue.core.stop import StopSignal
from gpuqueue.streams.outputs.open import open_job_output
from gpuqueue.units.prepare import prepare
from gpuqueue.units.unit import as_unit
from tests.cluster.stepping import Writer, interleavings, watch_operations
from tests.cluster.units import draw, visits

SPANS = [Span(0, 3), Span(3, 5)]
COUNT = SPANS[-1].stop
IDENTITY = {"unit": "u", "seed": 0, "max_steps": None, "input": "i", "rows": "npz", "constants": {}}


@pytest.fixture
def folders(tmp_path, monkeypatch):
    watch_operations(monkeypatch)
    return (tmp_path / str(number) for number in itertools.count())


def outcome_of(span, value, **more):
    return Outcome(*span, {"draw": np.full(span.items, float(value))}, stats=Stats(items=span.items), **more)


def rows_in(path):
    if path.suffix == ".npy":
        return np.load(path).tolist()
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [value for file in files for value in pq.ParquetFile(file).read(use_threads=False)[0].to_pylist()]


@pytest.mark.parametrize(("name", "overwrites"), [("out.npy", False), ("out.parquet", True), ("out/", True)])
def test_no_partial_output_ever_has_the_name(folders, name, overwrites):
    work = prepare(as_unit(draw), frozenset(), visits(), RunOptions())
    job = SimpleNamespace()

    def publish(output, epoch, value):
        tallies = {"visits": np.full(16, value)}
        result = work.result(outcome_of(Span(0, COUNT), value, tallies=tallies))
        result.stats = result.stats.but(yielded=COUNT)
        publisher = Publisher(
            None, SimpleNamespace(output=output, checkpoint=None, client="", key=""), StopSignal()
        )
        output = publisher.take_over(epoch)
        for span in SPANS:
            output.write_part(output.table(outcome_of(span, value), None), *span)
        publisher.place(SPANS, result)

    def opened(folder):
        return open_job_output(f"{folder}/{name}", overwrites, work, None).resized(COUNT, None)

    def check():
        """The output is absent or whole, and belongs with the tally beside it."""
        path = job.output.path
        if (
            path.exists()
            and (names := [(e.name, e.inode(), e.stat().st_size) for e in os.scandir(path.parent)])
            != job.seen
        ):
            job.seen, job.value = names, np.load(job.output.array_path("visits"))[0] - 7
            assert rows_in(path) == [job.value] * COUNT

    def start_first():
        (folder := next(folders)).mkdir()
        if overwrites:
            publish(earlier := opened(folder), 1, 100)
            earlier.abandon()
        job.output, job.seen = opened(folder), None
        return Writer(lambda: publish(job.output, 1, 1), check)

    def start_second():
        return Writer(lambda: publish(job.output, 2, 1), check)

    for _ in interleavings(start_first, start_second, random.Random(name)):
        job.output.abandon()
        assert rows_in(job.output.path) == [1] * COUNT
        assert sorted(job.output.path.parent.iterdir()) == [job.output.path, job.output.array_path("visits")]


def test_a_checkpoint_never_mixes_two_drivers_tallies_or_holds_half_a_part(folders):
    job = SimpleNamespace()

    def save(folder, epoch):
        with FolderLock(folder, "job", epoch) as lock:
            checkpoint = Checkpoint(folder, lock.drafts)
            checkpoint.begin(IDENTITY)
            sums = checkpoint.read_sums()
            done = {report.span for report in checkpoint.read_parts(sums.counted)}
            for span in (span for span in SPANS if span not in done):
                outcome = outcome_of(span, span.start, tallies={"big": np.full(2000, span.items)})
                checkpoint.write_part(Report(outcome, "worker", 0.0, 1.0))
                if not sums.counted.covers(span):
                    total = sums.tallies.get("big", 0) + outcome.tallies["big"]
                    sums = TallySums({"big": total}, RangeSet([*sums.counted, span]))
                    checkpoint.write_sums(sums)

    def start_first():
        job.folder = next(folders)
        return Writer(lambda: save(job.folder, 1))

    for _ in interleavings(start_first, lambda: Writer(lambda: save(job.folder, 2)), random.Random(0)):
        checkpoint = Checkpoint(job.folder)
        checkpoint.check(IDENTITY)
        sums = checkpoint.read_sums()
        assert (sums.counted.items, set(sums.tallies["big"])) == (COUNT, {COUNT})
        parts = {
            part.span: part.outcome.columns["draw"].tolist() for part in checkpoint.read_parts(sums.counted)
        }
        assert parts == {span: [span.start] * span.items for span in SPANS}


def test_the_lock_of_a_job_that_died_on_another_machine_is_freed_with_no_flock(tmp_path, monkeypatch):
    earlier = set(threading.enumerate())
    monkeypatch.setattr(folder_lock, "WAIT_S", 0.1)
    monkeypatch.setattr(folder_lock, "PULSE_S", 0.02)
    dead = FolderLock(tmp_path, "first", 1).__enter__()
    monkeypatch.setattr(folder_lock, "_machine", lambda: "another")
    with pytest.raises(InputError, match="another job is using the checkpoint"):
        FolderLock(tmp_path, "second", 1).__enter__()
    dead._released.set()  # its pulse stops, and it removes nothing
    for thread in set(threading.enumerate()) - earlier:
        if thread.name == "gpuqueue-pulse":
            thread.join()
    monkeypatch.setattr(folder_lock, "LEASE_S", 0.2)
    with FolderLock(tmp_path, "second", 1), pytest.raises(gpuqueue.OutputError):
        Checkpoint(tmp_path, dead.drafts).begin(IDENTITY)


def test_a_folder_that_nfs_remembers_as_missing_is_found_by_opening_its_parent(tmp_path, monkeypatch):
    folder, open_file = tmp_path / "made elsewhere", os.open

    def revalidating(path, *arguments):
        if path == tmp_path:
            folder.mkdir(exist_ok=True)
        return open_file(path, *arguments)

    monkeypatch.setattr(os, "open", revalidating)
    assert shared_folder.wait_for_folder(folder, StopSignal())
