"""Where a job's rows go.

All is written in a hidden working folder beside the output, and renamed into place when it is whole:

    output = open_output(path, columns, arrays, count=source.count, kept=source.kept(0, 0), ...)
    table = output.table(outcome, source.kept(start, stop))

    part = output.write_part(table, start, stop)   # from any worker, in any order, any number of times
    output.assemble(accepted_parts_in_order)
    # or, from one process and in order:
    with output.writer() as append:
        append(table)

    output.publish(result)                         # or output.abandon()
"""

from __future__ import annotations

import errno
import glob
import os
import secrets
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gpuqueue.core.batch import to_host
from gpuqueue.core.errors import InputError, OutputError
from gpuqueue.core.outcome import Outcome
from gpuqueue.core.result import Result
from gpuqueue.core.types import Role
from gpuqueue.streams.source import Source
from gpuqueue.streams.writers import WRITERS, CsvWriter, NpyWriter, ParquetWriter
from gpuqueue.units.program import Program

FORMAT_VERSION = 1
_JOINED_ROWS = 2**18


@dataclass(frozen=True)
class Output:
    """Made by `open_output`. It pickles, and holds no open file."""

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

    def resized(self, count: int, kept: pa.Table | None) -> Output:
        """For an output that was opened with no kept columns, before its stream could be measured."""
        columns = {field.name: np.dtype(field.type.to_pandas_dtype()) for field in self.schema}
        schema = _schema(columns, kept, ".parquet" if self.is_folder else self.path.suffix.lower())
        return replace(self, count=count, schema=schema)

    def is_visible(self) -> bool:
        """Whether this process can write parts. Never so once the output is published or abandoned."""
        return os.access(self.working_folder, os.W_OK)

    def table(self, outcome: Outcome, kept: pa.Table | None) -> pa.Table:
        """The rows of `outcome`. A failed item's answers are null."""
        failed = None
        if len(outcome.failed_indices):
            failed = np.zeros(outcome.stop - outcome.start, np.bool_)
            failed[outcome.failed_indices - outcome.start] = True
        columns = [] if kept is None else kept.columns
        for name in self.schema.names[len(columns) :]:
            columns.append(pa.array(to_host(outcome.columns[name]), mask=failed))
        try:
            return pa.Table.from_arrays(columns, schema=self.schema)
        except pa.ArrowException as error:
            raise InputError(
                f"a kept column changes its type along the stream ({error}); give it one"
            ) from None

    def write_part(self, table: pa.Table, start: int, stop: int) -> Path:
        """Stores one range as a Parquet file, atomically, at `part_path(start, stop)`."""
        part = self.part_path(start, stop)
        unfinished = self.working_folder / f"{secrets.token_hex(8)}.tmp"
        with self._writing():
            with closing(ParquetWriter(unfinished, self.schema, len(table))) as writer:
                writer.append(table)
            unfinished.replace(part)
        return part

    def part_path(self, start: int, stop: int) -> Path:
        return self.working_folder / f"{start}-{stop}.parquet"

    def assemble(self, parts: Sequence[Path]) -> None:
        """Makes the output of Parquet files that hold each row once, in order. They are left as they are.

        Parts that are not listed, such as the loser of a reissued range, are left out.
        """
        if not self.is_folder or not self.count:
            with self.writer() as append:
                for part in parts:
                    with pq.ParquetFile(part, pre_buffer=False) as file:
                        for batch in file.iter_batches(_JOINED_ROWS):
                            append(pa.Table.from_batches([batch]).cast(self.schema))
            return
        with self._writing():
            self._clear_staged()
            self._staged.mkdir()
            row = 0
            for part in parts:
                if rows := pq.read_metadata(part).num_rows:
                    _link_or_copy(part, self._staged / _part_name(row))
                    row += rows
            self._check_rows(row)

    @contextmanager
    def writer(self) -> Iterator[Callable[[pa.Table], None]]:
        """Gives a function that appends the stream's next rows. Starts from the first row each time."""
        rows = 0

        def append(table: pa.Table) -> None:
            nonlocal rows
            with self._writing():
                file.append(table)
            rows += len(table)

        with self._writing():
            self._clear_staged()
            if self.is_folder:
                self._staged.mkdir()
            path = self._staged / _part_name(0) if self.is_folder else self._staged
            file = WRITERS[path.suffix.lower()](path, self.schema, self.count)
            with closing(file):
                yield append
        self._check_rows(rows)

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


