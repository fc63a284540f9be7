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

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from gpuqueue.core.errors import InputError
from gpuqueue.core.figures import format_bytes
from gpuqueue.core.outcome import Outcome
from gpuqueue.core.output_column import OutputColumn
from gpuqueue.streams.outputs.formats import output_schema
from gpuqueue.streams.outputs.publish import StagedOutput
from gpuqueue.streams.outputs.rows import outcome_table
from gpuqueue.streams.outputs.writers import WRITERS, ParquetWriter, rows_within

_LEAST_CSV_FIELD_BYTES = 2  # a digit and a comma
_JOINED_ROWS = 2**18
_JOINED_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Output(StagedOutput):
    """Takes a job's rows, in order or as parts. Made by `open_output`; it pickles, and holds no open file."""

    columns: tuple[OutputColumn, ...] = ()  # the unit's
    yields: bool = False  # if so, `count` is of items until `expecting` makes it that of the rows
    first_index: int = 0

    def resized(self, count: int, kept: pa.Table | None) -> Output:
        """For an output that was opened with no kept columns, before its stream could be measured."""
        suffix = ".parquet" if self.is_folder else self.path.suffix.lower()
        return replace(self, count=count, schema=output_schema(self.columns, kept, suffix, self.yields))

    def expecting(self, rows: int) -> Output:
        """For assembling, once it is known how many rows the items gave."""
        return replace(self, count=rows)

    def check_room(self) -> None:
        """Refuses a file that its disk cannot hold. Parquet and yielded rows have no size before the job."""
        suffix = "" if self.is_folder or self.yields else self.path.suffix.lower()
        if suffix == ".npy":
            row_bytes = sum(column.row_bytes for column in self.columns)
        elif suffix == ".csv":
            row_bytes = sum(column.row_values for column in self.columns) * _LEAST_CSV_FIELD_BYTES
        else:
            return
        if self.count * row_bytes > (free_bytes := shutil.disk_usage(self.path.parent).free):
            raise InputError(
                f"the output {self.path} would take at least {format_bytes(self.count * row_bytes)}, and its "
                f"disk has {format_bytes(free_bytes)} free; write elsewhere, run fewer items, or return less"
            )

    def table(self, outcome: Outcome, kept: pa.Table | None) -> pa.Table:
        return outcome_table(self.schema, outcome, kept, self.first_index)

    def write_part(self, table: pa.Table, start: int, stop: int) -> Path:
        """Stores one range as a Parquet file, atomically, at `part_path(start, stop)`."""
        part = self.part_path(start, stop)
        with self.new_file(part) as draft:
            self.write_parquet(table, draft)
        return part

    def write_parquet(self, table: pa.Table, path: Path) -> None:
        with closing(ParquetWriter(path, self.schema, len(table))) as writer:
            writer.append(table)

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
                        for batch in file.iter_batches(rows_within(self.schema, _JOINED_BYTES, _JOINED_ROWS)):
                            append(pa.Table.from_batches([batch]).cast(self.schema))
            return
        with self._writing():
            self._clear_staged()
            self._staged.mkdir()
            row = 0
            for part in parts:
                if rows := pq.read_metadata(part).num_rows:
                    _link_or_copy(part, self._staged / part_name(row))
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
            path = self._staged / part_name(0) if self.is_folder else self._staged
            file = WRITERS[path.suffix.lower()](path, self.schema, self.count)
            with closing(file):
                yield append
        self._check_rows(rows)


def part_name(first_row: int) -> str:
    return f"part-{first_row:015d}.parquet"  # readers that sort by name get the rows in order


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # another file system, or one with no hard links
        shutil.copyfile(source, target)
