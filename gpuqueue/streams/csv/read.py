"""Reads a CSV file, once, into the columns that a job uses."""

from __future__ import annotations

import bz2
import csv
import gzip
import lzma
import math
import re
import zlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.compute as pc

from gpuqueue.core.casts import widest
from gpuqueue.core.complex_parts import arrow_type
from gpuqueue.core.errors import InputError
from gpuqueue.core.limits import MAX_CSV_ROW_CHARACTERS, MAX_HEADER_LINE
from gpuqueue.core.types import Parameter, Role
from gpuqueue.streams.columns.binding import Binding, ColumnRequest
from gpuqueue.streams.columns.table import Table
from gpuqueue.streams.csv.header import Header, find_header
from gpuqueue.streams.csv.numbers import NumberReader
from gpuqueue.streams.csv.options import CsvFile
from gpuqueue.streams.csv.rows import RowBlock, read_blocks, read_line
from gpuqueue.streams.parquet.spool import spool
from gpuqueue.streams.stores.stamp import LocalStamp

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError)
_TOTAL_LABEL = re.compile(r"\s*(grand )?(totals?|sum)\b", re.IGNORECASE)


def read_csv(path: Path, options: CsvFile, request: ColumnRequest) -> tuple[Table, Binding]:
    csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_CSV_ROW_CHARACTERS))
    unchanged = LocalStamp.of(path).checked() if path.is_file() else nullcontext()  # a pipe always changes
    with unchanged, _open_text(path, options) as text:
        try:
            with _decoding(path, options):
                head = _head(text)
            header = find_header(head, options, request)
            columns = _Columns(header, _bind(header, request), options)

            def pieces() -> Iterator[pa.Table]:
                with _decoding(path, options):
                    blocks = read_blocks("".join(head[header.last_line :]), text, header, columns.places)
                    yield from _converted(blocks, columns)
                columns.refuse_totals_row()

            return spool(columns.schema, pieces()), columns.binding()
        except InputError as error:
            raise InputError(f"{path}: {error}") from None


def _converted(blocks: Iterator[RowBlock], columns: _Columns) -> Iterator[pa.Table]:
    """Converts each block on a second thread while the next one is split into fields."""
    with ThreadPoolExecutor(1) as helper:
        converting: Future[pa.Table] | None = None
        try:
            for block in blocks:
                if converting is not None:
                    yield converting.result()
                converting = helper.submit(columns.convert, block)
        except Exception:
            if converting is not None:
                converting.result()  # an error on an earlier line comes first
            raise
        if converting is not None:
            yield converting.result()


def _open_text(path: Path, options: CsvFile) -> TextIO:
    return _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=options.encoding, newline="")


@contextmanager
def _decoding(path: Path, options: CsvFile) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"this is not {options.encoding} text ({getattr(error, 'reason', error)}); "
            "save it as UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16 "
            "(in Python, gpuqueue.CsvFile(path, encoding=...))"
        ) from None
    except _DAMAGE as error:
        line = 1
        with suppress(UnicodeError, *_DAMAGE), _open_text(path, options) as text:
            while read_line(text):
                line += 1
        raise InputError(f"line {line}: the file is cut short or damaged ({error}); copy it again") from None


def _head(text: TextIO) -> list[str]:
    lines: list[str] = []
    characters = 0
    while len(lines) < MAX_HEADER_LINE and characters <= MAX_CSV_ROW_CHARACTERS and (line := read_line(text)):
        lines.append(line if lines else line.removeprefix("\ufeff"))
        characters += len(line)
    return lines


def _bind(header: Header, request: ColumnRequest) -> Binding:
    try:
        return request.bind(header.names)
    except InputError as error:
        raise InputError(
            f"{error}. Line {header.line} was read as the header; --header-line, --delimiter and --encoding "
            "change that"
        ) from None


class _Columns:
    """Turns blocks of text into a column for each parameter, under its name, and one for each kept name."""

    def __init__(self, header: Header, binding: Binding, options: CsvFile) -> None:
        self._binding = binding
        self._place = {name: header.names.index(name) for _, name in (*binding.columns, *binding.kept)}
        self.places = sorted(self._place.values()) or [0]
        self._numbers = NumberReader(header.delimiter, options.decimal)
        self._scalars = {name: p for p, name in binding.columns if p.role is Role.SCALAR}
        self._ids: set[str] = set()  # kept columns in which a number such as 007 would lose its zeros
        self._sums = {name: 0.0 for name, p in self._scalars.items() if p.dtype.kind != "c"}
        self._rows = 0
        self._last: tuple[RowBlock, pa.Table] | None = None
        fields = [(parameter.name, _stored_type(parameter, name)) for parameter, name in binding.columns]
        fields += [(_text_name(wanted), pa.string()) for wanted, _ in binding.kept]
        self.schema = pa.schema(fields or [("no column", pa.bool_())])

    def convert(self, block: RowBlock) -> pa.Table:
        texts = {name: block.fields[at] for name, at in self._place.items()}
        self._numbers.settle({name: texts[name] for name in self._scalars}, block.lines)
        arrays = [
            self._numbers.read(texts[name], p.dtype, name, block.lines)
            if p.role is Role.SCALAR
            else texts[name]
            for p, name in self._binding.columns
        ]
        for _, name in self._binding.kept:
            arrays.append(texts[name])
            if name in self._scalars and pc.any(pc.match_substring_regex(texts[name], r"^\s*0\d")).as_py():
                self._ids.add(name)
        table = pa.table(arrays or [pa.nulls(len(block.lines), pa.bool_())], schema=self.schema)
        for name in self._sums:
            self._sums[name] += pc.sum(
                table[self._scalars[name].name].cast(pa.float64(), safe=False), min_count=0
            ).as_py()
        self._rows += len(table)
        self._last = block, table
        return table

    def refuse_totals_row(self) -> None:
        """A spreadsheet's last row of totals would otherwise run as one more item."""
        if self._last is None or self._rows < 3:
            return
        block, table = self._last
        if not any(map(_TOTAL_LABEL.match, block.last_row)):
            return
        for name in self._sums:
            last = table[self._scalars[name].name][-1].as_py()
            if last and math.isclose(last, self._sums[name] - last, rel_tol=1e-3):
                raise InputError(
                    f"line {block.lines[-1]} is a row of totals, not an item: its {name!r} is the sum of "
                    "the rows above; remove the line"
                )

    def binding(self) -> Binding:
        """Binds to the converted columns. A kept column is text, unless the unit reads it as a number."""
        numbers = {name: parameter.name for name, parameter in self._scalars.items() if name not in self._ids}
        return Binding(
            tuple((parameter, parameter.name) for parameter, _ in self._binding.columns),
            tuple((wanted, numbers.get(name, _text_name(wanted))) for wanted, name in self._binding.kept),
        )


def _text_name(kept_name: str) -> str:
    return f"text of {kept_name}"  # no parameter has a space in its name


def _stored_type(parameter: Parameter, name: str) -> pa.DataType:
    if parameter.role is Role.SCALAR:
        return arrow_type(widest(parameter.dtype))
    if parameter.dtype.kind not in "iu" or parameter.dtype.itemsize != 1:
        raise InputError(
            f"column {name!r} is text, but its parameter is Ragged[{parameter.dtype}]; use Ragged[np.uint8] "
            "for the text's bytes, or a Parquet file for lists of numbers"
        )
    return pa.string()
