"""A whole job's chunks by worker, in bounded memory: the longer the job, the more neighbours are merged."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from gpuqueue.cluster.protocol.events import ChunkAccepted

KEPT_SPANS = 4096
KEPT_WORKERS = 1024
KEPT_MARKS = 256
FINEST_RESOLUTION_S = 0.001


class ChunkSpan(NamedTuple):
    """One chunk on one worker, or several that ended close together. The fields after the third are sums."""

    started_at: float
    ended_at: float
    memory_share: float  # the GPU's fullest; 0 where it is not known
    chunks: int
    items: int
    kernel_s: float
    copy_s: float
    busy_lanes: int
    lanes: int

    @classmethod
    def of(cls, chunk: ChunkAccepted, memory_share: float) -> ChunkSpan:
        stats = chunk.stats
        # As in Stats.lane_utilization: a unit with no loop takes no steps, so its fetches count.
        lanes = stats.lane_steps or stats.lane_fetches
        busy_lanes = round((stats.lane_utilization or 0) * lanes)
        times = (stats.kernel_s, stats.copy_s)
        items = chunk.stop - chunk.start
        return cls(chunk.started_at, chunk.ended_at, memory_share, 1, items, *times, busy_lanes, lanes)

    def joined(self, other: ChunkSpan) -> ChunkSpan:
        return ChunkSpan._make(
            (
                min(self.started_at, other.started_at),
                max(self.ended_at, other.ended_at),
                max(self.memory_share, other.memory_share),
                *map(sum, zip(self[3:], other[3:], strict=True)),
            )
        )


class Mark(NamedTuple):
    """A fault or a reissue, drawn on a worker's row."""

    at: float
    kind: str  # reissue, lost, restart, aside or driver
    worker: str  # empty for the driver
    note: str


@dataclass
class Track:
    """One worker's part in a job."""

    name: str
    spans: list[ChunkSpan] = field(default_factory=list)
    # After this, a chunk that is still running may have used the device, so its idle time is not known yet.
    settled_at: float = 0.0
    left_at: float | None = None
    departure_is_marked: bool = False


class Timeline:
    """A job's tracks, by the worker's address, and its marks."""

    def __init__(self, started_at: float) -> None:
        self.tracks: dict[str, Track] = {}
        self.marks: deque[Mark] = deque(maxlen=KEPT_MARKS)
        self._started_at = started_at
        self._resolution_s = FINEST_RESOLUTION_S
        self._span_count = 0

    def track(self, worker: str, name: str) -> Track:
        if worker not in self.tracks:
            if len(self.tracks) == KEPT_WORKERS:
                stalest = min(self.tracks, key=lambda address: self.tracks[address].settled_at)
                self._span_count -= len(self.tracks.pop(stalest).spans)
            self.tracks[worker] = Track(name)
        return self.tracks[worker]

    @property
    def most_workers(self) -> int:
        """How many took part at once. A restarted worker returns under a new address, and counts as one."""
        tracks = [track for track in self.tracks.values() if track.spans]
        changes = [(track.spans[0].started_at, 1) for track in tracks]
        changes += [(track.left_at, -1) for track in tracks if track.left_at is not None]
        return max(accumulate(change for _, change in sorted(changes)), default=0)

    def add(self, track: Track, span: ChunkSpan) -> None:
        previous_end = track.spans[-1].ended_at if track.spans else span.started_at
        track.settled_at = previous_end if span.started_at < previous_end else span.ended_at
        self._extend(track, [span])
        while self._span_count > KEPT_SPANS:
            self._resolution_s *= 2
            self._span_count = 0
            for coarser in self.tracks.values():
                spans, coarser.spans = coarser.spans, []
                self._extend(coarser, spans)

    def _extend(self, track: Track, spans: Iterable[ChunkSpan]) -> None:
        for span in spans:
            if track.spans and self._slot(span) <= self._slot(track.spans[-1]):
                track.spans[-1] = track.spans[-1].joined(span)
            else:
                track.spans.append(span)
                self._span_count += 1

    def _slot(self, span: ChunkSpan) -> float:
        return (span.ended_at - self._started_at) // self._resolution_s
