"""Which line of a CSV file is the header, and what separates it. The names that a job asks for tell."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gpuqueue.core.errors import InputError
from gpuqueue.streams.columns.binding import ColumnRequest, loosely
from gpuqueue.streams.csv.options import CsvFile

_DELIMITERS = ",;\t|"
_QUOTED = re.compile(r'"[^"]*"')
_LINES_OF_A_HEADER = 20  # a quoted name may hold line breaks


@dataclass(frozen=True)
class Header:
    """The line that names the columns, and how it and the rows below it are split."""

    line: int  # counted from 1
    last_line: int
    delimiter: str
    names: list[str]
    is_padded: bool  # a space follows each delimiter, and is no part of the next field
    has_quotes: bool

    def split(self, lines: Iterable[str], *, strict: bool = False) -> Any:
        """A `csv.reader` that splits lines as the header was split."""
        quoting: Any = csv.QUOTE_MINIMAL if self.has_quotes else csv.QUOTE_NONE
        return csv.reader(
            lines, delimiter=self.delimiter, skipinitialspace=self.is_padded, quoting=quoting, strict=strict
        )


def find_header(lines: Sequence[str], options: CsvFile, request: ColumnRequest) -> Header:
    """The first line with all the names that the job needs; failing that, the likeliest line."""
    needed = {loosely(name) for name in (*(p.name for p in request.needed_parameters), *request.keep)}
    wanted = needed | {loosely(p.name) for p in request.open_parameters}
    lines_to_try = range(len(lines)) if options.header_line is None else [options.header_line - 1]
    best, best_score = None, (0, 0)
    complete: Header | None = None
    for at in (at for at in lines_to_try if at < len(lines) and lines[at].strip()):
        scored = [(h, wanted.intersection(map(loosely, h.names))) for h in _readings(lines, at, options)]
        above = complete
        for header, found in sorted(scored, key=lambda pair: -len(pair[1])):
            has_all = bool(found) and found >= needed
            # Words apart by spaces may be a title that happens to hold the names, so they are a last resort.
            is_guess = header.delimiter == " " and options.delimiter is None
            if has_all and not is_guess and (complete is None or _width(header) > _width(complete)):
                complete = header
            score = (len(found), _width(header))
            if (has_all or not is_guess) and (best is None or score > best_score):
                best, best_score = header, score
        # A title may be just the name of the only column that is needed; the next line then has more.
        if complete is not None and complete is above:
            break
    if (header_found := complete or best) is None:
        place = "" if options.header_line is None else f" on line {options.header_line}"
        raise InputError(f"there is no header{place}; a CSV file needs a line that names its columns")
    return header_found


def _width(header: Header) -> int:
    return sum(bool(name.strip()) for name in header.names)


def _readings(lines: Sequence[str], at: int, options: CsvFile) -> Iterator[Header]:
    """Line `at` as each delimiter would split it."""
    # numpy.savetxt writes its header as a comment.
    text = [lines[at].removeprefix("# "), *lines[at + 1 : at + _LINES_OF_A_HEADER]]
    delimiters = options.delimiter or [mark for mark in _DELIMITERS if mark in text[0]]
    if not delimiters:
        lone_column = ";" if options.decimal == "," else ","
        delimiters = [lone_column, " "] if " " in text[0].strip() else [lone_column]
    quoting: Any = csv.QUOTE_MINIMAL if options.quotes else csv.QUOTE_NONE
    unquoted = _QUOTED.sub('""', text[0]) if options.quotes else text[0]  # a name may be "mass, kg"
    for delimiter in delimiters:
        reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, quoting=quoting)
        names = next(reader, [])
        is_padded = delimiter == " " or (delimiter + " ") in unquoted
        yield Header(at + 1, at + reader.line_num, delimiter, names, is_padded, options.quotes)
