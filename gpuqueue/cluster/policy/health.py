"""Which workers are set aside because their device failed, and when each is tried again."""

from __future__ import annotations

from dataclasses import dataclass, field

FIRST_REST_S = 2.0
LONGEST_REST_S = 60.0
MEMORY_S = 600.0  # a failure that nothing has confirmed for this long is forgotten


@dataclass(frozen=True)
class Failures:
    """A device's failures since it last finished a chunk."""

    count: int
    reason: str
    last_at: float

    @property
    def retry_at(self) -> float:
        return self.last_at + min(FIRST_REST_S * 2 ** min(self.count - 1, 32), LONGEST_REST_S)


@dataclass
class DeviceHealth:
    """The failures of devices, by `WorkerRow.name`, which a restart of the worker does not change."""

    failures: dict[str, Failures] = field(default_factory=dict)

    def failed(self, name: str, reason: str, now_at: float) -> bool:
        """Whether this is news. The chunks that were already on the device fail with it, and count once."""
        if self.is_resting(name, now_at):
            return False
        count = self.failures[name].count if name in self.failures else 0
        self.failures[name] = Failures(count + 1, reason, now_at)
        return True

    def succeeded(self, name: str, started_at: float) -> None:
        if name in self.failures and started_at > self.failures[name].last_at:
            del self.failures[name]

    def is_resting(self, name: str, now_at: float) -> bool:
        return name in self.failures and now_at < self.failures[name].retry_at

    def forget_old(self, now_at: float) -> None:
        self.failures = {name: f for name, f in self.failures.items() if now_at - f.last_at < MEMORY_S}
