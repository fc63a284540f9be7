"""Which worker runs which range next. Events go in and chunks come out; time comes in as an argument."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from gpuqueue.cluster.policy.ledger import Ledger
from gpuqueue.cluster.policy.ranges import Span
from gpuqueue.cluster.policy.sizing import ChunkRules, Sizer
from gpuqueue.core.errors import DeviceError

IN_FLIGHT = 2  # one chunk's tail and copies overlap the other's kernel
MAX_IN_FLIGHT = 4  # two more may read and write their rows, or wait their turn
MAX_LOSSES = 8  # a range that was on this many dying workers is what kills them
GRACE_S = 0.25
UNMEASURED_GRACE_S = 5.0  # the first chunk also compiles


@dataclass(frozen=True, eq=False)
class Chunk:
    """One attempt at a span."""

    number: int
    span: Span
    worker: str
    overdue_s: float  # the time after which it is a straggler
    alone: bool = False  # it must have the device to itself, so that a fault is known to be its own
    backs_up: str | None = None  # the straggling worker that also has this span


class ChunkPolicy:
    """Cuts a job's free items into chunks, lends them to workers, and backs up those that are late."""

    def __init__(self, ledger: Ledger, rules: ChunkRules, suspects: Iterable[tuple[int, int]] = ()) -> None:
        self.ledger = ledger
        self._rules = rules
        self._sizer = Sizer(ledger.count, rules)
        self._numbers = itertools.count()
        self._by_worker: dict[str, list[Chunk]] = {}
        self._by_span: dict[Span, list[Chunk]] = {}
        # Entry n holds the workers with n chunks, longest waiting first. The dicts are ordered sets.
        self._by_load: list[dict[str, None]] = [{} for _ in range(MAX_IN_FLIGHT + 1)]
        self._held_back: set[str] = set()
        self._orphans: set[Span] = set()  # lent, but with no worker
        self._losses: Counter[Span] = Counter()
        self._end = ledger.count
        self.horizon = ledger.count  # free items from here on wait, so that idle workers back up stragglers
        # On a GPU, a chunk's last small kernels wait for the other chunk's, so the two may end together.
        # A third that waits on the worker then hides the round trip.
        self.keeps_spare = False
        self.suspects = {Span(*span) for span in suspects}  # were running when a CUDA context was ruined
        for span in self.suspects:
            ledger.lend(span)
            self._orphans.add(span)

    @property
    def workers(self) -> set[str]:
        return set(self._by_worker)

    def is_held_back(self, worker: str) -> bool:
        return worker in self._held_back

    def is_running(self, chunk: Chunk) -> bool:
        return chunk in self._by_span.get(chunk.span, ())

    def backlog_s(self) -> float | None:
        """How long one average worker would need for the rest. None before the first measurement."""
        if self._rules.whole or not self._sizer.mean_items_per_s:
            return None
        return (self.ledger.count - self.ledger.done.items) / self._sizer.mean_items_per_s

    def add_worker(self, worker: str, lanes: int = 1) -> None:
        self._by_worker[worker] = []
        self._sizer.add_worker(worker, lanes)
        self._file(worker)

    def hold_back(self, worker: str, held: bool = True) -> None:
        """Give a worker no more chunks, but still take the answers to those it has."""
        (self._held_back.add if held else self._held_back.discard)(worker)
        self._file(worker)

    def remove_worker(self, worker: str) -> list[Chunk]:
        """Forget a worker, and return its chunks. Unless it was held back, they may have killed it."""
        died = worker not in self._held_back
        self.hold_back(worker)
        chunks = list(self._by_worker[worker])
        for chunk in chunks:
            self.returned(chunk, blame=died)
        del self._by_worker[worker]
        self._held_back.remove(worker)
        self._sizer.remove_worker(worker)
        return chunks

    def next_chunk(self, now_s: float) -> Chunk | None:
        """One more chunk to start, for the worker that has the fewest."""
        worker = next(itertools.chain(*self._by_load[: self._depth()]), None)
        if worker is None:
            return None
        if self.suspects:  # nothing else starts until they are cleared, or it could ruin worker after worker
            if self._orphans >= self.suspects:
                return self._issue(min(self.suspects), worker, now_s)
            return None
        if self._orphans and min(self._orphans).start < self._end:
            return self._issue(min(self._orphans), worker, now_s)
        free = self.ledger.first_free()
        if free is not None and free.start < min(self._end, self.horizon):
            span = self._sizer.cut(worker, free, self.ledger.free.items)
            self.ledger.lend(span)
            return self._issue(span, worker, now_s)
        if self._by_worker[worker] or self._rules.whole:
            return None
        late = (chunks[0] for chunks in self._by_span.values() if len(chunks) == 1)
        straggler = next((chunk for chunk in late if chunk.overdue_s < now_s), None)
        return straggler and self._issue(straggler.span, worker, now_s, straggler.worker)

    def finished(self, chunk: Chunk, busy_s: float | None) -> list[Chunk] | None:
        """Take a result. Returns the other attempts at its span, now of no use, or None to discard it."""
        if not self.is_running(chunk) or not self.ledger.accept(chunk.span):
            return None
        if busy_s is not None:
            self._sizer.record(chunk.worker, chunk.span.items, busy_s)
        attempts = list(self._by_span[chunk.span])
        for attempt in attempts:
            self._drop(attempt)
        self.suspects.discard(chunk.span)
        del self._losses[chunk.span]
        return [attempt for attempt in attempts if attempt is not chunk]

    def count_rows(self, chunk: Chunk, yielded_rows: int, read_bytes: int = 0) -> None:
        self._sizer.record_rows(chunk.span.items, yielded_rows)
        self._sizer.record_read(chunk.span.items, read_bytes)

    def most_read_bytes(self, chunk: Chunk) -> int | None:
        """If the chunk's rows turn out longer than this, it should be cut smaller rather than read."""
        return self._sizer.most_read_bytes(chunk.span.items) if self.can_cut(chunk) else None

    def returned(self, chunk: Chunk, *, blame: bool = False) -> None:
        """The chunk will give no result. With `blame`, it may be the cause."""
        self._drop(chunk)
        if chunk.span not in self._by_span:
            self._orphans.add(chunk.span)
        self._losses[chunk.span] += blame
        if self._losses[chunk.span] >= MAX_LOSSES:
            raise DeviceError(
                f"{chunk.span} were lost {MAX_LOSSES} times in a row, as their worker died or was cut off; "
                "look in the workers' logs for a crash, a lack of memory or a blocked port"
            )

    def can_cut(self, chunk: Chunk) -> bool:
        return chunk.span.items > 1 and not self._rules.whole

    def out_of_memory(self, chunk: Chunk) -> None:
        """The chunk's items are cut anew, and its worker gets fewer at a time."""
        self._sizer.shrink(chunk.worker, chunk.span.items)
        self._drop(chunk)
        if chunk.span not in self._by_span:
            self.suspects.discard(chunk.span)
            self.ledger.take_back(chunk.span)

    def suspect(self, chunk: Chunk) -> None:
        """The chunk was running when its worker's CUDA context was ruined, perhaps by another chunk."""
        self.suspects.add(chunk.span)
        self.returned(chunk)

    def end_at(self, index: int) -> list[Chunk]:
        """Start nothing at or past `index`. Returns the chunks there, which are given up."""
        self._end = min(self._end, index)
        beyond = [chunk for span, chunks in self._by_span.items() if span.start >= index for chunk in chunks]
        for chunk in beyond:
            self.returned(chunk)
        return beyond

    def _depth(self) -> int:
        free_items = self.ledger.free.items
        if self._sizer.rows_are_the_cost(free_items):
            return MAX_IN_FLIGHT
        return IN_FLIGHT + (self.keeps_spare and self._sizer.round_trips_matter(free_items))

    def _issue(self, span: Span, worker: str, now_s: float, backs_up: str | None = None) -> Chunk:
        ahead = self._by_worker[worker]
        expected_s = self._sizer.expected_s(worker, span.items + sum(other.span.items for other in ahead))
        patience_s = UNMEASURED_GRACE_S if expected_s is None else 1.5 * expected_s + GRACE_S
        chunk = Chunk(next(self._numbers), span, worker, now_s + patience_s, span in self.suspects, backs_up)
        self._orphans.discard(span)
        self._by_span.setdefault(span, []).append(chunk)
        ahead.append(chunk)
        self._file(worker)
        return chunk

    def _file(self, worker: str) -> None:
        for workers in self._by_load:
            workers.pop(worker, None)
        if worker not in self._held_back:
            self._by_load[len(self._by_worker[worker])][worker] = None

    def _drop(self, chunk: Chunk) -> None:
        self._by_worker[chunk.worker].remove(chunk)
        self._file(chunk.worker)
        self._by_span[chunk.span].remove(chunk)
        if not self._by_span[chunk.span]:
            del self._by_span[chunk.span]
