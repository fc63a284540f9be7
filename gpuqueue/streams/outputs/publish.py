"""Puts a whole output, with the files beside it, under its name.

The writer has one subfolder of the working folder, named after its epoch, and each of its steps goes through
that subfolder. A later writer takes over by renaming it, so an earlier one that wakes can change nothing.
In that subfolder, the output's files pass through three names, which tell a later writer where to go on:

    draft-EPOCH   being written, and of no use to anybody else
    whole         complete and synced; what they replace is being cleared away
    moving        going to their final names, the output's own last
"""

from __future__ import annotations

import errno
import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from gpuqueue.core.atomic_file import atomic_file, sync_file
from gpuqueue.core.batch import to_host
from gpuqueue.core.errors import InputError, OutputError
from gpuqueue.core.result import Result
from gpuqueue.streams.outputs.writers import CsvWriter, NpyWriter


@dataclass(frozen=True)
class StagedOutput:
    """The paths of an output, and the hidden working folder that it is written in until it is whole."""

    path: Path
    is_folder: bool
    schema: pa.Schema  # the kept columns, then the unit's
    array_names: tuple[str, ...]  # the tallies and atomics
    count: int
    overwrite: bool
    working_folder: Path
    epoch: int = 0  # of the writer; see `take_over`

    @property
    def has_rows(self) -> bool:
        """False for a unit that only tallies. There are then no tables to write: just `publish`."""
        return len(self.schema) > 0

    def is_visible(self) -> bool:
        """Whether this process can write parts. Never so once the output is published or abandoned."""
        return os.access(self.working_folder, os.W_OK)

    def create(self) -> None:
        self.working_folder.mkdir()
        self._own_folder.mkdir()

    def take_over(self, epoch: int) -> Self:
        """The output as the writer of this epoch sees it. From now on, every earlier writer's steps fail."""
        taken = replace(self, epoch=epoch)
        with self._writing():
            while (current := self._current_epoch()) < epoch:
                with suppress(FileNotFoundError):  # another writer was quicker
                    replace(self, epoch=current)._own_folder.rename(taken._own_folder)
            if current > epoch:
                raise OutputError(f"cannot write {self.path}: a later driver of the job writes it")
            for draft in list(taken._own_folder.glob("draft-*")):
                shutil.rmtree(draft, ignore_errors=True)
        return taken

    @contextmanager
    def new_file(self, path: Path) -> Iterator[Path]:
        """Gives a draft that becomes `path`, unless a later writer has taken over."""
        with self._writing(), atomic_file(path, drafts=self._own_folder) as draft:
            yield draft

    def is_whole(self) -> bool:
        """Whether some writer has finished the files, so that `place` needs no more rows."""
        with self._writing():
            return not {"whole", "moving"}.isdisjoint(os.listdir(self._own_folder))

    def publish(self, result: Result) -> list[Path]:
        """Does `place`, and removes the working folder."""
        published = self.place(result)
        self.abandon()
        return published

    def place(self, result: Result) -> list[Path]:
        """Puts the tallies and failures beside the output, and then the output itself, under their names.

        It goes on from wherever an earlier writer was killed. Returns the paths that now exist.
        """
        whole, moving = self._own_folder / "whole", self._own_folder / "moving"
        with self._writing():
            if not self.is_whole():
                self._finish_draft(result)
                self._staged.parent.rename(whole)
            if "whole" in os.listdir(self._own_folder):
                self._make_room(whole)
                whole.rename(moving)
            names = os.listdir(moving)
            for path in self.paths:
                if path.name in names:
                    (moving / path.name).replace(path)
        # The working folders of earlier tries that were killed will go with this one.
        for folder in list(self.path.parent.glob(f".{glob.escape(self.path.name)}.partial-*")):
            if folder != self.working_folder:
                with suppress(OSError):
                    folder.rename(self._own_folder / folder.name)
        return [path for path in reversed(self.paths) if path.exists()]

    def abandon(self) -> None:
        """Removes all that was written and not published. Safe to call at any time, and twice."""
        # Renamed first, or a writer that still runs could publish a folder that is half removed.
        gone = self.working_folder.with_suffix(f"{self.working_folder.suffix}x")
        with suppress(OSError):
            self.working_folder.rename(gone)
        shutil.rmtree(gone, ignore_errors=True)

    def array_path(self, name: str) -> Path:
        if not self.has_rows and self.array_names == (name,) and self.path.suffix.lower() == ".npy":
            return self.path
        return self.path.with_name(f"{self.path.name}.{name}.npy")

    @property
    def failures_path(self) -> Path:
        return self.path.with_name(f"{self.path.name}.failures.csv")

    @property
    def paths(self) -> list[Path]:
        """Every path that this output may write. Its own is last, as the sign that all are whole."""
        beside = [*map(self.array_path, self.array_names), self.failures_path]
        if self.path.suffix.lower() == ".npy":
            beside.append(NpyWriter.valid_path(self.path))
        return [*(path for path in dict.fromkeys(beside) if path != self.path), self.path]

    def check_free(self) -> None:
        for path in reversed(self.paths):
            wants_folder = self.is_folder and path == self.path
            if path.exists() and not (path.is_dir() if wants_folder else path.is_file()):
                raise InputError(
                    f"{path} exists and is not a {'folder' if wants_folder else 'plain file'}, so it is not "
                    "replaced; choose another output"
                )
            if os.path.lexists(path) and not self.overwrite:
                raise InputError(
                    f"{path} already exists; choose another output, or replace it with --overwrite "
                    "(overwrite=True)"
                )
            strangers = (
                [p.name for p in path.iterdir() if not p.match("part-*.parquet")] if path.is_dir() else []
            )
            if strangers:
                raise InputError(
                    f"the folder {path} holds {min(strangers)!r}, which is no part of an earlier output, so "
                    "it is not replaced; choose another output, or remove the folder yourself"
                )

    @property
    def _own_folder(self) -> Path:
        return self.working_folder / f"writer-{self.epoch}"

    @property
    def _staged(self) -> Path:
        return self._own_folder / f"draft-{self.epoch}" / self.path.name

    def _current_epoch(self) -> int:
        for _ in range(3):  # a listing may miss a name that is being changed
            for name in os.listdir(self.working_folder):
                if name.startswith("writer-"):
                    return int(name.removeprefix("writer-"))
        raise FileNotFoundError(errno.ENOENT, "the writer's folder is gone")

    def _finish_draft(self, result: Result) -> None:
        self._staged.parent.mkdir(exist_ok=True)
        if self.has_rows and not self._staged.exists():
            self._check_rows(0)
        self._write_side_files(result, self._staged.parent)
        for staged in self._staged.parent.iterdir():
            # A name must not outlast a power cut that its rows do not.
            for path in staged.iterdir() if staged.is_dir() else [staged]:
                sync_file(path)

    def _make_room(self, whole: Path) -> None:
        """Clears away an earlier output, its own name first, so that old and new files are never mixed."""
        self.check_free()
        earlier = [path for path in reversed(self.paths) if os.path.lexists(path)]
        if earlier == [self.path] and os.listdir(whole) == [self.path.name] and not self.is_folder:
            return  # one file replaces another in one step
        for path in earlier:
            path.rename(self._own_folder / f"{secrets.token_hex(8)}.old")

    def _clear_staged(self) -> None:
        shutil.rmtree(self._staged.parent, ignore_errors=True)
        self._staged.parent.mkdir()

    def _write_side_files(self, result: Result, folder: Path) -> None:
        for name in self.array_names:
            with (folder / self.array_path(name).name).open("wb") as file:
                np.save(file, to_host(result[name]), allow_pickle=False)
        if result.failures:
            table = pa.table(
                {"index": [f.index for f in result.failures], "message": [f.message for f in result.failures]}
            )
            with closing(CsvWriter(folder / self.failures_path.name, table.schema, len(table))) as writer:
                writer.append(table)

    def _check_rows(self, rows: int) -> None:
        if rows != self.count:
            raise OutputError(f"{self.path} got {rows:,} rows of {self.count:,}, so it is not published")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self.working_folder.is_dir():
                raise OutputError(
                    f"cannot write {self.path}: its working folder is gone, or not on this machine; "
                    "did another job write the same output?"
                ) from None
            reason = os.strerror(error.errno) if error.errno else error
            remedy = (
                "; free some space, or write elsewhere" if error.errno in (errno.ENOSPC, errno.EDQUOT) else ""
            )
            raise OutputError(f"cannot write {self.path}: {reason}{remedy}") from None
