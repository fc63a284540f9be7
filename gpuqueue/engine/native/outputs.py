"""Allocates the columns of a unit that gives one row for each item."""

from __future__ import annotations

from gpuqueue.core.errors import DeviceMemoryError
from gpuqueue.core.figures import format_bytes
from gpuqueue.core.types import AnyArray
from gpuqueue.engine.native.memory import Allocator
from gpuqueue.units.work import Work

SURELY_FREE_BYTES = 256 << 20


def allocate_columns(work: Work, items: int, memory: Allocator) -> dict[str, AnyArray]:
    """Empty for a unit that yields, whose rows get their room as they come."""
    if work.program.yields:
        return {}
    size_bytes = items * work.row_bytes
    # The host would grant the address space, and kill the process once the items had filled it.
    if size_bytes > SURELY_FREE_BYTES and size_bytes > (available := memory.available_bytes()):
        raise DeviceMemoryError(
            f"the results of {items:,} items of {work.program.name} take {format_bytes(size_bytes)}, and "
            f"{memory.name} has {format_bytes(available)} free; run fewer items at once, return less, or "
            "give submit an output"
        )
    return {column.name: column.allocate(items, memory.arrays) for column in work.outputs}
