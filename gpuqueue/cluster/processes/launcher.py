"""Starts a Dask worker for each GPU of this machine, each under a Nanny."""

from __future__ import annotations

import asyncio
import ipaddress
import multiprocessing.forkserver
import os
import signal
import socket
import tempfile
from typing import TYPE_CHECKING, Any

from gpuqueue.core.errors import DeviceError, GpuQueueError, InputError
from gpuqueue.core.options import DEVICES, check_choice, check_integer
from gpuqueue.engine.gpu.discovery import visible_gpus

if TYPE_CHECKING:
    from distributed import Nanny, Security

LOOPBACK = "127.0.0.1"
MAX_WORKERS = 1024
_LONGEST_SOCKET_FOLDER = 64  # the fork server's socket goes below it, and such a path ends at 107 bytes


def run_workers(
    address: str | None = None,
    *,
    scheduler_file: str | None = None,
    security: Security | None = None,
    host: str | None = None,
    interface: str | None = None,
    workers: int | None = None,
    device: str = "auto",
    death_timeout_s: float = 60.0,
    **nanny_options: Any,
) -> None:
    """Run one worker for each visible GPU, or one CPU worker, until the scheduler closes or a signal comes.

    `workers` asks for another number of them; they take the GPUs in turn. They listen on `host` or
    `interface`; else on 127.0.0.1 if the scheduler does, and otherwise on the interface that leads to it.
    `death_timeout_s` bounds the wait for the scheduler and its file.
    """
    if (address is None) == (scheduler_file is None):
        raise InputError("give either the scheduler's address or its scheduler file")
    if host and interface:
        raise InputError(f"host={host!r} and interface={interface!r} both say where to listen; give one")
    gpu_ids = plan_workers(workers, device)
    start_fork_server(len(gpu_ids))
    address = address or read_address(str(scheduler_file), death_timeout_s)
    if not host and not interface and _is_loopback(address):
        host = LOOPBACK

    async def serve() -> None:
        options = {"host": host, "interface": interface, "death_timeout": death_timeout_s, **nanny_options}
        try:
            nannies = await start_nannies(address, gpu_ids, device, security=security, **options)
        except (OSError, RuntimeError, TypeError) as error:
            raise GpuQueueError(
                f"the workers could not join {address}: {error.__cause__ or error}. "
                "Check the address, that the scheduler runs, and the TLS settings"
            ) from error
        await _serve_until_signal(nannies)

    asyncio.run(serve())


def plan_workers(workers: int | None, device: str) -> list[str]:
    """Each worker's CUDA_VISIBLE_DEVICES."""
    check_choice("device", device, DEVICES)
    if workers is not None:
        workers = check_integer("workers", workers, 1, MAX_WORKERS)
    gpu_ids = [gpu.id for gpu in visible_gpus()] if device in ("auto", "gpu") else []
    if device == "gpu" and not gpu_ids:
        raise DeviceError("device='gpu', but no GPU is visible; `gpuqueue doctor` says why")
    gpu_ids = gpu_ids or [""]
    return [gpu_ids[n % len(gpu_ids)] for n in range(workers or len(gpu_ids))]


def start_fork_server(workers: int) -> None:
    """Import what workers need once, in the background. Each then starts, and restarts, in a moment."""
    # Arrow sizes its thread pool by this variable, which a Nanny would set to 1.
    threads = os.environ.setdefault("OMP_NUM_THREADS", str(max(len(os.sched_getaffinity(0)) // workers, 1)))
    multiprocessing.set_forkserver_preload(["distributed", "gpuqueue.cluster.driver.drive"])
    temporary = tempfile.gettempdir()
    tempfile.tempdir = temporary if len(os.fsencode(temporary)) <= _LONGEST_SOCKET_FOLDER else "/tmp"
    multiprocessing.forkserver.ensure_running()
    tempfile.tempdir = temporary

    import dask

    dask.config.set(
        {
            # Dask's GPU monitor fails on a lost board, and on forms of CUDA_VISIBLE_DEVICES that CUDA takes.
            "distributed.diagnostics.nvml": False,
            "distributed.worker.multiprocessing-method": "forkserver",
            "distributed.nanny.pre-spawn-environ.OMP_NUM_THREADS": threads,
        }
    )


async def start_nannies(address: str, gpu_ids: list[str], device: str, **options: Any) -> list[Nanny]:
    from distributed import Nanny

    from gpuqueue.cluster.dask_compat import MEMORY_LIMIT

    defaults: dict[str, Any] = {
        "nthreads": 2,
        "memory_limit": MEMORY_LIMIT // len(gpu_ids),  # Dask's "auto" would give a share by threads
        "dashboard_address": f"{LOOPBACK}:0",  # a worker's HTTP port asks nobody for a certificate
        "config": {"gpuqueue": {"device": device}},
    }
    nannies = [Nanny(address, env={"CUDA_VISIBLE_DEVICES": gpu}, **defaults | options) for gpu in gpu_ids]
    await asyncio.gather(*(nanny.start() for nanny in nannies))
    return nannies


async def _serve_until_signal(nannies: list[Nanny]) -> None:
    signalled = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, signalled.set)
    finished = asyncio.gather(*(nanny.finished() for nanny in nannies))
    ends: list[asyncio.Future[Any]] = [finished, asyncio.ensure_future(signalled.wait())]
    await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
    await asyncio.gather(*(nanny.close() for nanny in nannies), finished)


def read_address(scheduler_file: str, timeout_s: float) -> str:
    """Dask's client would wait for the file for ever."""
    from gpuqueue.cluster.dask_compat import json_load_robust

    try:
        return json_load_robust(scheduler_file, timeout=timeout_s)["address"]
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{scheduler_file} gave no scheduler address in {timeout_s:g} s; "
            "start `dask scheduler --scheduler-file` with a path that this machine sees"
        ) from error


def _is_loopback(address: str) -> bool:
    from gpuqueue.cluster.dask_compat import get_address_host

    try:
        return ipaddress.ip_address(socket.gethostbyname(get_address_host(address))).is_loopback
    except (OSError, ValueError) as error:
        raise InputError(
            f"{address!r} is not a scheduler's address ({error}); write tcp://HOST:PORT"
        ) from None
