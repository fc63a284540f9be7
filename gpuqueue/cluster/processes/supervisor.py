"""The process that holds a local cluster's scheduler and Nannies, until its standard input ends."""

from __future__ import annotations

import asyncio
import logging
import os
import pickle
import shutil
import signal
import sys
import threading
import warnings
from dataclasses import dataclass

from gpuqueue.cluster.processes.launcher import LOOPBACK, start_fork_server, start_nannies


@dataclass(frozen=True)
class Settings:
    """How the supervisor is to start a local cluster."""

    gpu_ids: list[str]
    device: str
    dashboard_address: str
    scratch: str
    reply_fd: int  # takes one line: the scheduler's address, or why there is none
    config_and_security: bytes


async def _serve(settings: Settings) -> None:
    import dask
    from distributed import Scheduler

    config, security = pickle.loads(settings.config_and_security)
    dask.config.update(dask.config.config, config)
    start_fork_server(len(settings.gpu_ids))
    # Faults reach the user as events and errors. `Client.get_worker_logs` still has the rest.
    for handler in logging.getLogger("distributed").handlers:
        handler.setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", "Port .* is already in use")
    common = {"host": LOOPBACK, "security": security, "local_directory": settings.scratch}
    scheduler = await Scheduler(
        port=0, dashboard=True, dashboard_address=settings.dashboard_address, **common
    )
    await start_nannies(
        scheduler.address, settings.gpu_ids, settings.device, silence_logs=logging.CRITICAL, **common
    )
    os.write(settings.reply_fd, f"{scheduler.address}\n".encode())
    await scheduler.finished()


def _watch_owner(settings: Settings) -> None:
    os.read(sys.stdin.fileno(), 1)
    _end(settings)


def _end(settings: Settings) -> None:
    shutil.rmtree(settings.scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def main() -> None:
    settings = pickle.load(sys.stdin.buffer)
    os.set_inheritable(settings.reply_fd, False)
    threading.Thread(target=_watch_owner, args=(settings,), daemon=True).start()
    try:
        start_fork_server(len(settings.gpu_ids))
        asyncio.run(_serve(settings))
    except Exception as error:
        os.write(settings.reply_fd, f"{error.__cause__ or error!r}\n".encode())
    finally:
        _end(settings)


if __name__ == "__main__":
    main()
