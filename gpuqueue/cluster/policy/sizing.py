"""How many items go into a worker's next chunk. It knows nothing of Dask and reads no clock."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from gpuqueue.cluster.policy.ranges import Span
from gpuqueue.core.limits import MAX_ITEMS

TARGET_S = 0.25
SHORTEST_S = 0.04  # two such chunks still hide Dask's round trip
DRIVER_S_PER_CHUNK = 0.01
GROWTH = 16  # a chunk is at most this many times the largest that was timed
FIRST_ITEMS = 64
READ_BYTES = 32 * 2**20  # of text and lists that one chunk should read from a file
GPU_LANES = 2**19  # about two items for each thread that a large GPU holds
MIN_ROUNDS = 16
OVERSIZE = 16  # how far a chunk of wide rows may pass `max_items` to fill a GPU


@dataclass(frozen=True)
class ChunkRules:
    """What a job's data asks of its chunks."""

    max_items: int = MAX_ITEMS  # bounds a chunk's memory
    max_rows: int | None = None  # likewise, for a unit that yields
    shortest_s: float = 0.0  # long enough to pay for moving the chunk's tallies
    edges: Sequence[int] = ()  # ascending indices at which the input is cheapest to cut
    within_edges: bool = False  # no chunk may span an edge
    walls: Sequence[int] = ()  # ascending indices that no chunk may span, whatever the edges
    whole: bool = False  # the job is one chunk
    growth: int = GROWTH
    leap_items: int = 0  # so many may follow any timed chunk at once, if the speed allows


@dataclass
class _Speed:
    """One worker's measured speed, and the limits on its chunks."""

    lanes: int  # a smaller chunk than this leaves part of the device idle, and ends no sooner
    items: float = 0.0
    busy_s: float = 0.0
    fitting_items: int = MAX_ITEMS

    @property
    def items_per_s(self) -> float:
        return self.items / self.busy_s if self.items else 0.0


