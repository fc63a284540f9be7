"""The options that settle how a CSV file is read."""

from __future__ import annotations

import os
from dataclasses import KW_ONLY, dataclass

from gpuqueue.core.errors import InputError
from gpuqueue.core.limits import MAX_HEADER_LINE
from gpuqueue.core.options import check_choice, check_integer


@dataclass(frozen=True)
class CsvFile:
    """A stream that is a CSV file. What is None is worked out from the file and the unit's parameters."""

    path: str | os.PathLike[str]
    _: KW_ONLY
    delimiter: str | None = None
    decimal: str | None = None  # "." or ","; the other mark may then group thousands
    encoding: str = "utf-8"
    header_line: int | None = None  # counted from 1
    quotes: bool = True  # False if a quote is a character like any other

    def __post_init__(self) -> None:
        mark = self.delimiter
        if mark is not None and not (
            isinstance(mark, str) and len(mark) == 1 and mark.isascii() and mark not in '"\r\n\0'
        ):
            raise InputError(f"delimiter={mark!r} cannot separate fields; give one character, such as , or ;")
        if self.decimal is not None:
            check_choice("decimal", self.decimal, (".", ","))
        if self.header_line is not None:
            check_integer("header_line", self.header_line, 1, MAX_HEADER_LINE)
        if not isinstance(self.quotes, bool):
            raise InputError(f"quotes={self.quotes!r} is not a truth value; give True or False")
        try:
            "a".encode(self.encoding)
        except (LookupError, TypeError, ValueError):
            raise InputError(
                f"encoding={self.encoding!r} is not known; use a name such as utf-8, cp1252 or utf-16"
            ) from None
