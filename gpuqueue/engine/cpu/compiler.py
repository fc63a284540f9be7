"""Compiles a program for the CPU with the host's C++ compiler."""

from __future__ import annotations

import ctypes
import functools
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from gpuqueue.core.errors import CompileError, DeviceError
from gpuqueue.engine.native.cache import cached_build
from gpuqueue.engine.native.headers import include_dir
from gpuqueue.engine.native.launch import sizes_definition
from gpuqueue.units.program import Program

_FLAGS = (
    "-std=c++17",
    "-O2",
    "-fno-tree-slp-vectorize",  # with it, GCC 12 skips the rounding in double(float(x)) for a pair of numbers
    "-march=native",
    "-fwrapv",
    "-fno-math-errno",
    "-ffp-contract=off",
    "-fPIC",
    "-shared",
    "-pthread",
)


def host_source(program: Program, guarded: bool = False) -> str:
    """Only `guarded` code pays for `max_steps` and null inputs."""
    traits = f"{program.spawns}, {guarded}".lower()
    lines = [
        program.source,
        '#line 1 "gpuqueue_host.cpp"',
        '#include "host/queue.hpp"',
        'extern "C" bool gpuqueue_run(const Args* args, const gpuqueue::Launch* launch) {',
        f"  return gpuqueue::run_on_host<Unit, {traits}>(*args, *launch);",
        "}",
        f'extern "C" const {sizes_definition(program.spawns)}',
    ]
    if program.pools:
        lines += [
            '#include "queues/measure.cuh"',
            'extern "C" void gpuqueue_measure(',
            "    const Args* args, const gpuqueue::Launch* launch, long long* longest) {",
            f"  gpuqueue::measure_rows<Unit, {len(program.pools)}>(*args, *launch, 0, 1, longest);",
            "}",
        ]
    return "\n".join(lines) + "\n"


def host_compiler() -> tuple[str, ...]:
    """The command that CXX names, or else `c++`."""
    command = tuple(shlex.split(os.environ.get("CXX", ""))) or ("c++",)
    if shutil.which(command[0]) is None:
        raise DeviceError(
            f"the C++ compiler {command[0]!r} was not found; install g++ or clang++, or name one in CXX"
        )
    return command


@functools.cache
def compiler_identity(command: tuple[str, ...]) -> str:
    """The compiler's version and this processor's features, since unlike nodes may share a home folder."""
    done = subprocess.run(
        [*command, *_FLAGS, "-dM", "-E", "-x", "c++", "-"],
        input="#include <pthread.h>",
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise DeviceError(
            f"the C++ compiler {command[0]!r} does not work ({done.stderr.strip()[:300]}); "
            "install g++ or clang++ with C++17, or name one in CXX"
        )
    return "\n".join(sorted(done.stdout.splitlines()))


def load_host_library(program: Program, guarded: bool = False) -> ctypes.CDLL:
    command = host_compiler()
    source = host_source(program, guarded)

    def build(target: Path) -> None:
        done = subprocess.run(
            [*command, *_FLAGS, f"-I{include_dir()}", "-x", "c++", "-", "-o", str(target)],
            input=source,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if done.returncode:
            raise CompileError(f"{command[0]} refused the code of {program.name}:\n{done.stderr}")

    return ctypes.CDLL(str(cached_build([source, *_FLAGS, compiler_identity(command)], ".so", build)))
