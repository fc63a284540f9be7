"""Writes a file so that no reader ever sees a part of it."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path


@contextmanager
def atomic_file(target: Path, *, drafts: Path | None = None, sync: bool = False) -> Iterator[Path]:
    """Gives a path to write, which becomes `target` by one rename if the block succeeds.

    The draft lies in the folder `drafts`, or else beside the target. Whoever takes that folder away thereby
    stops the write, at whatever step it is. With `sync`, a power cut leaves no short file under the name.
    """
    draft = (drafts or target.parent) / f"{secrets.token_hex(8)}.tmp"
    try:
        yield draft
        if sync:
            sync_file(draft)
        draft.replace(target)
    except BaseException:
        with suppress(OSError):
            draft.unlink()
        raise


def write_whole_text(path: str | os.PathLike[str], text: str) -> None:
    """For a path that the user named, which may also be a link, a pipe or a device such as /dev/stdout."""
    target = Path(path)
    is_plain = not target.is_symlink() and (target.is_file() or not target.exists())
    with atomic_file(target) if is_plain else nullcontext(target) as draft:
        draft.write_text(text, encoding="utf-8")


def sync_file(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
