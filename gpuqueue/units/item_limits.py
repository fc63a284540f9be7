"""The limits on an item's recursion and lists. Memory is set aside for them when the unit is compiled."""

from __future__ import annotations

from dataclasses import dataclass

from gpuqueue.core.limits import DEFAULT_DEPTH, DEFAULT_LIST_LENGTH, MAX_DEPTH, MAX_LIST_LENGTH
from gpuqueue.core.options import check_integer


@dataclass(frozen=True)
class ItemLimits:
    """What a user may raise. An item that goes past one fails, with the same message on every device."""

    max_depth: int = DEFAULT_DEPTH
    max_list_length: int = DEFAULT_LIST_LENGTH

    def __post_init__(self) -> None:
        for name, highest in (("max_depth", MAX_DEPTH), ("max_list_length", MAX_LIST_LENGTH)):
            object.__setattr__(self, name, check_integer(name, getattr(self, name), 1, highest))

    @property
    def too_deep(self) -> str:
        return f"RecursionError: the calls go deeper than {self._named('max_depth')}"

    @property
    def too_long(self) -> str:
        return f"MemoryError: the list grows past {self._named('max_list_length')}"

    @property
    def too_many_lists(self) -> str:
        return f"MemoryError: the item's lists outgrow the room of {self._named('max_list_length')}"

    @property
    def too_many_arrays(self) -> str:
        what = "the arrays made here, which a list or a recursive call may keep,"
        return f"MemoryError: {what} outgrow the room of {self._named('max_list_length')}"

    @property
    def unmeasured(self) -> str:
        what = "an array whose size only turns out as the item runs"
        return f"MemoryError: {what} has more numbers than {self._named('max_list_length')}"

    def _named(self, name: str) -> str:
        remedy = f"raise it with gpuqueue.unit(function, {name}=N), or --{name.replace('_', '-')} N"
        return f"{name}={getattr(self, name)}; {remedy}"
