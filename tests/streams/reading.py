"""Opens streams without a unit, and gives their values as lists."""

import itertools
import os
from pathlib import Path

import numpy as np

from gpuqueue.core.batch import RaggedColumn
from gpuqueue.core.types import Parameter, Role
from gpuqueue.streams.open import open_stream


def scalar(name, dtype=float, default=None):
    return Parameter(name, Role.SCALAR, np.dtype(dtype), default=default)


def ragged(name, dtype=np.uint8):
    return Parameter(name, Role.RAGGED, np.dtype(dtype))


def as_lists(batch):
    """Each column as a list, with None for a null."""
    lists = {}
    for name, column in batch.columns.items():
        if isinstance(column, RaggedColumn):
            assert column.offsets[0] == 0 and column.offsets.dtype == np.int64
            values = [column.values[a:b].tolist() for a, b in itertools.pairwise(column.offsets)]
        elif isinstance(column, range):
            values = list(column)
        else:
            assert column.flags.c_contiguous and column.flags.aligned and column.dtype.isnative
            values = column.tolist()
        nulls = batch.nulls.get(name, [False] * len(batch))
        lists[name] = [None if null else value for value, null in zip(values, nulls, strict=True)]
    return lists


def read(stream, *parameters, constants=()):
    with open_stream(stream, parameters, constants) as source:
        return as_lists(source.read(0, source.count))


def read_kept(stream, keep, *parameters):
    with open_stream(stream, parameters, (), keep=keep) as source:
        return source.kept(0, source.count).to_pydict()


def files_held_in(folder):
    """Those that this process has open, even if they are removed."""
    paths = (os.path.realpath(link) for link in Path("/proc/self/fd").iterdir())
    return [path for path in paths if Path(path).is_relative_to(folder.resolve())]
