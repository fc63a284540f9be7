"""How a stream's items are arranged, which is how its result is arranged too."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Layout:
    """The shape of a stream, whose items count in C order, and the labels of its axes if it has any."""

    shape: Shape
    dims: tuple[Any, ...] | None = None  # the name of each axis
    coords: Mapping[Any, Any] = field(default_factory=dict)  # as `xarray.Dataset` takes them

    @property
    def count(self) -> int:
        return math.prod(self.shape)
