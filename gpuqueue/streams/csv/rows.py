"""Cuts the text below a CSV header into blocks of fields, each row with its line."""

from __future__ import annotations

import csv
import io
import reprlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from gpuqueue.core.errors import InputError
from gpuqueue.core.limits import MAX_CSV_ROW_CHARACTERS
from gpuqueue.streams.columns.binding import warn_caller
from gpuqueue.streams.csv.header import Header
from gpuqueue.streams.csv.padding import without_padding

_BLOCK_CHARACTERS = 4 * 2**20
_LINE_ENDS = ("\n", "\r")
_NO_QUOTES = "give --no-quotes (in Python, gpuqueue.CsvFile(path, quotes=False))"


@dataclass(frozen=True)
class RowBlock:
    """Some rows of a CSV file, as text."""

    fields: dict[int, pa.Array]  # the text of each wanted column, by its place in the header
    lines: Sequence[int]
    last_row: Sequence[str]  # all of its fields
    merged_line: int | None = None  # the first row that stray quotes may have made of several
    bare_line: int | None = None  # the first skipped line that may be a row of nulls


def read_line(text: TextIO) -> str:
    line = text.readline(MAX_CSV_ROW_CHARACTERS + 1)
    if len(line) > MAX_CSV_ROW_CHARACTERS:
        raise InputError(
            f"a line is longer than the limit of {MAX_CSV_ROW_CHARACTERS:,} characters; use Parquet"
        )
    return line


def read_blocks(below_header: str, text: TextIO, header: Header, wanted: Sequence[int]) -> Iterator[RowBlock]:
    """The rows of `below_header` and then of `text`, less the empty ones. No block is empty."""
    pending, line = below_header, header.last_line + 1
    merged_line = bare_line = None
    has_told_of_bare_line = False
    while True:
        more = text.read(_BLOCK_CHARACTERS) + read_line(text)
        whole = pending + more
        if not whole:
            return
        whole += "" if whole.endswith(_LINE_ENDS) else "\n"
        block, pending = _plain_block(whole, line, header, wanted), ""
        if block is not None:
            line += len(block.lines)
        else:
            lines = io.StringIO(whole, newline="").readlines()
            block, done = _irregular_block(lines, line, header, wanted)
            line, pending = line + done, "".join(lines[done:])
        bare_line = bare_line or block.bare_line
        # Spreadsheets leave such lines at the end. Among the rows, skipping one moves those below it.
        if bare_line and block.lines and block.lines[-1] > bare_line and not has_told_of_bare_line:
            has_told_of_bare_line = True
            content = "holds only separators" if len(header.names) > 1 else "is blank"
            warn_caller(
                f"line {bare_line} {content}, and such lines are skipped; "
                'if they are rows of nulls, write "" in one field of each'
            )
        if merged_line is None and (merged_line := block.merged_line):
            warn_caller(
                f"line {merged_line}: quotes make one row of lines that each look like a whole row; "
                f"if they are part of the text, {_NO_QUOTES}"
            )
        if block.lines:
            yield block
        if pending and (not more or len(pending) > MAX_CSV_ROW_CHARACTERS):
            raise InputError(
                f"line {line}: a quote opens in this row and never closes, so the file may be cut short; "
                f'export it again, write a quote inside a field as "", or {_NO_QUOTES}'
            )


