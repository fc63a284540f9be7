"""One job's workers over time, as the arrays that the plots draw. Times are seconds since the job began."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuqueue.core.figures import one_line
from gpuqueue.monitor.state.activity import Activity, Floats, measure_activity
from gpuqueue.monitor.state.job import JobRecord
from gpuqueue.monitor.state.status import name_order
from gpuqueue.monitor.state.timeline import ChunkSpan, Track

INTERVALS = 60
LABEL_CHARACTERS = 28


@dataclass(frozen=True)
class History:
    """What the plots over time show of one job."""

    labels: list[str]  # one for each worker, which is a row of the plots
    edges_s: Floats
    activity: Activity  # each share is an array of rows by intervals
    chunks: dict[str, Any]  # columns: the fields of a ChunkSpan, `row`, `left_s`, `right_s` and `own`
    marks: dict[str, Any]  # columns: `at_s`, `row`, `kind` and `note`


def overlapping_jobs(job: JobRecord, all_jobs: Iterable[JobRecord], now: float) -> list[JobRecord]:
    return [
        other
        for other in all_jobs
        if other is not job
        and other.started_at < (job.ended_at or now)
        and (other.ended_at or now) > job.started_at
    ]


def job_history(job: JobRecord, all_jobs: Iterable[JobRecord], now: float) -> History:
    ended_at = max(now if job.ended_at is None else job.ended_at, job.started_at + 1e-3)
    edges = np.linspace(job.started_at, ended_at, INTERVALS + 1)
    middles = (edges[1:] + edges[:-1]) / 2
    neighbours = overlapping_jobs(job, all_jobs, now)
    tracks = sorted(job.timeline.tracks.items(), key=lambda entry: name_order(entry[1].name))
    shares = np.full((len(Activity._fields), len(tracks), INTERVALS), np.nan)
    drawn: list[tuple[float, ...]] = []
    for row, (address, track) in enumerate(tracks):
        spans = [(_within(span, job.started_at, ended_at), True) for span in _untangled(track)]
        spans += [
            (span, False)
            for other in neighbours
            if address in other.timeline.tracks
            for span in _untangled(other.timeline.tracks[address])
            if span.ended_at > job.started_at and span.started_at < ended_at
        ]
        if not spans:
            continue
        spans.sort(key=lambda entry: entry[0].ended_at)
        known_from = min(span.started_at for span, _ in spans)
        known_until = track.left_at or (track.settled_at if job.is_running else ended_at)
        known = (edges[1:] > known_from) & (middles <= known_until)
        ours, theirs = [span for span, own in spans if own], [span for span, own in spans if not own]
        shares[:, row] = np.where(known, measure_activity(ours, edges, theirs), np.nan)
        # Two chunks run at once. Each is drawn from where the one before it ended, so that both show.
        previous_end_s = {True: 0.0, False: 0.0}
        for span, own in spans:
            left_s = max(previous_end_s[own], span.started_at - job.started_at)
            previous_end_s[own] = span.ended_at - job.started_at
            drawn.append((*span, row, left_s, previous_end_s[own], own))

    names = (*ChunkSpan._fields, "row", "left_s", "right_s", "own")
    rows = {address: row for row, (address, _) in enumerate(tracks)}
    marks = [mark for mark in job.timeline.marks if mark.worker in rows or not mark.worker]
    return History(
        labels=[one_line(track.name.rpartition("://")[2], LABEL_CHARACTERS) for _, track in tracks],
        edges_s=edges - job.started_at,
        activity=Activity(*shares),
        chunks=dict(zip(names, np.array(drawn, np.float64).reshape(-1, len(names)).T, strict=True)),
        marks={
            "at_s": [mark.at - job.started_at for mark in marks],
            "row": [rows.get(mark.worker, -0.5) for mark in marks],
            "kind": [mark.kind for mark in marks],
            "note": [mark.note for mark in marks],
        },
    )


def _within(span: ChunkSpan, first_at: float, last_at: float) -> ChunkSpan:
    """Workers only estimate the scheduler's clock, so a job's chunk may seem to lie outside the job."""
    started_at, ended_at = (min(max(at, first_at), last_at) for at in (span.started_at, span.ended_at))
    return span._replace(started_at=started_at, ended_at=ended_at)


def _untangled(track: Track) -> Iterator[ChunkSpan]:
    """A merged span's first chunk overlaps the span before it, which would show as a ripple."""
    previous_end = 0.0
    for span in track.spans:
        yield span._replace(started_at=max(span.started_at, previous_end)) if span.chunks > 2 else span
        previous_end = span.ended_at
