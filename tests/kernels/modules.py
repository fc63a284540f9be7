"""Builds the .cu files of this folder as plain CuPy modules."""

import functools
from pathlib import Path

from gpuqueue.engine.native.headers import headers_digest, include_dir
from gpuqueue.engine.sync.storage import pack_view
from tests.kernels.emulator import cupy as emulated_cupy

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
TIMEOUT_S = 5  # for waits that should succeed


@functools.cache
def _module(cupy, file_name):
    # CuPy's cache does not look into included files.
    code = f"{(HERE / file_name).read_text()}// {headers_digest()}\n"
    return cupy.RawModule(code=code, options=(f"-I{include_dir()}",))


def kernel(cupy, file_name, name):
    return _module(cupy, file_name).get_function(name)


def struct(*fields):
    """A struct of pointers and 64-bit integers. None is a null pointer."""
    words = (
        0 if field is None else field.data.ptr if getattr(field, "ndim", 0) else int(field)
        for field in fields
    )
    return pack_view(*words)


def large_odd(cupy):
    """Several items for each resident lane."""
    return 1_501 if cupy is emulated_cupy else 1_000_003
