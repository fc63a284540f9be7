"""Lets one driver at a time write in a checkpoint folder, and shuts out the one before it.

The holder has the only subfolder of `running/`, and every write begins as a draft in that subfolder. To take
the lock from a dead or frozen holder is to rename its subfolder away, after which none of its writes can end.
Only renames are used, since Lustre and NFS are often mounted with no `flock`, or with one for each machine.
"""

from __future__ import annotations

import errno
import itertools
import json
import os
import secrets
import shutil
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from gpuqueue.cluster.storage.shared_folder import refresh
from gpuqueue.core.errors import InputError

LOCK_NAME = "running"
PULSE_S = 0.5
LEASE_S = 10.0  # a holder whose pulse stands still for this long has died or frozen
WAIT_S = 2.0  # for a job that was just cancelled to let go
_RETRY_S = 0.1


class FolderLock:
    """One driver's hold on a checkpoint folder. `poll` is called while it waits, and may raise."""

    def __init__(self, folder: Path, job: str, epoch: int, poll: Callable[[], None] = lambda: None) -> None:
        self.drafts = folder / LOCK_NAME / f"{job}.{epoch}"
        self._folder = folder
        self._job = job
        self._epoch = epoch
        self._poll = poll
        self._released = threading.Event()
        self._is_lost = False

    def __enter__(self) -> FolderLock:
        try:
            refresh(self._folder)
            with suppress(FileExistsError):
                self._folder.mkdir(parents=True)
            while not self._claim():
                for holder in _entries(self.drafts.parent):
                    self._outlast(holder)
                    self._evict(holder)
                self._poll()
        except OSError as error:
            raise InputError(
                f"cannot use the checkpoint {self._folder}: {error.strerror}; "
                "workers must be able to write it"
            ) from None
        threading.Thread(target=self._beat, name="gpuqueue-pulse", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        with suppress(OSError):
            self._evict(self.drafts)
            self.drafts.parent.rmdir()  # fails, as it must, if a successor is in it

    def check(self) -> None:
        if self._is_lost:
            raise InputError(
                f"the checkpoint {self._folder} was removed, or another job took it while this one did not "
                "answer; leave the folder to one job while it runs"
            )

    def _claim(self) -> bool:
        """A rename onto a folder succeeds only if that is empty, so of any number of drivers one wins."""
        claim = self._scrap_path()
        own = claim / self.drafts.name
        claim.mkdir()
        try:
            own.mkdir()
            (own / "process").write_text(json.dumps([_machine(), os.getpid()]))
            (own / "pulse").write_bytes(b"0")
            claim.rename(self.drafts.parent)
        except OSError as error:
            shutil.rmtree(claim, ignore_errors=True)
            if error.errno in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOENT):  # the holder sweeps claims away
                return False
            raise
        return True

    def _outlast(self, holder: Path) -> None:
        """Returns once the holder has no more right to the folder. Refuses one that lives."""
        job, _, epoch = holder.name.rpartition(".")
        if job == self._job and int(epoch) < self._epoch:
            return
        began_s, first_pulse = time.monotonic(), _read(holder / "pulse")
        while job != self._job:
            waited_s, pulse = time.monotonic() - began_s, _read(holder / "pulse")
            if not os.path.lexists(holder) or _has_died_here(holder):
                return
            if pulse == first_pulse and waited_s > LEASE_S:
                return
            if pulse not in (first_pulse, None) and waited_s > WAIT_S:
                break
            self._poll()
            time.sleep(_RETRY_S)
        raise InputError(
            f"another job is using the checkpoint {self._folder}; wait for it, or give another folder"
        )

    def _evict(self, holder: Path) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(holder.rename(self._scrap_path()), ignore_errors=True)

    def _scrap_path(self) -> Path:
        return self._folder / f"{secrets.token_hex(8)}.tmp"

    def _beat(self) -> None:
        """Counts, and writes no time, since the machines' clocks may differ."""
        for count in itertools.count(1):
            if self._released.wait(PULSE_S):
                return
            try:
                with (self.drafts / "pulse").open("r+b") as pulse:
                    pulse.write(b"%d" % count)
            except OSError as error:
                self._is_lost = error.errno in (errno.ENOENT, errno.ESTALE)


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except FileNotFoundError:
        return []


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None


def _machine() -> str:
    """The same for two processes only if each sees the other's process id, which containers do not."""
    return f"{socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"


def _has_died_here(holder: Path) -> bool:
    """On the holder's own machine, nobody need wait for its lease to end."""
    try:
        machine, process_id = json.loads(_read(holder / "process") or b"")
        return machine == _machine() and psutil.Process(process_id).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
    except (ValueError, TypeError, psutil.Error):
        return False
