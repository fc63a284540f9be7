"""A program compiled for one kind of queue, and loaded on the GPU."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from pathlib import Path

import cupy
from cupy.cuda import driver, runtime

from gpuqueue.engine.gpu.nvrtc import compile_cubin
from gpuqueue.engine.gpu.source import kernel_source
from gpuqueue.engine.native.launch import Sizes, SizesWords
from gpuqueue.engine.tuning.schedule import SPAWNING_KIND, KernelForm
from gpuqueue.units.program import Program

_SHARED_BYTES_PER_BLOCK = 48 * 1024  # what needs no opt-in


def compile_form(program: Program, form: KernelForm, guarded: bool, arch: str) -> Path:
    source = kernel_source(program, form.kind, guarded, form.shares_locals, form.stocks)
    return compile_cubin(source, arch, program.fastmath, form.most_registers)


class Kernel:
    """One form of a program's kernels, ready to launch."""

    def __init__(self, program: Program, form: KernelForm, guarded: bool, arch: str) -> None:
        self._module = cupy.cuda.function.Module()
        self._module.load(compile_form(program, form, guarded, arch).read_bytes())
        self._entry = functools.cache(self._module.get_function)
        self._is_cooperative = form.kind in ("multipass", SPAWNING_KIND)
        self._resident_blocks: dict[tuple[int, int], int] = {}
        words = SizesWords()
        sizes_address = self._module.get_global_var("gpuqueue_sizes")
        runtime.memcpy(
            ctypes.addressof(words), sizes_address, ctypes.sizeof(words), runtime.memcpyDeviceToHost
        )
        self.sizes = Sizes(*words)

    def resident_blocks(self, threads: int, shared_bytes_per_thread: int) -> int:
        """How many blocks of `threads` one multiprocessor holds: none if such a block cannot be launched."""
        key = threads, shared_bytes_per_thread
        if key not in self._resident_blocks:
            run, shared_bytes = self._entry("gpuqueue_run").ptr, threads * shared_bytes_per_thread
            own_bytes = driver.funcGetAttribute(driver.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, run)
            most_threads = driver.funcGetAttribute(driver.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, run)
            fits = own_bytes + shared_bytes <= _SHARED_BYTES_PER_BLOCK and threads <= most_threads
            self._resident_blocks[key] = fits and driver.occupancyMaxActiveBlocksPerMultiprocessor(
                run, threads, shared_bytes
            )
        return self._resident_blocks[key]

    def launch(
        self,
        entry: str,
        blocks: int,
        threads: int,
        arguments: Sequence[bytes],
        stream: int,
        shared_bytes: int = 0,
    ) -> None:
        """Each argument is the bytes of a struct or a pointer."""
        pointers = (ctypes.c_char_p * len(arguments))(*arguments)
        shape = (blocks, 1, 1, threads, 1, 1)
        call = (self._entry(entry).ptr, *shape, shared_bytes, stream, ctypes.addressof(pointers))
        if self._is_cooperative and entry == "gpuqueue_run":
            driver.launchCooperativeKernel(*call)
        else:
            driver.launchKernel(*call, 0)
