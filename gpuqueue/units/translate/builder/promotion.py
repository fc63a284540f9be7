"""The types that numbers would have if those that meet were all promoted to one.

No code is built on these. They give the inferred columns their dtypes wherever that loses nothing, and they
decide which branches the digest covers. Both are part of a checkpoint's identity, so neither may change.
"""

from __future__ import annotations

import functools

from gpuqueue.units.prelude import is_in_prelude
from gpuqueue.units.translate.builder import mixed, outlines
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.values import Scalar, Value
from gpuqueue.units.translate.ir.number_types import FLOAT, INT, promote


def applies(b: Builder) -> bool:
    """Notes that numbers of two types meet here, and says whether this inference promotes them."""
    if is_in_prelude(b.frame.function.original):
        return False
    b.types_meet = True
    return b.knowledge.lasting.promotes


def promoted(b: Builder, value: Value, outline: Value) -> Value:
    """`outline` has all the types of the place that holds `value`."""
    inner, places = outlines.parts(value), outlines.parts(outline)
    if inner is not None and places is not None:
        return outlines.with_parts(value, (promoted(b, *pair) for pair in zip(inner, places, strict=True)))
    if not isinstance(outline, mixed.Mixed) or len(outline.numbers) < 2:
        return value
    if not all(isinstance(part, Scalar) for part in mixed.alternatives(value)) or not applies(b):
        return value
    type = functools.reduce(promote, (number.type for number in outline.numbers))
    stays_int = isinstance(value, Scalar) and (value.type, type) == (INT, FLOAT)
    return value if stays_int else mixed.viewed_as(b, value, type)
