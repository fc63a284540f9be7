"""The one table of the IR's operations. None has an effect; a `guarded` one needs the checks before it."""

from __future__ import annotations

from typing import NamedTuple


class Operator(NamedTuple):
    """What the passes and the printer know of an operation."""

    symbol: str  # the operator, or the function of kernels/unit/python_*.cuh, that computes it
    arity: int
    cost: int = 1  # about the instructions that it takes on a GPU
    gives: str | None = None  # the result's type, where it is not the operands'
    takes: tuple[str | None, ...] | None = None  # their types, where they are not all one; None is any
    guarded: bool = False


def _functions(names: str, arity: int, cost: int, gives: str | None = None) -> dict[str, Operator]:
    return {name: Operator(name, arity, cost, gives) for name in names.split()}


COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}  # of integers
_INTEGERS = ("i64", "i64", "i64")

OPERATORS: dict[str, Operator] = {
    # On integers, the result is known to fit its type.
    **{symbol: Operator(symbol, 2) for symbol in ("+", "-", "*", "&", "|", "^", ">>")},
    **{symbol: Operator(symbol, 2, gives="bool") for symbol in COMPARISONS},
    "/": Operator("/", 2, 10),
    "neg": Operator("-", 1, 0),
    "~": Operator("~", 1),
    "not": Operator("!", 1, 0),
    "and": Operator("&&", 2),
    "or": Operator("||", 2),
    "unlikely": Operator("unlikely", 1, 0),
    "choose": Operator("?:", 3, takes=("bool", None, None)),
    "select": Operator("select", 3, takes=("bool", None, None)),  # as choose, but never a branch
    "cast": Operator("cast", 1, 0),
    "fast_cast": Operator("fast_cast", 1),
    # The bits of any number or pointer, as a frame or a list keeps them.
    "to_word": Operator("to_word", 1, 0, "u64"),
    "from_word": Operator("from_word", 1, 0),
    # The item, and memory. An array is a pointer or a block.
    "index": Operator("index", 0, 0, "i64"),
    "seed": Operator("seed", 0, 0, "u64"),
    "child_key": Operator("child_key", 3, 40, "u64", ("u64", "i64", "u64")),
    "frame": Operator("frame", 3, 1, takes=(None, "i32", "i32")),  # of a stack, a depth and a width
    "offset": Operator("offset", 2, takes=(None, None)),
    "load": Operator("load", 2, 4, takes=(None, None), guarded=True),
    # Of an array, a count of groups, a further count of elements and the elements in a group.
    "wide_load": Operator("wide_load", 4, 3, takes=(None, None, None, "i32"), guarded=True),
    # Integers. These three wrap.
    **_functions("add subtract multiply", 2, 1),
    "quotient": Operator("quotient", 2, 20, guarded=True),  # of unsigned integers
    "rest": Operator("rest", 2, 20, guarded=True),
    "floor_divide": Operator("floor_divide", 2, 30, guarded=True),
    "modulo": Operator("modulo", 2, 30, guarded=True),
    # The four above and "/", given also the divisor's inverse.
    "inverse": Operator("inverse", 1, 10),
    "divide_by": Operator("divide_by", 3, 7),
    **{
        f"{name}_by": Operator(f"{name}_by", 3, 10, guarded=True)
        for name in ("quotient", "rest", "floor_divide", "modulo")
    },
    **_functions("shift_left shift_right", 2, 3),
    **_functions("power gcd", 2, 60),
    "absolute": Operator("absolute", 1, 2),
    "magnitude": Operator("magnitude", 1, 2, "u64", _INTEGERS[:1]),
    **{name: Operator(name, 1, 2, "i32", ("u64",)) for name in ("bit_count", "bit_length")},
    **{
        f"{name}_overflows": Operator(f"{name}_overflows", 2, cost, "bool", _INTEGERS[:2])
        for name, cost in {"add": 3, "subtract": 3, "multiply": 8, "shift_left": 8, "power": 60}.items()
    },
    "outside": Operator("outside", 3, 2, "bool", _INTEGERS),
    # Whether Python's index misses an axis of some length, and else the place that it means.
    "misses": Operator("misses", 2, 2, "bool"),
    "place": Operator("place", 2, 2, guarded=True),
    "stretch": Operator("stretch", 2),  # the smaller of the two on a GPU; a CPU takes more at once
    "outer_stretch": Operator("outer_stretch", 2),  # the same, but more where the burst is long
    "opaque": Operator("opaque", 1, 0),  # the value itself, but the C++ compiler cannot see how it was made
    "modular_power": Operator("modular_power", 3, 500, takes=_INTEGERS, guarded=True),
    "range_length": Operator("range_length", 3, 20, "u64", _INTEGERS),
    "slice_bound": Operator("slice_bound", 2, 4, takes=_INTEGERS[:2]),
    "isqrt": Operator("isqrt", 1, 20, takes=_INTEGERS[:1]),
    "true_divide": Operator("true_divide", 2, 20, "f64", _INTEGERS[:2]),
    "unsigned_order": Operator("order", 2, 4, "i32", ("i64", "u64")),
    "float_order": Operator("order", 2, 6, "f64", ("i64", "f64")),
    # Floats, and the few that also take integers.
    **_functions("smaller larger fast_min fast_max copysign", 2, 1),
    **_functions("minimum maximum fmin fmax", 2, 2),
    "fabs": Operator("fabs", 1, 0),
    "fused": Operator("fused", 3),
    **_functions("is_nan is_inf is_huge is_finite sign_bit", 1, 1, "bool"),
    **_functions("floor ceil trunc rint sign", 1, 3),
    "numpy_log": Operator("numpy_log", 1, 30),  # of a float32
    "sqrt": Operator("sqrt", 1, 10),
    **_functions("exp exp2", 1, 15),
    **_functions("cbrt expm1 log log2 log10 log1p sin cos tan asin acos atan erf erfc", 1, 30),
    **_functions("sinh cosh tanh asinh acosh atanh", 1, 30),
    **_functions("tgamma lgamma", 1, 100),
    **_functions("nextafter sum_error", 2, 6),
    **_functions("atan2 hypot fmod remainder float_modulo float_floor_divide round_decimal", 2, 40),
    "pow": Operator("pow", 2, 80),
    "fixed_power": Operator("fixed_power", 2, 20, takes=(None, "i32")),  # a constant number of quarters
    "ldexp": Operator("ldexp", 2, 15, takes=("f64", "i64")),
    "is_close": Operator("is_close", 4, 10, "bool"),
}
