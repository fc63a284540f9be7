"""Copies any value into a RowFile once, so that every process can then use its arrays where they lie."""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from gpuqueue.cluster.transport.row_file import Extent, RowFile

_OWN_PART_BYTES = 16 * 2**10  # a smaller array stays in the pickle
_MAPPED_BYTES = 2**20  # a smaller value is read, since a process may have only so many mappings


@dataclass(frozen=True)
class StoredValue:
    """Where a value lies in a RowFile: its pickle first, and then the bytes of each large array."""

    parts: tuple[Extent, ...]

    @property
    def extent(self) -> Extent:
        """From the first of its bytes to the last."""
        start = min(part.offset for part in self.parts)
        return Extent(start, max(part.end for part in self.parts) - start)

    def load(self, file: RowFile) -> Any:
        """The value. Its large arrays map the file for as long as they live."""
        if sum(part.size for part in self.parts) < _MAPPED_BYTES:
            return self.read(file.read)
        start, content = self.extent.offset, file.map(self.extent)
        return self.read(lambda part: content[part.offset - start : part.end - start])

    def read(self, read_bytes: Callable[[Extent], Any]) -> Any:
        pickled, *buffers = map(read_bytes, self.parts)
        return pickle.loads(pickled, buffers=buffers)


def split(value: Any) -> list[NDArray[np.uint8]]:
    """The bytes of each part of a value. Those of its arrays are not copied."""
    pickled, buffers = io.BytesIO(), []

    def stays_in_pickle(buffer: pickle.PickleBuffer) -> bool:
        if is_large := buffer.raw().nbytes >= _OWN_PART_BYTES:
            buffers.append(buffer.raw())
        return not is_large

    _Pickler(pickled, pickle.HIGHEST_PROTOCOL, buffer_callback=stays_in_pickle).dump(value)
    return [np.frombuffer(data, np.uint8) for data in (pickled.getbuffer(), *buffers)]


def split_for(file: RowFile, value: Any) -> list[NDArray[np.uint8] | Extent]:
    """As `split`, but with only the place of each array that lies in `file` already."""
    return [file.extent_of(part) or part for part in split(value)]


def append_parts(file: RowFile, parts: Iterable[NDArray[np.uint8] | Extent]) -> StoredValue:
    return StoredValue(tuple(part if isinstance(part, Extent) else file.append(part) for part in parts))


class _Pickler(cloudpickle.Pickler):
    """Gives a buffer to the arrays that NumPy would copy into the pickle itself."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is np.ma.MaskedArray:
            return np.ma.MaskedArray, (value.data, np.asarray(value.mask))
        if type(value) is np.memmap or (type(value) is np.ndarray and not value.flags.forc):
            return np.ascontiguousarray(value).__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        return super().reducer_override(value)
