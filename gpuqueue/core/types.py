"""The annotations that give a unit's parameters their roles, and the record of a parameter."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, overload

import numpy as np

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
Subscript = int | np.integer[Any] | tuple[int | np.integer[Any], ...]

# A NumPy or a CuPy array. CuPy is optional, so the type cannot be named.
AnyArray = Any
# Each parameter whose column is broadcast, with its `Parameter.quotients`.
Quotients = frozenset[tuple[str, int]]


class Ragged(Protocol[T_co]):
    """This item's row of a list, string or bytes column."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[T_co]: ...
    @overload
    def __getitem__(self, at: int | np.integer[Any], /) -> T_co: ...
    @overload
    def __getitem__(self, at: slice, /) -> Ragged[T_co]: ...


class Array(Protocol[T_co]):
    """A read-only array that all items share or, as a return annotation, an array for each item."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[T_co]: ...
    @overload
    def __getitem__(self, at: Subscript, /) -> T_co: ...
    @overload
    def __getitem__(self, at: slice, /) -> Array[T_co]: ...


class Tally(Protocol[T]):
    """A write-only array of 64-bit numbers, which items add to with `+=` or keep extremes in.

    One tally takes one kind of operation: `+=` and `-=`, or `min`, or `max`.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, at: Subscript, /) -> T: ...
    def __setitem__(self, at: Subscript, value: T, /) -> None: ...
    def min(self, at: Subscript, value: T, /) -> None: ...
    def max(self, at: Subscript, value: T, /) -> None: ...


class Atomic(Protocol[T]):
    """A read-write array. Each method is one atomic update, and returns the value it found."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, at: Subscript, /) -> T: ...
    def __setitem__(self, at: Subscript, value: T, /) -> None: ...
    def add(self, at: Subscript, value: T, /) -> T: ...
    def min(self, at: Subscript, value: T, /) -> T: ...
    def max(self, at: Subscript, value: T, /) -> T: ...
    def compare_and_swap(self, at: Subscript, expected: T, value: T, /) -> T: ...


class Role(enum.Enum):
    """What kind of thing a parameter is: a number, a row or one of the shared arrays."""

    SCALAR = "scalar"
    RAGGED = "Ragged"
    ARRAY = "Array"
    TALLY = "Tally"
    ATOMIC = "Atomic"

    @property
    def takes_column(self) -> bool:
        return self in (Role.SCALAR, Role.RAGGED)


@dataclass(frozen=True)
class Parameter:
    """One parameter of a unit. `dtype` is that of its value or elements; a tally's is 64 bits wide."""

    name: str
    role: Role
    dtype: np.dtype[Any]
    weak: bool = False  # annotated with Python's int, float or bool, not with a NumPy type
    default: Any = None  # None when there is none
    quotients: int = 0  # the divisions that index its column, if that is broadcast
