"""A Dask cluster on this machine, in processes that end when their owner does, however it ends.

One supervisor process holds the scheduler and the Nannies. It is a fresh interpreter, so the owner's script
needs no `__main__` guard. It leads its own session, so Ctrl-C reaches only the owner.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from typing import TYPE_CHECKING

import psutil

from gpuqueue.cluster.processes.launcher import plan_workers
from gpuqueue.cluster.processes.supervisor import Settings
from gpuqueue.core.errors import GpuQueueError

if TYPE_CHECKING:
    from distributed import Security

CLOSE_S = 15.0


class LocalProcesses:
    """Starts the cluster in the background. `close` ends its processes and removes its scratch folder."""

    def __init__(self, workers: int | None, device: str, dashboard_address: str, security: Security | None):
        import dask.config

        gpu_ids = plan_workers(workers, device)
        self._scratch = tempfile.mkdtemp(prefix="gpuqueue-", dir=dask.config.get("temporary-directory", None))
        reader, writer = os.pipe()
        self._reply = os.fdopen(reader)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "gpuqueue.cluster.processes.supervisor"],
            stdin=subprocess.PIPE,
            pass_fds=[writer],
            start_new_session=True,
            # Our path, so that it finds the gpuqueue that we did, and the user's own tasks their modules.
            env={
                **os.environ,
                "TMPDIR": self._scratch,
                "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            },
        )
        os.close(writer)
        assert self._process.stdin is not None
        self._lifeline = self._process.stdin
        self._owner = os.getpid()
        config = pickle.dumps(
            (dask.config.config, security)
        )  # these need Dask, which the supervisor loads late
        settings = Settings(gpu_ids, device, dashboard_address, self._scratch, writer, config)
        pickle.dump(settings, self._lifeline)
        self._lifeline.flush()

    def wait_for_address(self) -> str:
        """The scheduler's address, once every worker has joined it."""
        with self._reply:
            line = self._reply.readline().strip()
        if "://" not in line.partition(" ")[0]:
            raise GpuQueueError(f"the local cluster did not start: {line or 'its process ended'}")
        return line

    @property
    def is_ours(self) -> bool:
        return os.getpid() == self._owner

    def close(self) -> None:
        # Nothing there needs to be tidy: checkpoints are whole at every moment, and outputs are the client's.
        members = psutil.Process(self._process.pid).children(recursive=True)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._lifeline.close()
        deadline_s = time.monotonic() + CLOSE_S
        while any(map(_is_alive, members)) and time.monotonic() < deadline_s:
            time.sleep(0.005)
        shutil.rmtree(self._scratch, ignore_errors=True)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
