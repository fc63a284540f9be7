"""The C++ text that translated units and CudaUnits share: literals, `#line` and `Args`."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from gpuqueue.core.complex_parts import part_dtype
from gpuqueue.core.types import Parameter, Role

PREAMBLE = """\
#include "unit/args.cuh"
#include "unit/broadcast.cuh"
#include "unit/fixed_powers.cuh"
#include "unit/known_divisors.cuh"
#include "unit/lists.cuh"
#include "unit/python_math.cuh"
#include "unit/random.cuh"
#include "unit/registers.cuh"
#include "unit/words.cuh"

using namespace gpuqueue;
"""


def cpp_type(dtype: np.dtype[Any]) -> str:
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{dtype.itemsize * 8}"


def line_directive(line: int, path: str) -> str:
    """Any path stays one string on one line: all but plain characters are written as octal escapes."""
    text = "".join(
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
        for byte in os.fsencode(path)
    )
    return f'#line {line} "{text}"'


# Ends the user's lines, so that the compiler does not blame them for the text that follows.
END_OF_USER_LINES = line_directive(1, "gpuqueue")


def field_type(parameter: Parameter, column_names: frozenset[str]) -> str:
    if parameter.role is Role.SCALAR:
        template = "Column" if parameter.name in column_names else "Constant"
    else:
        template = "RaggedColumn" if parameter.role is Role.RAGGED else parameter.role.value
    # A complex tally has two cells for each element, the real part's first.
    element = part_dtype(parameter.dtype) if parameter.role is Role.TALLY else parameter.dtype
    plain = f"{template}<{cpp_type(element)}>"
    return f"BroadcastColumn<gpuqueue::{plain}, {parameter.quotients}>" if parameter.quotients else plain


def args_struct(fields: Iterable[tuple[str, str]]) -> str:
    """`fields` are the types and names of the parameters, then of the outputs, then of the pools."""
    return "".join(["struct Args {\n", *(f"  gpuqueue::{kind} {name};\n" for kind, name in fields), "};\n"])
