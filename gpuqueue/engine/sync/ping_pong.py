"""The storage for kernels/sync/ping_pong.cuh."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpuqueue.core.batch import is_cupy
from gpuqueue.core.casts import cast_array
from gpuqueue.core.errors import DeviceMemoryError, InputError
from gpuqueue.core.options import check_integer
from gpuqueue.core.types import AnyArray
from gpuqueue.engine.sync.storage import MAX_ELEMENTS, SyncStorage, pack_view

_WORDS = 4  # kPingPongWords: three rotating sizes, then the turn


class _State(NamedTuple):
    """Which arena is the input, and how many items each holds."""

    input_arena: int
    input_size: int
    pushes: int  # refused ones too


class PingPongQueues(SyncStorage):
    """Two arenas of `capacity` items each: a pass reads the input queue and pushes to the output queue.

    `dtype` must have the layout of the kernel's item type. The sizes live on the GPU, so whatever reads
    one waits for the current stream.
    """

    def __init__(self, dtype: DTypeLike, capacity: int = 0) -> None:
        self.dtype = _check_dtype(dtype)
        arena_bytes = self.arena_bytes(self.dtype, capacity)
        super().__init__()
        self._arrays.update(arenas=self._zeros(arena_bytes, np.uint8), state=self._zeros(_WORDS, np.uint64))

    @staticmethod
    def arena_bytes(dtype: DTypeLike, capacity: int) -> int:
        """The GPU memory that both arenas would take together. Needs no GPU."""
        return 2 * check_integer("capacity", capacity, 0, MAX_ELEMENTS) * _check_dtype(dtype).itemsize

    @property
    def capacity(self) -> int:
        return len(self._array("arenas")) // (2 * self.dtype.itemsize)

    @property
    def view(self) -> NDArray[np.void]:
        """The argument for a kernel's `gpuqueue::PingPongQueues<T>` parameter, good until `resize`."""
        return pack_view(self._array("arenas").data.ptr, self._array("state").data.ptr, self.capacity, 0, 0)

    @property
    def input_size(self) -> int:
        """The length of the input queue. Set it after writing to `input_arena` yourself."""
        return self._read().input_size

    @input_size.setter
    def input_size(self, size: int) -> None:
        self._write(self._read()._replace(input_size=check_integer("input_size", size, 0, self.capacity)))

    @property
    def output_size(self) -> int:
        return min(self._read().pushes, self.capacity)

    @property
    def input_arena(self) -> AnyArray:
        """The whole arena that is now the input, as a CuPy array."""
        return self._items(self._read().input_arena, self.capacity)

    @property
    def output_arena(self) -> AnyArray:
        return self._items(1 - self._read().input_arena, self.capacity)

    @property
    def input(self) -> AnyArray:
        """The items of the input queue, as a CuPy array that shares the arena's memory."""
        state = self._read()
        return self._items(state.input_arena, state.input_size)

    @property
    def output(self) -> AnyArray:
        state = self._read()
        return self._items(1 - state.input_arena, min(state.pushes, self.capacity))

    def load(self, items: Any) -> None:
        """Make a copy of `items` the input queue: a list, or a NumPy or CuPy array."""
        array = _as_items(items, self.dtype)
        if len(array) > self.capacity:
            raise InputError(
                f"{len(array):,} items do not fit in a capacity of {self.capacity:,}; "
                f"call resize({len(array)}) first"
            )
        state = self._read()
        if len(array):
            self._bytes(state.input_arena, len(array))[:] = self._cupy.asarray(array.view(np.uint8))
        self._write(state._replace(input_size=len(array)))

    def swap(self) -> int:
        """Make the output the input, empty the output, and return the new input size.

        If a push was refused, this raises as `check` does, and changes nothing.
        """
        state = self._read()
        self._check(state)
        self._write(_State(1 - state.input_arena, state.pushes, 0))
        return state.pushes

    def check(self) -> None:
        """Raise DeviceMemoryError if a push was refused, which also ends a kernel's own loop of swaps."""
        self._check(self._read())

    def clear(self) -> None:
        """Empty both queues."""
        self._array("state").fill(0)

    def clear_output(self) -> None:
        """Empty the output queue, so that a pass can run again."""
        self._write(self._read()._replace(pushes=0))

    def resize(self, capacity: int) -> None:
        """Give each arena room for `capacity` items. The input is kept, and the output is emptied."""
        arena_bytes = self.arena_bytes(self.dtype, capacity)
        state = self._read()
        if capacity < state.input_size:
            raise InputError(
                f"capacity={capacity:,} cannot hold the {state.input_size:,} items of the input; "
                "give at least that, or clear() first"
            )
        kept = self._bytes(state.input_arena, state.input_size)
        arenas = self._zeros(arena_bytes, np.uint8)
        arenas[: len(kept)] = kept
        self._arrays["arenas"] = arenas
        self._write(_State(0, state.input_size, 0))

    def _check(self, state: _State) -> None:
        if state.pushes > self.capacity:
            raise DeviceMemoryError(
                f"the output arena is full: a pass pushed {state.pushes:,} items, and the capacity is "
                f"{self.capacity:,}; its input is intact, so call resize({state.pushes}) or more and run "
                "the pass again"
            )

    def _read(self) -> _State:
        *sizes, turn = self._array("state").get().tolist()
        return _State(turn % 2, sizes[turn % 3], sizes[(turn + 1) % 3])

    def _write(self, state: _State) -> None:
        turn = 3 * state.input_arena  # turns 0 and 3 both find their sizes in the first two words
        self._array("state").set(np.array([state.input_size, state.pushes, 0, turn], np.uint64))

    def _bytes(self, arena: int, count: int) -> AnyArray:
        start = arena * self.capacity * self.dtype.itemsize
        return self._array("arenas")[start : start + count * self.dtype.itemsize]

    def _items(self, arena: int, count: int) -> AnyArray:
        return self._cupy.ndarray((count,), self.dtype, self._bytes(arena, count).data)


