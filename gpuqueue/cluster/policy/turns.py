"""Whose turn it is on a worker's device, among the chunks of all jobs."""

from __future__ import annotations

from dataclasses import dataclass

from gpuqueue.cluster.policy.chunks import IN_FLIGHT

HEAD_START_S = 0.5  # a job's first device time goes before everything, so that a small job never waits
PATIENCE_S = 1.0  # a chunk that has run this long may never end, so others start beside it
LINGER_S = 0.2  # a job keeps its priority across the round trip to its next chunk
CREDIT_S = 1.0  # the most that a job can save up by being idle


@dataclass
class _Account:
    """One job's priority, and its use of a device."""

    priority: int
    used_s: float = 0.0
    fair_s: float = 0.0  # the time used, but never far behind the other jobs'
    seen_s: float = 0.0

    @property
    def is_new(self) -> bool:
        return self.used_s < HEAD_START_S


@dataclass(eq=False)
class Turn:
    """One chunk's claim on a device."""

    account: _Account
    alone: bool
    started_s: float = 0.0
    busy_s: float = 0.0  # its share of the time for which it had the device


class Turns:
    """Who may run. Jobs alternate, two chunks at a time, so that each chunk's time is its own job's."""

    def __init__(self) -> None:
        self._accounts: dict[str, _Account] = {}
        self._waiting: list[Turn] = []
        self._running: list[Turn] = []
        self._charged_until_s = 0.0
        self._fair_s = 0.0

    def arrive(self, job: str, priority: int, alone: bool) -> Turn:
        account = self._accounts.setdefault(job, _Account(priority))
        account.fair_s = max(account.fair_s, self._fair_s - CREDIT_S)
        self._waiting.append(Turn(account, alone))
        return self._waiting[-1]

    def try_start(self, turn: Turn, now_s: float) -> bool:
        self._charge(now_s)
        if not self._may_start(turn, now_s):
            return False
        self._waiting.remove(turn)
        self._running.append(turn)
        turn.started_s = now_s
        self._fair_s = max(self._fair_s, turn.account.fair_s)
        return True

    def leave(self, turn: Turn, now_s: float) -> None:
        self._charge(now_s)
        (self._running if turn in self._running else self._waiting).remove(turn)
        turn.account.seen_s = now_s

    def forget(self, job: str) -> None:
        self._accounts.pop(job, None)

    def _may_start(self, turn: Turn, now_s: float) -> bool:
        loner = next((other for other in (*self._running, *self._waiting) if other.alone), None)
        if loner is not None:
            return turn is loner and not self._running
        account = turn.account
        active = [other for other in self._running if now_s - other.started_s < PATIENCE_S]
        own = sum(other.account is account for other in active)
        if account.is_new:
            return own < IN_FLIGHT and len(active) < 2 * IN_FLIGHT
        priority = self._top_priority(now_s)
        if account.priority < priority or own >= IN_FLIGHT or own < len(active):
            return False
        peers = (other.account for other in self._waiting if other.account.priority == priority)
        return account.fair_s <= min(peer.fair_s for peer in peers)

    def _top_priority(self, now_s: float) -> int:
        present = [turn.account for turn in (*self._running, *self._waiting)]
        recent = [account for account in self._accounts.values() if now_s - account.seen_s < LINGER_S]
        return max(account.priority for account in (*present, *recent))

    def _charge(self, now_s: float) -> None:
        for turn in self._running:
            share_s = (now_s - self._charged_until_s) / len(self._running)
            turn.busy_s += share_s
            turn.account.used_s += share_s
            turn.account.fair_s += share_s
        self._charged_until_s = now_s
