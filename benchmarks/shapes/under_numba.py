"""A case's function under Numba and numba-cuda, changed only where those have another spelling."""

from __future__ import annotations

import ast
import inspect
import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from benchmarks.shapes.case import Case

Spelling = Callable[[str, list[str]], str | None]  # of a call, from its name and its arguments

_CPU_DRAWS = {"gpuqueue.random": "np.random.random()", "gpuqueue.normal": "np.random.standard_normal()"}
_GPU_DRAWS = {"gpuqueue.random": "uniform", "gpuqueue.normal": "normal"}
_CPU_LOOP = """
def run_all(count, answers, states, {names}):
    for item in numba.prange(count):
        answers[item] = run_one({values}, states, item)
"""
_GPU_KERNEL = """
def run_all(count, answers, states, {names}):
    item = cuda.grid(1)
    if item < count:
        answers[item] = run_one({values}, states, item)
"""


def cpu_loop(case: Case, fastmath: bool) -> Callable[..., None]:
    """It takes the count, the answers, None and then the case's `arrays`."""
    names: dict[str, Any] = {"numba": numba, "np": np}
    names["run_one"] = numba.njit(fastmath=fastmath)(_respelt(case, _cpu_spelling, names))
    loop: Callable[..., None] = numba.njit(parallel=True, fastmath=fastmath)(_caller(case, _CPU_LOOP, names))
    return loop


def gpu_kernel(case: Case) -> Any:
    """It takes the count, the answers, `generator_states` and then the case's `arrays`."""
    vars(np).setdefault(
        "row_stack", np.vstack
    )  # numba-cuda 0.30 needs this name, which NumPy 2.5 has dropped
    from numba import cuda
    from numba.cuda import libdevice, random

    names = {"cuda": cuda, "draws": random, "libdevice": libdevice, "math": math, "np": np}
    names["zeroed"] = cuda.jit(device=True)(_zeroed)
    names["run_one"] = cuda.jit(device=True)(_respelt(case, _gpu_spelling, names))
    return cuda.jit(_caller(case, _GPU_KERNEL, names))


def generator_states(case: Case) -> NDArray[Any]:
    """Random bits, since numba-cuda's own seeding of millions of generators takes the host a minute."""
    from numba.cuda.random import xoroshiro128p_dtype

    words = np.random.default_rng(0).integers(
        2**64, size=2 * (case.items if case.draws else 1), dtype=np.uint64
    )
    return words.view(xoroshiro128p_dtype)


def arrays(case: Case) -> dict[str, Any]:
    """The columns and constants, but for a range, which the item's index replaces."""
    return {
        name: part for name, part in {**case.columns, **case.constants}.items() if type(part) is not range
    }


def _cpu_spelling(name: str, arguments: list[str]) -> str | None:
    return f"{(arguments or ['float'])[0]}({_CPU_DRAWS[name]})" if name in _CPU_DRAWS else None


def _gpu_spelling(name: str, arguments: list[str]) -> str | None:
    if name in _GPU_DRAWS:
        bits = 32 if arguments and arguments[0].endswith("32") else 64
        return f"draws.xoroshiro128p_{_GPU_DRAWS[name]}_float{bits}(states_, item_)"
    if name == "np.zeros":
        return f"zeroed(cuda.local.array({', '.join([*arguments, 'np.float64'][:2])}))"
    if name == "np.cbrt":
        return f"libdevice.cbrtf({arguments[0]})"
    in_math = name.removeprefix("np.").replace("arc", "a")
    return (
        f"math.{in_math}({', '.join(arguments)})"
        if name.startswith("np.") and hasattr(math, in_math)
        else None
    )


def _zeroed(array: Any) -> Any:
    array[:] = 0
    return array


def _respelt(case: Case, spelling: Spelling, names: dict[str, Any]) -> Any:
    """The function, with two more parameters: the generators' states, and the item's index."""

    class Respeller(ast.NodeTransformer):
        """Replaces each call that has another spelling."""

        def visit_Call(self, node: ast.Call) -> ast.expr:
            self.generic_visit(node)
            text = spelling(ast.unparse(node.func), [*map(ast.unparse, node.args)])
            return ast.parse(text, mode="eval").body if text else node

    definition = Respeller().visit(ast.parse(inspect.getsource(case.function)).body[0])
    definition.args.args += [ast.arg("states_"), ast.arg("item_")]
    return _define(ast.unparse(definition), case.name, case.function.__globals__ | names)


def _caller(case: Case, template: str, names: dict[str, Any]) -> Any:
    def value(name: str) -> str:
        column = case.columns.get(name)
        if isinstance(column, range):
            return f"{column.start} + {column.step} * np.int64(item)"
        return f"{name}_" if column is None else f"{name}_[item]"

    values = ", ".join(map(value, inspect.signature(case.function).parameters))
    source = template.format(names=", ".join(f"{name}_" for name in arrays(case)), values=values)
    return _define(source, "run_all", names)


def _define(source: str, name: str, namespace: dict[str, Any]) -> Any:
    exec(source, namespace)
    return namespace[name]
