"""The little of CuPy that header tests use, on NumPy and the lane emulator.

With it, one test and one kernel run both here and on a GPU.
"""

import ctypes
import functools
import math
import re
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np

HERE = Path(__file__).parent
MULTIPROCESSORS = 2
BLOCKS_PER_MULTIPROCESSOR = 2
MEMORY_BYTES = 2**28
# Without -U_FORTIFY_SOURCE glibc refuses a jump to another stack. The next two keep libraries apart.
COMPILER = ("g++", "-std=c++17", "-fPIC", "-U_FORTIFY_SOURCE", "-fno-gnu-unique", "-Wl,-Bsymbolic")

schedule = SimpleNamespace(seed=0)  # each launch takes the next seed


class EmulatorError(Exception):
    """A kernel would hang a GPU, or breaks a rule of CUDA."""


class ndarray(np.ndarray):
    def __new__(cls, shape, dtype, memptr):
        return np.ndarray.__new__(cls, shape, dtype, memptr.buffer)

    @property
    def data(self):
        return SimpleNamespace(ptr=self.ctypes.data, buffer=np.asarray(self))

    def get(self):
        return np.array(self)

    def set(self, values):
        assert (values.dtype, values.shape) == (self.dtype, self.shape)
        self[...] = values


def asarray(values, dtype=None):
    return np.array(values, dtype).view(ndarray)


def zeros(shape, dtype):
    if np.prod(shape) * np.dtype(dtype).itemsize > MEMORY_BYTES:
        raise MemoryError
    return np.zeros(shape, dtype).view(ndarray)


cuda = SimpleNamespace(
    Device=lambda: SimpleNamespace(attributes={"MultiProcessorCount": MULTIPROCESSORS}),
    driver=SimpleNamespace(occupancyMaxActiveBlocksPerMultiprocessor=lambda *_: BLOCKS_PER_MULTIPROCESSOR),
)


class RawModule:
    def __init__(self, *, code, options=()):
        self._library = _build(code, tuple(options))

    def get_function(self, name):
        return RawKernel(self._library, name)


class RawKernel:
    max_threads_per_block = 1024
    max_dynamic_shared_size_bytes = 0

    def __init__(self, library, name):
        self._library = library
        self.name = name
        self.ptr = library[f"{name}_call"]
        self.kernel = self

    def __call__(self, grid, block, args, shared_mem=0, enable_cooperative_groups=False):
        resident = MULTIPROCESSORS * BLOCKS_PER_MULTIPROCESSOR
        assert not enable_cooperative_groups or math.prod(grid) <= resident
        values = [np.array(arg.data.ptr if isinstance(arg, ndarray) else arg) for arg in args]
        for at, size in enumerate([*(value.nbytes for value in values), 0]):
            wanted = self._library[f"{self.name}_parameter_bytes"](at)
            if size != wanted:
                raise EmulatorError(f"argument {at} of {self.name} has {size} bytes, not {wanted}")
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        shapes = (ctypes.c_uint * 6)(*(*grid, 1, 1)[:3], *(*block, 1, 1)[:3])
        schedule.seed += 1
        launch = self._library.emulator_launch
        launch.restype = ctypes.c_char_p
        if failure := launch(self.ptr, pointers, shapes, resident, ctypes.c_uint64(schedule.seed)):
            raise EmulatorError(f"{self.name}, seed {schedule.seed}: {failure.decode()}")


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory(prefix="gpuqueue-emulator-")


def _compile(*arguments, source=None):
    output = Path(tempfile.mkdtemp(dir=_folder().name)) / "built"
    done = subprocess.run([*COMPILER, *arguments, "-o", output], input=source, capture_output=True, text=True)
    if done.returncode:
        raise EmulatorError(done.stderr)
    return output


@functools.cache
def _scheduler():
    return _compile("-O2", "-c", HERE / "lanes.cpp")


@functools.cache
def _build(code, options):
    names = re.findall(r"__global__\s+void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\(", code)
    source = "\n".join([code, *(f"EMULATOR_EXPORT({name})" for name in names)])
    flags = ("-O1", "-fno-strict-aliasing", "-ffp-contract=off", "-shared", "-include", HERE / "lanes.hpp")
    return ctypes.CDLL(str(_compile(*flags, *options, _scheduler(), "-xc++", "-", source=source)))
