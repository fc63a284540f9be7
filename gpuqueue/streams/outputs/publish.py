"""Puts a whole output, with the files beside it, under its name."""

from __future__ import annotations

import errno
import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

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

    @property
    def has_rows(self) -> bool:
        """False for a unit that only tallies. There are then no tables to write: just `publish`."""
        return len(self.schema) > 0

    def is_visible(self) -> bool:
        """Whether this process can write parts. Never so once the output is published or abandoned."""
        return os.access(self.working_folder, os.W_OK)

    def publish(self, result: Result) -> list[Path]:
        """Puts the tallies and failures beside the output, and then the output itself, under their names.

        Returns the paths that now exist.
        """
        with self._writing():
            self._staged.parent.mkdir(exist_ok=True)
            if self.has_rows and not self._staged.exists():
                self._check_rows(0)
            for name in self.array_names:
                with (self._staged.parent / self.array_path(name).name).open("wb") as file:
                    np.save(file, to_host(result[name]), allow_pickle=False)
            if result.failures:
                self._stage_failures(result)
            for staged in self._staged.parent.iterdir():
                _sync(staged)
            self.check_free()
            published = []
            for path in self.paths:
                staged = self._staged.parent / path.name
                if path.is_dir():
                    path.rename(self.working_folder / f"{secrets.token_hex(8)}.old")
                if staged.exists():
                    published.append(staged.replace(path))
                else:
                    path.unlink(missing_ok=True)  # it told of the output that this one replaces
        # With this job's working folder go those of earlier tries that were killed.
        for folder in self.path.parent.glob(f".{glob.escape(self.path.name)}.partial-*"):
            shutil.rmtree(folder, ignore_errors=True)
        return published[::-1]

    def abandon(self) -> None:
        """Removes all that was written and not published. Safe to call at any time, and twice."""
        shutil.rmtree(self.working_folder, ignore_errors=True)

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
    def _staged(self) -> Path:
        return self.working_folder / "whole" / self.path.name

    def _clear_staged(self) -> None:
        shutil.rmtree(self._staged.parent, ignore_errors=True)
        self._staged.parent.mkdir()

    def _stage_failures(self, result: Result) -> None:
        table = pa.table(
            {"index": [f.index for f in result.failures], "message": [f.message for f in result.failures]}
        )
        with closing(
            CsvWriter(self._staged.parent / self.failures_path.name, table.schema, len(table))
        ) as file:
            file.append(table)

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


def _sync(path: Path) -> None:
    """A name must not outlast a power cut that its rows do not."""
    for file in path.iterdir() if path.is_dir() else [path]:
        with file.open("rb") as opened:
            os.fsync(opened.fileno())
