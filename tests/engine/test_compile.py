import ctypes
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpuqueue
from gpuqueue import CompileError, CudaUnit, DeviceError, WorkQueue
from gpuqueue.engine.gpu.nvrtc import compile_cubin
from gpuqueue.engine.gpu.source import kernel_source
from gpuqueue.engine.native import cache, headers
from gpuqueue.engine.native.launch import Counters, Launch
from tests.engine.units import edit_distance, tree, visit


@pytest.fixture
def nvrtc():
    pytest.importorskip("cupy", reason="NVRTC comes with the cuda12 or cuda13 extra")


@pytest.fixture
def fresh_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUQUEUE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def build(text, inputs=("source",)):
    return cache.cached_build(inputs, ".txt", lambda target: target.write_text(text))


@pytest.mark.parametrize("kind", ["inplace", "warps", "threads", "multipass"])
def test_every_kernel_compiles(nvrtc, kind):
    with_pools = kernel_source(edit_distance.program(frozenset(["query", "target"])), kind, guarded=True)
    assert b"gpuqueue_measure" in compile_cubin(with_pools).read_bytes()
    with_tallies = kernel_source(visit.program(frozenset()), kind)
    assert b"gpuqueue_fold" in compile_cubin(with_tallies, arch="75").read_bytes()


def test_complex_numbers_and_tables_of_infinities_compile(nvrtc):
    limits = np.float32([-np.inf, 0, np.nan])

    def bounded(z: complex, by: np.complex64, at: int, sums: gpuqueue.Tally[complex]):
        sums[at] += np.sqrt(z * by)
        return z + limits[at]

    program = gpuqueue.unit(bounded).program(frozenset(["z"]))
    assert b"gpuqueue_run" in compile_cubin(kernel_source(program, "threads")).read_bytes()


def test_broadcast_columns_compile(nvrtc):
    program = edit_distance.program(frozenset(["query", "target"]), frozenset([("query", 1), ("target", 2)]))
    assert b"gpuqueue_run" in compile_cubin(kernel_source(program, "threads")).read_bytes()


def test_the_ping_pong_kernel_compiles(nvrtc):
    assert (
        b"gpuqueue_run"
        in compile_cubin(kernel_source(tree.program(frozenset(["node"])), "auto")).read_bytes()
    )


@pytest.mark.parametrize("mirror", [Launch, Counters])
def test_python_mirrors_the_structs(nvrtc, mirror):
    name = f"gpuqueue::{mirror.__name__}"
    source = f'#include "queues/launch.cuh"\nstatic_assert(sizeof({name}) == {ctypes.sizeof(mirror)});\n'
    assert compile_cubin(source).exists()
    with pytest.raises(CompileError, match="static assertion failed"):
        compile_cubin(source.replace("==", "!="))


def test_a_compile_error_names_the_users_line():
    broken = CudaUnit("struct Broken {\n  no_such_type x;\n};", "Broken")
    with pytest.raises(CompileError, match=r"Broken\.cu:2.*no_such_type"):
        WorkQueue(device="cpu").consume(broken, 1)


def test_the_cache_rebuilds_only_for_another_input_or_header(fresh_cache, tmp_path, monkeypatch):
    monkeypatch.setattr(headers, "include_dir", lambda: str(tmp_path))
    (tmp_path / "queue.cuh").write_text("one")
    assert build("first").read_text() == build("second").read_text() == "first"
    assert build("third", inputs=("source", "-O3")).read_text() == "third"
    (tmp_path / "queue.cuh").write_text("two")
    assert build("fourth").read_text() == "fourth"


def test_racing_builds_leave_one_whole_file(fresh_cache):
    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(lambda _: build("x" * 10**6).stat().st_size, range(8))) == {10**6}
    assert len(list(fresh_cache.iterdir())) == 1


def test_the_cache_is_private(fresh_cache):
    built = build("code")
    assert (fresh_cache.stat().st_mode & 0o777, built.stat().st_mode & 0o777) == (0o700, 0o600)
    fresh_cache.chmod(0o777)
    with pytest.raises(DeviceError, match="other users may write"):
        build("code")


def test_another_users_cache_is_refused(fresh_cache, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda uid=os.getuid: uid() + 1)
    with pytest.raises(DeviceError, match="belongs to another user"):
        build("code")


def test_import_loads_neither_cuda_nor_dask():
    script = "import sys, gpuqueue; print(sorted({'cupy', 'distributed', 'bokeh'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
