"""Numbers as people and spreadsheets write them: 1234.5, 1234,5, 1,234.5, 1.234,5 and 1 234,5."""

from __future__ import annotations

import re
import reprlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuqueue.core.casts import cast_array, cast_scalar
from gpuqueue.core.complex_parts import PARTS, part_dtype
from gpuqueue.core.errors import InputError
from gpuqueue.streams.columns.values import first_refused

_OTHER_MARK = {".": ",", ",": "."}
_MARK_NAMES = {".": "point", ",": "comma"}
_SPACERS = " \u00a0\u202f\u2009'\u2019"
_NULLS = pa.array(["", "NA", "N/A", "n/a", "#N/A", "NULL", "null"])
_UNSIGNED = r"(?:[\d.,]+(?:e[+-]?\d+)?|inf|nan)"
# As Python, NumPy, R and spreadsheets write them: (1+2j), 1.5e3-2i, -j.
_COMPLEX = rf"(?i)^\s*\(?(?P<real>[+-]?{_UNSIGNED})? *(?P<sign>[+-]) *(?P<imag>{_UNSIGNED}?)[ij]\)?\s*$"
_BARE_IMAGINARY = rf"(?i)^\s*({_UNSIGNED}?[ij])\s*$"
_WHOLE_DIGITS = 20  # no 64-bit integer has more


class NumberReader:
    """Reads one file's number columns. The first block that holds a point or a comma settles their roles."""

    def __init__(self, delimiter: str, decimal: str | None) -> None:
        self._usual_mark = "," if delimiter == ";" else "."
        # Spreadsheets of every country save tabs, so those suggest neither mark.
        self._doubtful_marks = ".," if delimiter == "\t" else _OTHER_MARK[self._usual_mark]
        self._decimal = decimal

    def settle(self, columns: Mapping[str, pa.Array], lines: Sequence[int]) -> None:
        if self._decimal is not None:
            return
        marked = {name: texts for name, texts in columns.items() if _holds_any(texts, b".,")}
        if not marked:
            return
        proofs = {mark: proof for mark in ".," if (proof := _find(marked, lines, _proves_decimal(mark)))}
        if len(proofs) == 2:
            raise InputError(
                f"{proofs['.']} has a decimal point, but {proofs[',']} has a decimal comma; "
                "write all numbers one way"
            )
        self._decimal = next(iter(proofs), self._usual_mark)
        for mark in () if proofs else self._doubtful_marks:
            if doubt := _find(marked, lines, rf"^\s*[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}\s*$"):
                raise InputError(
                    f"{doubt} is ambiguous: the {_MARK_NAMES[mark]} may mark decimals or thousands; give "
                    f"--decimal {mark} for decimals or --decimal {_OTHER_MARK[mark]} for thousands "
                    "(in Python, gpuqueue.CsvFile(path, decimal=...))"
                )

    def read(self, texts: pa.Array, dtype: np.dtype[Any], name: str, lines: Sequence[int]) -> pa.Array:
        """Values that `dtype` can hold. Floats stay 64 bits wide, since the column may also be kept."""
        if dtype.kind == "c":
            parts = [self.read(part, part_dtype(dtype), name, lines) for part in _complex_parts(texts)]
            return pa.StructArray.from_arrays(parts, PARTS, mask=parts[0].is_null())
        try:
            return self._parse(texts, dtype)
        except ValueError:
            at = first_refused(texts, lambda part: self._parse(part, dtype))
        where = f"line {lines[at]}: column {name!r}"
        text = texts[at].as_py()
        try:
            plain = self._plain(texts[at : at + 1])
            plain.cast(pa.float64())  # refuses what is no number
            value = Decimal(plain[0].as_py())
        except (ValueError, ArithmeticError):
            hint = "" if at else " (if the header is another line, give --header-line)"
            raise InputError(
                f"{where} holds {reprlib.repr(text)}, {self._why_not(text, dtype)}{hint}"
            ) from None
        if value.adjusted() < _WHOLE_DIGITS:
            cast_scalar(
                int(value) if value.is_finite() and value == int(value) else float(value), dtype, where
            )
        raise InputError(
            f"{where} holds {reprlib.repr(text)}, which {dtype} cannot hold; use a type that does"
        )

    def _why_not(self, text: str, dtype: np.dtype[Any]) -> str:
        if dtype.kind == "b":
            return "which is not a truth value; write true, false, 1 or 0"
        if self._decimal and re.fullmatch(r"[-+0-9.,\s]+", text) and _OTHER_MARK[self._decimal] in text:
            return (
                f"which is not a number with a decimal {_MARK_NAMES[self._decimal]}; "
                "write all numbers one way, and name their mark with --decimal"
            )
        return (
            "which is text, not a number; correct it, remove the line, or empty the field to fail that item"
        )

    def _parse(self, texts: pa.Array, dtype: np.dtype[Any]) -> pa.Array:
        parse = {"f": _floats, "b": _truths}.get(dtype.kind, _integers)
        if self._decimal != ",":
            with suppress(ValueError):
                return parse(texts, dtype)
            with suppress(ValueError):
                return parse(_blanks_as_nulls(texts), dtype)
        return parse(self._plain(texts), dtype)

    def _plain(self, texts: pa.Array) -> pa.Array:
        """The texts as a program would write them. What is not a number stays so."""
        decimal = self._decimal or "."
        groups = f"[{_OTHER_MARK[decimal]}{_SPACERS}]"
        texts = pc.replace_substring(_blanks_as_nulls(texts), "\u2212", "-")
        if _first_match(texts, groups) is not None:
            grouped = pc.match_substring_regex(
                texts, rf"^[+-]?[1-9]\d{{0,2}}({groups}\d{{3}})+([{decimal}]\d*)?$"
            )
            spoilt = pc.replace_substring_regex(texts, groups, "?")
            texts = pc.if_else(grouped, pc.replace_substring_regex(texts, groups, ""), spoilt)
        return pc.replace_substring(texts, ",", ".") if decimal == "," else texts


