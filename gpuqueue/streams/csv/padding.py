"""Readies fields that are separated as in `1, "a", 2` for Arrow, which skips no space after a delimiter."""

from __future__ import annotations

import numpy as np

from gpuqueue.streams.csv.header import Header

_SPACE, _QUOTE = b' "'


def without_padding(data: bytes, header: Header) -> bytes | bytearray | None:
    """Whole lines that Arrow splits rightly, and whose fields' leading spaces are all padding.

    None if that cannot be had quickly.
    """
    if header.delimiter == " ":  # Arrow would find an empty field between two spaces
        is_aligned = data.startswith(b" ") or any(pair in data for pair in (b"  ", b"\n ", b"\r "))
        return None if is_aligned or (header.has_quotes and b'"' in data) else data
    if not header.has_quotes or b'"' not in data:
        return data
    codes = np.frombuffer(data, np.uint8)
    # Every other quote opens a field, if each of those starts one or doubles the quote before it.
    # The index -1 finds the last line's end, which serves as the end of the line before the first.
    opening = np.flatnonzero(codes == _QUOTE)[::2]
    is_padded = codes[opening - 1] == _SPACE
    before = codes[opening - 1 - is_padded]
    is_doubled = (before == _QUOTE) & ~is_padded
    starts_field = np.isin(before, list(f"{header.delimiter}\r\n".encode())) & (codes[opening + 1] != _SPACE)
    if not (starts_field | is_doubled).all():
        return None
    # The space moves inside the quotes, where it is trimmed like that of any other field.
    swapped = bytearray(data)
    codes, padded = np.frombuffer(swapped, np.uint8), opening[is_padded]
    codes[padded - 1], codes[padded] = _QUOTE, _SPACE
    return swapped
