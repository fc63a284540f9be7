"""Numbers and arrays as they are typed on a command line."""

from __future__ import annotations

import ast
import math
import re
import reprlib
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

import click
import numpy as np

from gpuqueue.core.casts import cast_scalar, parse_number
from gpuqueue.core.errors import InputError
from gpuqueue.core.types import Parameter, Role
from gpuqueue.streams.columns.binding import loosely
from gpuqueue.streams.npy import load_npy
from gpuqueue.streams.shaped.grid import grid
from gpuqueue.streams.shaped.stream import ShapedStream
from gpuqueue.streams.stores.address import is_remote, local_path

_SHAPE = "[0-9]+(?:x[0-9]+)*"

set_option = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    help="A constant: a number, true or false, a list such as [1,2,3], zeros:SHAPE, full:SHAPE:NUMBER, "
    "or a .npy file.",
)


def whole_number(text: str | int) -> int:
    """A click type that also takes 1e9 and 1_000_000."""
    try:
        return int(cast_scalar(Decimal(text), np.uint64, "the value"))
    except (InvalidOperation, InputError):
        raise ValueError(
            f"{text!r} is not a whole number from 0 to 2**64 - 1; write one such as 1000000 or 1e6"
        ) from None


def seed_number(text: str | int) -> int | None:
    """A click type. None stands for a seed that is yet to be picked."""
    return None if str(text).lower() in ("random", "none") else whole_number(text)


def parse_grid(settings: Sequence[str], parameters: Sequence[Parameter]) -> ShapedStream:
    by_name = {loosely(parameter.name): parameter for parameter in parameters}
    axes = {}
    for setting in settings:
        name, _, text = (part.strip() for part in setting.partition("="))
        if not (name and text):
            raise InputError(f"--grid {setting} is no axis; write --grid a=1,2,5 or --grid a=0:1:101")
        if name in axes:
            raise InputError(f"--grid gives {name!r} twice; give it once")
        axes[name] = _axis(text, name, by_name.get(loosely(name)))
    return grid(**axes)


def _axis(text: str, name: str, parameter: Parameter | None) -> Any:
    takes_text = parameter is not None and parameter.role is Role.RAGGED
    if text.lower().endswith(".npy") or (is_remote(text) and not takes_text):
        return load_npy(local_path(text))
    if ":" in text and not takes_text:
        try:
            first, last, count = text.split(":")
            if not math.isfinite(float(last) - float(first)):
                raise ValueError("its length is not finite")
            return np.linspace(float(first), float(last), whole_number(count))
        except (ValueError, MemoryError) as error:
            raise InputError(
                f"--grid {name}={text} is not a range ({error}); write FIRST:LAST:COUNT, as in 0:1:101"
            ) from None
    words = [word.strip() for word in text.removeprefix("[").removesuffix("]").split(",")]
    if not all(words):
        raise InputError(f"--grid {name}={text} has an empty value; write one such as 1,2,5")
    is_label = parameter is None and any(re.match("0[0-9]", word) for word in words)  # as 007 is
    if takes_text or is_label:
        return words
    if {word.lower() for word in words} <= {"true", "false"}:
        return [word.lower() == "true" for word in words]
    try:
        if parameter is not None and parameter.dtype.kind == "c" and "j" in text.lower():
            return list(map(complex, words))
        # Whole numbers stay exact, even beside a fraction.
        return [int(word) if re.fullmatch(r"[-+]?[0-9_]+", word) else float(word) for word in words]
    except ValueError:
        return words


def parse_constants(settings: Sequence[str], parameters: Sequence[Parameter]) -> dict[str, Any]:
    by_name = {parameter.name: parameter for parameter in parameters}
    constants = {}
    for setting in settings:
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise InputError(f"--set {setting} has no value; write --set NAME=VALUE")
        if name not in by_name:
            raise InputError(
                f"--set {name!r} names no parameter; the unit has {', '.join(by_name) or 'none'}"
            )
        if name in constants:
            raise InputError(f"--set gives {name!r} twice; give it once")
        constants[name] = _value(text, by_name[name])
    return constants


def _value(text: str, parameter: Parameter) -> Any:
    if text.lower().endswith(".npy") or (is_remote(text) and parameter.role is not Role.RAGGED):
        return load_npy(local_path(text))
    if parameter.role is Role.SCALAR:
        return _number(text, parameter)
    if filled := re.fullmatch(f"zeros:({_SHAPE})", text) or re.fullmatch(f"full:({_SHAPE}):(.+)", text):
        lengths, *given = filled.groups()
        shape, dtype = [int(length) for length in lengths.split("x")], parameter.dtype
        fill = [cast_scalar(_number(word, parameter), dtype, f"--set {parameter.name}") for word in given]
        try:
            return np.full(shape, fill[0]) if fill else np.zeros(shape, dtype)
        except (ValueError, MemoryError) as error:
            raise InputError(
                f"--set {parameter.name}={text} is too large ({error}); make it smaller"
            ) from None
    if parameter.role is Role.RAGGED and parameter.dtype.itemsize == 1 and not text.startswith("["):
        return text
    try:
        return ast.literal_eval(re.sub(r"\binf\b", "1e999", text))  # Python has no literal for infinity
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise InputError(
            f"--set {parameter.name}: {reprlib.repr(text)} is not an array; give a list such as [1,2,3], "
            "zeros:100, zeros:64x64, full:100:-inf or a .npy file"
        ) from None


def _number(text: str, parameter: Parameter) -> bool | complex | Decimal:
    number = parse_number(text.replace("_", ""), parameter.dtype)
    if isinstance(number, str):
        raise InputError(
            f"--set {parameter.name}: {reprlib.repr(text)} is not a number; write one like 3, 0.5 or true"
        )
    return number
