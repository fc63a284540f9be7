"""Names what held a run back, and the remedy, from its stats alone."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from gpuqueue.core.figures import counted, duration, percent, rounded
from gpuqueue.core.measurements import Measurements

# About the lanes that a data-centre GPU steps at once. With fewer items running, part of it stands still.
LANES_PER_GPU = 16_384
GOOD_LANE_UTILIZATION = 0.6
GOOD_BUSY_SHARE = 0.6
LONG_ITEM_TIMES_MEAN = 20
SHORT_ITEM_STEPS = 8  # below this, refilling a lane costs more than leaving it idle
SHORT_RUN_S = 2.0


@dataclass(frozen=True)
class Bottleneck:
    """What holds a run back. `name` is a fixed word for programs; `finding` and `remedy` are for people."""

    name: str
    level: Literal["good", "note", "warning"]
    finding: str
    remedy: str = ""

    def __str__(self) -> str:
        return f"{self.finding} {self.remedy}".strip()


@dataclass(frozen=True)
class DeviceUsage:
    """How a run used its devices. `stats.wall_s` is its own; the other times are sums over them."""

    stats: Measurements
    done_share: float = 1.0  # the part of the stream that the stats cover so far

    def time_share(self, seconds: float) -> float:
        # Two chunks overlap on a device, so its times can add up to more than the wall time.
        device_s = self.stats.wall_s * self.stats.devices
        return min(seconds / device_s, 1.0) if device_s else 0.0


def find_bottleneck(stats: Measurements, done_share: float = 1.0) -> Bottleneck:
    """The finding of the first rule that applies. `done_share` is the part of the stream that has run."""
    usage = DeviceUsage(stats, done_share)
    if not stats.items:
        return Bottleneck("no_items", "note", "No items ran.")
    for rule in _RULES:
        if found := rule(usage):
            return found
    if stats.device != "gpu":
        return Bottleneck(
            "cpu",
            "note",
            "This runs on the CPU.",
            "If you expected a GPU, run `gpuqueue doctor` on its machine.",
        )
    return Bottleneck(
        "none",
        "good",
        f"Well used: {percent(stats.lane_utilization)} of lanes are busy, and kernels run "
        f"{percent(usage.time_share(stats.kernel_s))} of the time.",
        "To go faster, add GPUs or make the unit's steps cheaper.",
    )


def _interpreted(usage: DeviceUsage) -> Bottleneck | None:
    stats = usage.stats
    if stats.device != "python":
        return None
    return Bottleneck(
        "python",
        "warning",
        "The unit runs as plain Python, uncompiled.",
        "Use device='auto', and run `gpuqueue doctor` to see what is missing.",
    )


def _compiling(usage: DeviceUsage) -> Bottleneck | None:
    stats = usage.stats
    share = usage.time_share(stats.compile_s)
    if share < 0.4:
        return None
    return Bottleneck(
        "compiling", "note", f"Compiling took {percent(share)} of the time.", "The next run finds it cached."
    )


def _long_items(usage: DeviceUsage) -> Bottleneck | None:
    """The longest item runs in one lane, so it sets the time once it outlasts a lane's fair share."""
    stats = usage.stats
    lanes = stats.devices * (LANES_PER_GPU if stats.device == "gpu" else 2)
    stands_out = stats.steps_max > LONG_ITEM_TIMES_MEAN * max(stats.steps_mean, 1)
    if not stands_out or stats.steps_max < stats.steps / usage.done_share / lanes:
        return None
    return Bottleneck(
        "long_items",
        "warning",
        f"A few very long items set the time: the longest took {stats.steps_max:,} steps, "
        f"against a mean of {rounded(stats.steps_mean)}.",
        "Put them first, split them, or cap them with max_steps and on_error='skip'.",
    )


def _few_items(usage: DeviceUsage) -> Bottleneck | None:
    stats = usage.stats
    items = round((stats.items + stats.spawned) / usage.done_share)
    if stats.device != "gpu" or items >= LANES_PER_GPU * stats.devices:
        return None
    return Bottleneck(
        "few_items",
        "warning",
        f"Too few items: {items:,} cannot fill {counted(stats.devices, 'GPU')}.",
        "Give each GPU 100,000 or more at once, or use device='cpu'.",
    )


def _small_passes(usage: DeviceUsage) -> Bottleneck | None:
    stats = usage.stats
    if stats.device != "gpu" or not stats.spawned or not stats.passes:
        return None
    items_per_pass = (stats.items + stats.spawned) / stats.passes
    if items_per_pass >= LANES_PER_GPU:
        return None
    return Bottleneck(
        "small_passes",
        "warning",
        f"The passes are too small to fill a GPU: {rounded(items_per_pass)} items on average.",
        "Start from more items at once, or do more work in an item before it spawns.",
    )


def _copies(usage: DeviceUsage) -> Bottleneck | None:
    stats = usage.stats
    share = usage.time_share(stats.copy_s)
    if stats.device != "gpu" or stats.copy_s <= stats.kernel_s or share < 0.25:
        return None
    return Bottleneck(
        "copies",
        "warning",
        f"Copies take longer than kernels: {duration(stats.copy_s)} against {duration(stats.kernel_s)}.",
        "Use narrower types, pass CuPy arrays, or sum into a Tally in place of a column.",
    )


def _waiting(usage: DeviceUsage) -> Bottleneck | None:
    stats = usage.stats
    busy = usage.time_share(stats.kernel_s + stats.copy_s + stats.compile_s)
    if busy >= GOOD_BUSY_SHARE:
        return None
    if stats.shared:
        return Bottleneck(
            "shared", "note", "The job shares its workers with others.", "A higher priority puts it first."
        )
    if stats.wall_s < SHORT_RUN_S:
        return Bottleneck(
            "short_run",
            "note",
            f"The run is so short that starting it took {percent(1 - busy)} of the time.",
            "Submit more items at once.",
        )
    return Bottleneck(
        "waiting",
        "warning",
        f"The {'GPUs' if stats.device == 'gpu' else 'workers'} spend {percent(1 - busy)} of the time "
        "waiting for input, for output or on other jobs.",
        "Read Parquet or NPY that the workers can see, and write to a folder.",
    )


def _idle_lanes(usage: DeviceUsage) -> Bottleneck | None:
    stats = usage.stats
    busy = stats.lane_utilization
    if busy is None or busy >= GOOD_LANE_UTILIZATION:
        return None
    finding = f"Only {percent(busy)} of lanes are busy"
    if stats.steps_mean < SHORT_ITEM_STEPS:
        return Bottleneck(
            "short_items",
            "note",
            f"{finding}, but items of {rounded(stats.steps_mean)} steps are too short for a refill to pay.",
            "Do more work in each item.",
        )
    if stats.kind in ("inplace", "warps"):
        return Bottleneck(
            "idle_lanes",
            "warning",
            f"{finding}: with the {stats.kind} queue, a warp waits for its longest item.",
            "Try kind='threads', or sort the input so that like items are neighbours.",
        )
    return Bottleneck(
        "idle_lanes",
        "warning",
        f"{finding}: they stand idle between refills.",
        "Raise min_utilization, or sort the input so that like items are neighbours.",
    )


_RULES: tuple[Callable[[DeviceUsage], Bottleneck | None], ...] = (
    _interpreted,
    _compiling,
    _long_items,
    _few_items,
    _small_passes,
    _copies,
    _waiting,
    _idle_lanes,
)
