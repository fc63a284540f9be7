"""The types of numbers, which promote as in NumPy 2."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


@dataclass(frozen=True)
class Pointer:
    """The type of an address: of read-only numbers, or within the item's slot of a pool."""

    element: str
    writable: bool = False
    in_output: bool = False  # within a row of the result instead, which is not interleaved with others
    in_frame: bool = False  # or within one frame of a recursion's stack, which is not either


@dataclass(frozen=True)
class Block:
    """The type of a variable that holds a whole working array."""

    element: str
    size: int
    in_memory: bool = False  # and not in registers, which no variable can index


MOST_IN_REGISTERS = 32  # elements of a working array


@dataclass(frozen=True)
class RowBuffer(Block):
    """The type of a variable that holds the values last stored in a row of the result."""


# How a value is held: bool, i8 to u64, f32, f64, RANDOM_STATE, or one of these two.
Storage = str | Pointer | Block
RANDOM_STATE = "random"


@functools.cache
def limits(storage: Storage) -> tuple[int, int]:
    """The lowest and highest value of a bool or an integer."""
    type = BOOL if storage == "bool" else Type(storage, str(storage)[0], int(str(storage)[1:]))
    return type.lowest, type.highest


def size_bytes(storage: Storage) -> int:
    if isinstance(storage, Block):
        return storage.size * size_bytes(storage.element)
    if isinstance(storage, Pointer):
        return 8
    return 1 if storage == "bool" else 20 if storage == RANDOM_STATE else int(storage[1:]) // 8


def registers(storage: Storage) -> int:
    """Those of 32 bits that a GPU needs for one value."""
    return -(-size_bytes(storage) // 4)


class Type(NamedTuple):
    """A type as Python sees it."""

    storage: Any
    kind: str  # NumPy's b, i, u or f; p for a pointer; c for a complex number, which only the front end knows
    bits: int
    weak: bool = False  # Python's own bool, int or float

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"{self.kind}{self.bits // 8}")

    @property
    def is_whole(self) -> bool:
        return self.kind in "biu"

    @property
    def lowest(self) -> int:
        return -(1 << self.bits - 1) if self.kind == "i" else 0

    @property
    def highest(self) -> int:
        return (1 << self.bits - (self.kind == "i")) - 1 if self.kind in "iu" else 1

    @property
    def strong(self) -> Type:
        return self._replace(weak=False)

    @property
    def part(self) -> Type:
        """The type of a complex number's parts. Any other type is its own."""
        return type_of(f"f{self.bits // 16}", self.weak) if self.kind == "c" else self

    @property
    def python(self) -> Any:
        """The class of this type's values."""
        return {"b": bool, "i": int, "f": float, "c": complex}[self.kind] if self.weak else self.dtype.type

    def __str__(self) -> str:
        return self.python.__name__ if self.weak else f"np.{self.dtype}"


def type_of(dtype: Any, weak: bool = False) -> Type:
    dtype = np.dtype(dtype)
    bits = dtype.itemsize * 8
    return Type("bool" if dtype.kind == "b" else f"{dtype.kind}{bits}", dtype.kind, bits, weak)


def pointer_to(element: Type, writable: bool) -> Type:
    return Type(Pointer(element.part.storage, writable), "p", 64)


BOOL, INT, FLOAT = type_of(bool, True), type_of(np.int64, True), type_of(float, True)
INT32, UINT64 = type_of(np.int32), type_of(np.uint64)
COMPLEX = type_of(complex, True)
FLOAT32, FLOAT64 = type_of(np.float32), type_of(np.float64)


@functools.cache
def promote(a: Type, b: Type) -> Type:
    if a == b:
        return a
    if a.weak and b.weak:
        return max(a, b, key=lambda type: "bifc".index(type.kind))
    return type_of(np.result_type(*(type.python(0) if type.weak else type.dtype for type in (a, b))))
