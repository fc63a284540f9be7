"""`gpuqueue doctor`."""

from __future__ import annotations

import importlib.metadata
import platform
import shlex
import sys
import warnings

import click

from gpuqueue import __version__
from gpuqueue.cli.exits import FAILED, Exit
from gpuqueue.core.errors import GpuQueueError
from gpuqueue.core.figures import format_bytes
from gpuqueue.engine.cpu.compiler import host_compiler
from gpuqueue.engine.devices import cpu_problem, gpu_problem
from gpuqueue.engine.gpu.discovery import driver_cuda_version, visible_gpus
from gpuqueue.engine.native.cache import cache_dir
from gpuqueue.engine.native.headers import include_dir
from gpuqueue.engine.work_queue import WorkQueue

_PACKAGES = ("numpy", "pyarrow", "dask", "distributed", "bokeh")
_TRIAL_ITEMS = 1000


@click.command()
def doctor() -> None:
    """Show what is installed, what would run, and how to mend it."""
    _section("Installed", _installed())
    _section("Devices", _devices())
    with warnings.catch_warnings(action="ignore"):  # the lines above say why a device is passed over
        queue = WorkQueue()
    click.echo(f"Units would run on: {queue.device}")
    starts = range(1, _TRIAL_ITEMS + 1)
    result = queue.consume(collatz, {"start": starts})
    if result["collatz"].tolist() != list(map(collatz, starts)):
        raise Exit(f"a trial unit's answers on {result.stats.device_name} differ from Python's", FAILED)
    click.echo(f"A trial unit ran on {result.stats.device_name} and gave Python's answers.")


def collatz(start: int) -> int:
    steps = 0
    while start != 1:
        start = start // 2 if start % 2 == 0 else 3 * start + 1
        steps += 1
    return steps


def _installed() -> list[tuple[str, str]]:
    rows = [("gpuqueue", __version__), ("Python", f"{platform.python_version()} ({sys.executable})")]
    versions = {
        (package.name or "").lower(): package.version for package in importlib.metadata.distributions()
    }
    rows += [(name, versions.get(name, "missing; install gpuqueue again")) for name in _PACKAGES]
    cupies = [f"{version} ({name})" for name, version in versions.items() if name.startswith("cupy")]
    clash = "; they clash, so uninstall all but one" if len(cupies) > 1 else ""
    rows.append(("cupy", ", ".join(cupies) + clash or "not installed; only a GPU needs it"))
    driver = driver_cuda_version()
    rows.append(("driver", f"supports CUDA {driver[0]}.{driver[1]}" if driver else "no NVIDIA driver"))
    try:
        rows.append(("cache", str(cache_dir())))
    except GpuQueueError as error:
        rows.append(("cache", f"not usable: {error}"))
    return [*rows, ("headers", str(include_dir()))]


def _devices() -> list[tuple[str, str]]:
    gpu, cpu = gpu_problem(), cpu_problem()
    return [
        ("gpu", f"not usable: {gpu}" if gpu else "usable"),
        *(("", f"{one.name}, {format_bytes(one.memory_bytes)} ({one.id})") for one in visible_gpus()),
        ("cpu", f"not usable: {cpu}" if cpu else f"usable, compiled by {shlex.join(host_compiler())}"),
        ("python", "usable, and far slower"),
    ]


def _section(title: str, rows: list[tuple[str, str]]) -> None:
    click.echo("\n".join([title, *(f"  {name:12} {text}" for name, text in rows), ""]))