def open_output(
    path: str | os.PathLike[str],
    columns: Mapping[str, np.dtype[Any]],
    array_names: Sequence[str] = (),
    *,
    count: int,
    kept: pa.Table | None = None,
    overwrite: bool = False,
    input_path: Path | None = None,
) -> Output:
    """Checks that the output can be written, and makes its working folder. Publish or abandon it.

    `columns` are the unit's, `array_names` its tallies and atomics, and `kept` any range of the kept
    columns, even an empty one.
    """
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "://" in str(path):
        raise InputError(
            f"output={path!r} is not a local path; name a .csv, .parquet or .npy file, or a folder"
        )
    final = Path(os.path.realpath(Path(path).expanduser()))
    is_folder = os.fspath(path).endswith(os.sep) or not final.suffix or os.path.isdir(final)
    if not final.name or not (is_folder or final.suffix.lower() in WRITERS):
        raise InputError(
            f"the output {path} has no known format; end it in .csv, .parquet or .npy, "
            "or in / for a folder of Parquet parts"
        )
    working_folder = final.with_name(f".{final.name}.partial-{secrets.token_hex(4)}")
    schema = _schema(columns, kept, ".parquet" if is_folder else final.suffix.lower())
    output = Output(final, is_folder, schema, tuple(array_names), count, bool(overwrite), working_folder)
    if not output.has_rows and not array_names:
        raise InputError("the unit returns nothing and has no tally, so there is nothing to write")
    if "valid" in array_names and output.has_rows and final.suffix.lower() == ".npy":
        raise InputError(
            f"the tally 'valid' clashes with {NpyWriter.valid_path(final)}; rename the parameter"
        )
    if input_path is not None:
        _check_apart(output, input_path.resolve())
    try:
        output.check_free()
        working_folder.mkdir()
    except OSError as error:
        raise InputError(
            f"cannot write in {final.parent}: {error.strerror}; create that folder, or choose another output"
        ) from None
    return output


def open_job_output(
    path: str | os.PathLike[str], overwrite: bool, program: Program, source: Source | None
) -> Output:
    """`open_output` for a program's results. A Dask stream has no `source`: its driver measures it later."""
    return open_output(
        path,
        {column.name: column.dtype for column in program.outputs},
        [parameter.name for parameter in program.parameters if parameter.role in (Role.TALLY, Role.ATOMIC)],
        count=source.count if source else 0,
        kept=source.kept(0, min(source.count, 1)) if source else None,
        overwrite=overwrite,
        input_path=source.path if source else None,
    )


def _schema(columns: Mapping[str, np.dtype[Any]], kept: pa.Table | None, suffix: str) -> pa.Schema:
    fields = [] if kept is None else [pa.field(field.name, field.type) for field in kept.schema]
    for field in fields:
        if field.name in columns:
            raise InputError(
                f"the kept column {field.name!r} has the name of one of the unit's results; "
                "rename the result, or do not keep the column"
            )
        if not WRITERS[suffix].holds(field.type):
            raise InputError(
                f"a {suffix} file cannot hold the kept column {field.name!r} of type {field.type}; "
                "write another format, or do not keep the column"
            )
    fields += [pa.field(name, pa.from_numpy_dtype(dtype)) for name, dtype in columns.items()]
    return pa.schema(fields, metadata={"gpuqueue.format": str(FORMAT_VERSION)})


def _check_apart(output: Output, input_path: Path) -> None:
    for path in output.paths:
        if path.is_relative_to(input_path) or input_path.is_relative_to(path):
            raise InputError(
                f"the output {path} would replace or change the input {input_path}; choose another"
            )


def _part_name(first_row: int) -> str:
    return f"part-{first_row:015d}.parquet"  # readers that sort by name get the rows in order


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # another file system, or one with no hard links
        shutil.copyfile(source, target)


def _sync(path: Path) -> None:
    """A name must not outlast a power cut that its rows do not."""
    for file in path.iterdir() if path.is_dir() else [path]:
        with file.open("rb") as opened:
            os.fsync(opened.fileno())
