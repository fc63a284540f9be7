"""Finds a folder that another machine has just made on a shared file system."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path

import dask
from dask.utils import parse_timedelta

from gpuqueue.core.stop import StopSignal

_RETRY_S = 0.25


def refresh(folder: Path) -> None:
    """Makes an NFS client forget which names it failed to find, in this folder and on the way to it.

    Opening a folder asks the server whether it has changed, unless the mount has `nocto`.
    """
    for path in (*reversed(folder.parents), folder):
        with suppress(OSError):
            os.close(os.open(path, os.O_RDONLY | os.O_DIRECTORY))


def wait_for_folder(folder: Path, stop: StopSignal) -> bool:
    """Whether the folder appears. By default, NFS may remember a name as missing for 60 s."""
    give_up_s = time.monotonic() + parse_timedelta(dask.config.get("gpuqueue.folder-wait", "70s"))
    while not folder.is_dir():
        refresh(folder)
        if folder.is_dir():
            break
        if time.monotonic() > give_up_s:
            return False
        stop.raise_if_set()
        time.sleep(_RETRY_S)
    return True