def _plain_block(text: str, first_line: int, header: Header, wanted: Sequence[int]) -> RowBlock | None:
    """Arrow's fast reading, if each line is one full row."""
    end = len(text) - (2 if text.endswith("\r\n") else 1)
    start = text.rfind("\n", 0, end) + 1
    last_row = next(header.split([text[max(start, text.rfind("\r", start, end) + 1) :]]))
    if not last_row or last_row[-1].endswith(_LINE_ENDS) or text.startswith("\ufeff"):
        return None
    data = without_padding(text.encode(), header) if header.is_padded else text.encode()
    if data is None:
        return None
    names = [str(at) for at in range(len(header.names))]
    included = [names[at] for at in wanted]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            arrow_csv.ParseOptions(
                delimiter=header.delimiter, quote_char=header.has_quotes and '"', newlines_in_values=True
            ),
            arrow_csv.ConvertOptions(
                include_columns=included, column_types=dict.fromkeys(included, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != _count_lines(data):
        return None
    fields = {at: table[names[at]].chunk(0) for at in wanted}
    if header.is_padded:
        fields = {at: pc.ascii_ltrim(column, " ") for at, column in fields.items()}
    # A row with nothing in any wanted column may be an empty row, which only all its fields can tell.
    maybe_empty = pa.scalar(True)
    for column in fields.values():
        maybe_empty = pc.and_(maybe_empty, pc.equal(pc.utf8_trim_whitespace(column), ""))
        if not pc.any(maybe_empty).as_py():
            return RowBlock(fields, range(first_line, first_line + len(table)), last_row)
    return None


def _count_lines(data: bytes | bytearray) -> int:
    """The line ends in `data`: LF, CR LF or a lone CR."""
    codes = np.frombuffer(data, np.uint8)
    ends = codes == ord("\n")
    if b"\r" not in data:
        return int(np.count_nonzero(ends))
    returns = codes == ord("\r")
    return int(np.count_nonzero(ends | returns) - np.count_nonzero(returns[:-1] & ends[1:]))


def _irregular_block(
    lines: Sequence[str], first_line: int, header: Header, wanted: Sequence[int]
) -> tuple[RowBlock, int]:
    """The whole rows in `lines`, and how many lines they take. The rest are a row whose quotes are open."""
    reader = header.split([*lines, "\n"])
    width = len(header.names)
    named_width = max((at + 1 for at, name in enumerate(header.names) if name.strip()), default=1)
    columns: dict[int, list[str]] = {at: [] for at in wanted}
    row_lines: list[int] = []
    last_row: list[str] = []
    done, merged_line, bare_line = 0, None, None
    for row in reader:
        if reader.line_num > len(lines):
            break
        at_line, done = done, reader.line_num
        if done - at_line > 1:
            _check_quotes(lines[at_line:done], first_line + at_line, header)
            if (
                merged_line is None
                and width > 1
                and all(line.count(header.delimiter) == width - 1 for line in lines[at_line:done])
            ):
                merged_line = first_line + at_line
        # A row of nulls is written with one "", which sets it apart from an empty row.
        if not "".join(row).strip() and lines[at_line].count('"') != 2:
            # With one column, a blank line is all that Polars and Arrow write for a null.
            if bare_line is None and max(len(row), 1) == width and header.delimiter != " ":
                bare_line = first_line + at_line
            continue
        if len(row) < named_width or (len(row) > width and "".join(row[width:]).strip()):
            raise _uneven_row(row, lines[at_line], first_line + at_line, header, named_width)
        for at, column in columns.items():
            column.append(row[at] if at < len(row) else "")
        row_lines.append(first_line + at_line)
        last_row = row
    fields = {at: pa.array(column, pa.string()) for at, column in columns.items()}
    return RowBlock(fields, row_lines, last_row, merged_line, bare_line), done


def _check_quotes(lines: Sequence[str], line: int, header: Header) -> None:
    """A stray quote runs on to the next quote in the file, and would swallow the rows between."""
    try:
        next(header.split(lines, strict=True))
    except csv.Error:
        raise InputError(
            f'line {line}: a quote opens in this row and is not closed in it; close it, write it as "" '
            f"inside a quoted field, or {_NO_QUOTES}"
        ) from None


def _uneven_row(row: Sequence[str], text: str, line: int, header: Header, width: int) -> InputError:
    if text.lstrip().startswith("#"):
        remedy = "a comment may stand only above the header; move or remove the line"
    elif len(row) < width and header.has_quotes and '"' in text and text.count(header.delimiter) >= width - 1:
        remedy = f"if its quotes are part of the text, {_NO_QUOTES}"
    elif len(row) < width:
        remedy = "the file may be cut short; complete or remove the line"
    else:
        remedy = f"put quotes around a field that holds {header.delimiter!r}"
        remedy += ", or give --decimal , for decimal commas" if width == 1 and header.delimiter == "," else ""
    return InputError(
        f"line {line}: {reprlib.repr(text.strip())} has {len(row)} field{'s' * (len(row) != 1)}, "
        f"but the header on line {header.line} has {width}; {remedy} "
        "(--header-line and --delimiter choose another header)"
    )