class Sizer:
    """Sizes chunks from each worker's measured speed. A worker not yet measured is taken to be average."""

    def __init__(self, count: int, rules: ChunkRules) -> None:
        self._count = count
        self._rules = rules
        self._speeds: dict[str, _Speed] = {}
        self._measured = 0
        self._measured_items_per_s = 0.0
        self._largest_timed = 0
        # Until some items have shown how much they yield, not even a GPU gets more than the first few.
        self._yielding_items = (
            rules.max_items if rules.max_rows is None else min(rules.max_items, FIRST_ITEMS // OVERSIZE)
        )
        self._recent_items = self._recent_rows = 0.0
        self._reading_items = MAX_ITEMS

    @property
    def _max_items(self) -> int:
        return min(self._yielding_items, self._reading_items)

    def add_worker(self, worker: str, lanes: int) -> None:
        self._speeds[worker] = _Speed(lanes)

    def remove_worker(self, worker: str) -> None:
        self._count_in(self._speeds.pop(worker), -1)

    def record(self, worker: str, items: int, busy_s: float) -> None:
        speed = self._speeds[worker]
        self._count_in(speed, -1)
        # A much larger chunk says all that the earlier ones did, with less overhead in it.
        memory = 0.0 if items > 2 * speed.items else 0.3
        speed.items = memory * speed.items + items
        speed.busy_s = memory * speed.busy_s + max(busy_s, 1e-6)
        speed.fitting_items = min(speed.fitting_items + speed.fitting_items // 8 + 1, MAX_ITEMS)
        self._count_in(speed, 1)
        self._largest_timed = max(self._largest_timed, items)

    def record_rows(self, items: int, yielded_rows: int) -> None:
        if self._rules.max_rows is not None:
            self._recent_items = self._recent_items / 2 + items
            self._recent_rows = self._recent_rows / 2 + yielded_rows
            fitting = int(self._rules.max_rows * self._recent_items / max(self._recent_rows, 1))
            self._yielding_items = min(max(fitting, 1), self._rules.max_items)

    def record_read(self, items: int, read_bytes: int) -> None:
        """Rows may grow longer along a file. After long ones, chunks grow back by steps."""
        fitting = max(READ_BYTES * items // read_bytes, 1) if read_bytes else MAX_ITEMS
        self._reading_items = min(fitting, 2 * self._reading_items)

    def most_read_bytes(self, items: int) -> int:
        return int(2 * READ_BYTES * min(max(items / self._max_items, 1), OVERSIZE))

    def shrink(self, worker: str, items: int) -> None:
        """`items` did not fit in the worker's memory."""
        speed = self._speeds[worker]
        speed.fitting_items = min(speed.fitting_items, max(items // 4, 1))

    @property
    def mean_items_per_s(self) -> float:
        return self._measured_items_per_s / self._measured if self._measured else 0.0

    def round_trips_matter(self, free_items: int) -> bool:
        """Whether chunks are at their shortest but for the tail, and the tail is still far."""
        workers = len(self._speeds)
        is_small_cluster = 2 * DRIVER_S_PER_CHUNK * workers <= TARGET_S
        return is_small_cluster and 0 < 4 * TARGET_S * self._measured_items_per_s < free_items

    def rows_are_the_cost(self, free_items: int) -> bool:
        """Whether the largest chunk keeps a device busy so briefly that moving its rows takes longer."""
        most = self._max_items
        return most < self.mean_items_per_s * TARGET_S / 2 and free_items > most * (len(self._speeds) - 1)

    def expected_s(self, worker: str, items: int) -> float | None:
        items_per_s = self._items_per_s(worker)
        return items / items_per_s if items_per_s else None

    def cut(self, worker: str, free: Span, free_items: int) -> Span:
        """The worker's next chunk, from the front of `free`. `free_items` are all that nobody has yet."""
        if self._rules.whole:
            return free
        if (wall := bisect_right(self._rules.walls, free.start)) < len(self._rules.walls):
            free = Span(free.start, min(free.stop, self._rules.walls[wall]))
        speed = self._speeds[worker]
        most = self._max_items
        enough = min(speed.lanes, math.ceil(self._count / len(self._speeds)), OVERSIZE * most)
        items = max(min(self._wanted_items(worker, free_items), most), enough)
        stop = min(free.start + min(items, speed.fitting_items), free.stop)
        return Span(free.start, self._at_edge(free, stop))

    def _wanted_items(self, worker: str, free_items: int) -> int:
        workers = len(self._speeds)
        items_per_s = self._items_per_s(worker)
        if not items_per_s:
            return min(FIRST_ITEMS, self._count // (4 * workers))
        shortest_s = max(SHORTEST_S, DRIVER_S_PER_CHUNK * workers, self._rules.shortest_s)
        duration_s = max(TARGET_S, 2 * shortest_s)
        if workers > 1:  # shrink the tail, so that all workers end together
            left_s = free_items / (self.mean_items_per_s * workers)
            duration_s = min(duration_s, max(left_s / 3, shortest_s))
        # Long chunks report late. Keep only a small part of the stream in flight, as its cost may change.
        cautious_items = max(self._count / (MIN_ROUNDS * workers), items_per_s * TARGET_S)
        grown_items = max(self._rules.growth * self._largest_timed, self._rules.leap_items)
        return math.ceil(min(items_per_s * duration_s, cautious_items, grown_items))

    def _at_edge(self, free: Span, stop: int) -> int:
        edges = self._rules.edges
        first, end = bisect_right(edges, free.start), bisect_right(edges, stop)
        if first == end:
            return stop
        if self._rules.within_edges:
            return edges[first]
        return stop if stop == free.stop else edges[end - 1]

    def _items_per_s(self, worker: str) -> float:
        return self._speeds[worker].items_per_s or self.mean_items_per_s

    def _count_in(self, speed: _Speed, sign: int) -> None:
        if speed.items:
            self._measured += sign
            self._measured_items_per_s += sign * speed.items_per_s
