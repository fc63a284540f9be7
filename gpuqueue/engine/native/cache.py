"""Compiled code on disk, shared by a user's processes and private to that user."""

from __future__ import annotations

import hashlib
import os
import stat
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from gpuqueue.core.atomic_file import atomic_file
from gpuqueue.core.errors import DeviceError
from gpuqueue.engine.native.headers import headers_digest

_REMEDY = "set GPUQUEUE_CACHE_DIR to a folder of your own"


def cache_dir() -> Path:
    """The cache's folder, made if need be. What it holds is run, so nobody else may write there."""
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    folder = Path(os.environ.get("GPUQUEUE_CACHE_DIR") or Path(base, "gpuqueue")).absolute()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError as error:
        raise DeviceError(
            f"the compile cache {folder} cannot be made ({error.strerror}); {_REMEDY}"
        ) from None
    if status.st_uid != os.getuid():
        raise DeviceError(
            f"the compile cache {folder} belongs to another user, who could plant code in it; {_REMEDY}"
        )
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise DeviceError(
            f"other users may write to the compile cache {folder}; run `chmod 700` on it, or {_REMEDY}"
        )
    return folder


def cache_path(inputs: Sequence[str], suffix: str) -> Path:
    """A name that changes with any of `inputs`, and with any header."""
    key = hashlib.sha256(repr((headers_digest(), *inputs)).encode()).hexdigest()
    return cache_dir() / f"{key}{suffix}"


def cached_build(inputs: Sequence[str], suffix: str, build: Callable[[Path], object]) -> Path:
    """The file that `build` writes, made only if no earlier build had these `inputs` and headers."""
    target = cache_path(inputs, suffix)
    if not target.exists():
        write_atomically(target, build)
    return target


def write_atomically(target: Path, write: Callable[[Path], object]) -> None:
    """The file appears by one rename, so processes that race each write it and none sees a part of it."""
    try:
        with (
            tempfile.TemporaryDirectory(dir=target.parent) as scratch,  # a compiler leaves files beside it
            atomic_file(target, drafts=Path(scratch), sync=True) as draft,
        ):
            write(draft)
            draft.chmod(0o600)
    except OSError as error:
        raise DeviceError(
            f"the compile cache {target.parent} cannot be written ({error.strerror}); {_REMEDY}"
        ) from None