def _check_dtype(given: DTypeLike) -> np.dtype[Any]:
    try:
        dtype = np.dtype(given)
    except (TypeError, ValueError) as error:
        raise InputError(f"dtype={given!r} is not a NumPy type: {error}") from None
    if dtype.subdtype:
        raise InputError(f"dtype={dtype} is an array; make it a field, as in [('values', {dtype})]")
    if dtype.hasobject or dtype.itemsize == 0:
        raise InputError(f"dtype={dtype} is not plain data of a fixed size; use numbers, or a struct of them")
    _alignment(dtype, dtype)
    return dtype


def _alignment(part: np.dtype[Any], whole: np.dtype[Any]) -> int:
    """The alignment that C++ gives to `part`. Refuses a layout that no plain struct has."""
    part = part.base
    if not part.isnative:
        raise InputError(f"dtype={whole} is not in the GPU's byte order; use dtype.newbyteorder('=')")
    if not part.fields:
        return part.alignment
    fields = [(_alignment(field[0], whole), field[1]) for field in part.fields.values()]
    widest = max(alignment for alignment, _ in fields)
    if part.itemsize % widest or any(offset % alignment for alignment, offset in fields):
        raise InputError(
            f"dtype={whole} lacks the padding that C++ gives a struct; make it with np.dtype(..., align=True)"
        )
    return widest


def _as_items(items: Any, dtype: np.dtype[Any]) -> AnyArray:
    if dtype.kind in "biuf":
        array = cast_array(items, dtype, "the items")
    elif isinstance(items, np.ndarray) or is_cupy(items):
        if items.dtype != dtype:
            raise InputError(
                f"the items have dtype {items.dtype}, not the queue's {dtype}; convert them first"
            )
        array = items if items.flags.c_contiguous else items.copy(order="C")
    else:
        raise InputError(f"items of dtype {dtype} must come as an array; use np.array(items, queues.dtype)")
    if array.ndim != 1:
        raise InputError(f"the items have shape {array.shape}; give them in one dimension")
    return array