def _blanks_as_nulls(texts: pa.Array) -> pa.Array:
    texts = pc.utf8_trim_whitespace(texts)
    return pc.if_else(pc.is_in(texts, _NULLS), None, texts)


def _complex_parts(texts: pa.Array) -> list[pa.Array]:
    """The texts of the two parts. Whatever is not written as a complex number stands as the real part."""
    signed = pc.replace_substring_regex(pc.replace_substring(texts, "\u2212", "-"), _BARE_IMAGINARY, r"+\1")
    found = pc.extract_regex(signed, _COMPLEX)
    real, sign, imag = (pc.struct_field(found, name) for name in ("real", "sign", "imag"))
    imag = pc.binary_join_element_wise(sign, pc.if_else(pc.equal(imag, ""), "1", imag), "")
    return [pc.coalesce(pc.if_else(pc.equal(real, ""), "0", real), texts), imag.fill_null("0")]


def _holds_any(texts: pa.Array, characters: bytes) -> bool:
    """A quick look at all the bytes that `texts` is cut from, so it may say yes for a slice that has none."""
    data = bytes(texts.buffers()[2] or b"")
    return any(character in data for character in characters)


def _floats(texts: pa.Array, dtype: np.dtype[Any]) -> pa.Array:
    values = texts.cast(pa.float64())
    if not pc.all(
        pc.match_substring(texts.filter(pc.is_inf(values)), "inf", ignore_case=True), min_count=0
    ).as_py():
        raise ValueError("a finite number became infinite")
    floats = values.to_numpy(zero_copy_only=False)
    cast_array(floats, dtype, "")
    may_round = np.abs(floats) >= 2.0 ** (np.finfo(dtype).nmant + 1)
    if may_round.any():
        large = texts.filter(may_round)
        _check_exact(large, "", dtype)
        _check_exact(large, r"\.0*", np.dtype(np.float64))  # 16777217.0 is a float, which a float32 may round
    return values


def _check_exact(texts: pa.Array, ending: str, dtype: np.dtype[Any]) -> None:
    """Refuses a whole number of up to 64 bits, written in digits and then `ending`, that `dtype` rounds."""
    found = pc.extract_regex(texts, rf"^[+-]?0*(?P<digits>\d{{1,{_WHOLE_DIGITS}}}){ending}$")
    digits = pc.struct_field(found, "digits").drop_null()
    fits = pc.less(pc.utf8_lpad(digits, _WHOLE_DIGITS, "0"), str(2**64))
    cast_array(digits.filter(fits).cast(pa.uint64()).to_numpy(), dtype, "")


def _integers(texts: pa.Array, dtype: np.dtype[Any]) -> pa.Array:
    kind = pa.from_numpy_dtype(dtype)
    if not _holds_any(texts, b"xX.eE+"):  # Arrow alone would read 0xFF as an int8 of -1
        return texts.cast(kind)
    texts.cast(pa.float64())  # refuses what is no number
    texts = pc.replace_substring_regex(texts, r"^\+?(-?\d+)(\.0*)?$", r"\1")
    if _first_match(texts, r"[^-0-9]") is None:
        return texts.cast(kind)
    return pa.array([None if text is None else _whole(text) for text in texts.to_pylist()], pa.string()).cast(
        kind
    )


def _whole(text: str) -> str:
    """A number such as 1.5e3 in plain digits."""
    try:
        value = Decimal(text)
    except ArithmeticError:
        raise ValueError("the exponent is out of range") from None
    if not value.is_finite() or value.adjusted() >= _WHOLE_DIGITS or value != int(value):
        raise ValueError("not a whole number")
    return str(int(value))


def _truths(texts: pa.Array, dtype: np.dtype[Any]) -> pa.Array:
    return pc.replace_substring_regex(texts, r"^([01])\.0*$", r"\1").cast(pa.bool_())


def _proves_decimal(mark: str) -> str:
    """Matches the numbers that make sense only if `mark` is the decimal mark."""
    other = _OTHER_MARK[mark]
    groups = f"[{other}{_SPACERS}]"
    forms = (
        rf"\d*[{mark}](\d{{0,2}}|\d{{4,}})",
        rf"(0\d*|\d{{4,}})?[{mark}]\d+",
        rf"\d*[{mark}]\d*[eE][+-]?\d+",
        rf"\d{{1,3}}({groups}\d{{3}})+[{mark}]\d*",
        rf"\d{{1,3}}([{other}]\d{{3}}){{2,}}",
    )
    return rf"^\s*[+\-\x{{2212}}]?({'|'.join(forms)})\s*$"


def _first_match(texts: pa.Array, pattern: str) -> int | None:
    at = pc.index(pc.match_substring_regex(texts, pattern), True).as_py()
    return at if at >= 0 else None


def _find(columns: Mapping[str, pa.Array], lines: Sequence[int], pattern: str) -> str | None:
    for name, texts in columns.items():
        if (at := _first_match(texts, pattern)) is not None:
            return f"{reprlib.repr(texts[at].as_py())} (line {lines[at]}, column {name!r})"
    return None
