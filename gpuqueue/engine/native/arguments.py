"""Packs a unit's `Args` struct, whose fields kernels/unit/args.cuh defines."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gpuqueue.core.batch import Batch, BroadcastColumn, Column, RaggedColumn, is_cupy
from gpuqueue.core.limits import MAX_ARRAY_RANK
from gpuqueue.core.types import AnyArray, Role
from gpuqueue.units.program import Program
from gpuqueue.units.work import Work

# An 8-byte word of the struct: its value for row 0, and what each further row adds to it.
Word = tuple[int, int]
# Puts an array where the device can read it, and keeps it alive there.
Place = Callable[[AnyArray], AnyArray]


def address(array: AnyArray) -> int:
    return int(array.data.ptr if is_cupy(array) else array.ctypes.data)


def fixed(*values: int) -> list[Word]:
    return [(value, 0) for value in values]


def array_words(array: AnyArray, data: int | None = None) -> list[Word]:
    """The words of an Array or an Atomic, with which a Tally's begin too."""
    shape = (*array.shape, *[1] * (MAX_ARRAY_RANK - array.ndim))
    return fixed(address(array) if data is None else data, array.size, *shape)


def constant_words(work: Work, place: Place) -> dict[str, list[Word]]:
    """The fields of the constants that items only read."""
    fields = {}
    for parameter in work.program.parameters:
        if parameter.name in work.program.column_names:
            continue
        value = work.constants[parameter.name]
        if parameter.role is Role.SCALAR:
            fields[parameter.name] = fixed(
                *np.frombuffer(value.tobytes().ljust(8, b"\0"), np.uint64).tolist()
            )
        elif parameter.role is Role.ARRAY:
            fields[parameter.name] = array_words(place(value))
        elif parameter.role is Role.RAGGED:
            offsets = np.array([0, len(value)], np.int64)
            fields[parameter.name] = fixed(address(place(value)), address(place(offsets)), 0)
    return fields


def column_words(program: Program, batch: Batch, place: Place) -> dict[str, list[Word]]:
    fields = {}
    for parameter in program.parameters:
        if (column := batch.columns.get(parameter.name)) is None:
            continue
        if isinstance(column, BroadcastColumn) and column.broadcast.quotients > parameter.quotients:
            column = column.expanded(parameter.dtype)  # a future's shape is not known in time
        fields[parameter.name] = (
            _broadcast_words(column, parameter.quotients, place)
            if parameter.quotients
            else _plain_words(column, place)
        )
    return fields


def _plain_words(column: Any, place: Place) -> list[Word]:
    if isinstance(column, range):
        return [(0, 0), (column.start, column.step), (column.step, 0)]
    if isinstance(column, RaggedColumn):
        return [(address(place(column.values)), 0), (address(place(column.offsets)), 8), (-1, 0)]
    return [(address(place(column)), column.itemsize), *fixed(0, 0)]


def _broadcast_words(column: Column, quotients: int, place: Place) -> list[Word]:
    """The words of a BroadcastColumn. In one block of a Dask stream, its column may come out plain."""
    if isinstance(column, BroadcastColumn):
        values, terms = column.values, dict(column.broadcast.terms)
        first_position, first_place = column.start, column.first_place
    else:
        values, terms, first_position, first_place = column, {1: 1}, 0, 0
    words = fixed(*(value for value, _ in _plain_words(values, place)))
    words += [(first_position, 1), *fixed(first_place, -terms.pop(1, 0))]
    for divisor, factor in terms.items():
        # Rounded up to 64 bits, the reciprocal gives the exact quotient of any position below 2**63.
        shift = (divisor - 1).bit_length() - 1
        words += fixed(-(-(1 << 64 + shift) // divisor), shift, factor)
    return words + fixed(0, 0, 0) * (quotients - len(terms))


class Arguments:
    """The `Args` of a batch, from which those of any part of it follow."""

    def __init__(self, work: Work, fields: Mapping[str, list[Word]], outputs: Iterable[AnyArray]) -> None:
        self._words = [word for parameter in work.program.parameters for word in fields[parameter.name]]
        for output in outputs:
            size = math.prod(output.shape[1:])
            self._words.append((address(output), size * output.itemsize))
            self._words += fixed(size) if output.ndim > 1 else []
        self._pool_count = len(work.program.pools)

    def pack(
        self, first_row: int = 0, pools: Sequence[tuple[int, int]] = (), arena: Sequence[Word] = ()
    ) -> bytes:
        """`pools` gives each pool's address and length. Measuring them needs none.

        A unit that yields has the words of its `arena` in place of outputs.
        """
        values = [(value + first_row * per_row) % 2**64 for value, per_row in (*self._words, *arena)]
        values += [value for pool in pools or [(0, 0)] * self._pool_count for value in pool]
        return struct.pack(f"{len(values) + 1}Q", *values, 0)  # an empty struct still has a byte
