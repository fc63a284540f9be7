"""Keeps a second job out of a checkpoint folder. The system frees the lock when its process dies."""

from __future__ import annotations

import contextlib
from pathlib import Path

import filelock

from gpuqueue.core.errors import InputError

WAIT_S = 2.0  # for a job that was just cancelled to let go


class FolderLock:
    def __init__(self, folder: Path, job: str) -> None:
        self._folder = folder
        self._job = job
        self._owner = folder / "owner"
        self._lock = filelock.FileLock(folder / "lock", thread_local=False)

    def __enter__(self) -> FolderLock:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._take(0 if self._is_ours() else WAIT_S)
        except OSError as error:
            raise InputError(
                f"cannot use the checkpoint {self._folder}: {error.strerror}; "
                "workers must be able to write it"
            ) from None
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release(force=True)

    def renew(self) -> None:
        """Takes the lock as soon as this job's frozen driver, which still had it, lets go."""
        if not self._lock.is_locked:
            self._take(0)

    def _take(self, wait_s: float) -> None:
        with contextlib.suppress(filelock.Timeout):
            self._lock.acquire(timeout=wait_s)
        if self._is_ours():
            return
        if not self._lock.is_locked:
            raise InputError(
                f"another job is using the checkpoint {self._folder}; wait for it, or give another folder"
            )
        self._owner.write_text(self._job)

    def _is_ours(self) -> bool:
        return self._owner.exists() and self._owner.read_bytes() == self._job.encode()
