"""The streams of units.py, and those of a folder of further shapes."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy import float32 as f32
from numpy.typing import NDArray

from benchmarks.shapes import units
from benchmarks.shapes.case import Case, PlainKernel, Size
from benchmarks.shapes.streams import arrays_of, log_uniform, row_starts

_SOURCE = Path(__file__).with_name("plain.cu").read_text()
_FEATURES, _TREES = 16, 200
_FOLDER_ARRAYS = 4


def own_cases(size: Size) -> Iterator[Case]:
    random = np.random.default_rng(11)
    spread = functools.partial(log_uniform, random)

    count = size(22)
    bonds = {"price": random.uniform(70, 125, count), "coupon": random.uniform(0.5, 4, count)}
    yield _case(units.bond_yield, np.float64, bonds | {"periods": spread(2, 121, count).astype(np.int64)})

    yield _case(units.ruin, np.float64, {"reserve": spread(0.5, 20, size(21))})

    count = size(21)
    model = {"features": random.random((count, _FEATURES), f32), **_random_trees(random)}
    yield _case(units.forest, f32, {"row": range(count)}, model, _FEATURES, _TREES)

    factors = spread(100, 40_000, 2 * size(22)).astype(np.int64).reshape(2, -1) | 1
    yield _case(units.rho, np.int64, {"n": factors[0] * factors[1]})

    count, pattern = size(22), np.frombuffer(b"*ab?d*ee*f?a", np.uint8).copy()
    starts = row_starts(np.clip(random.lognormal(4.2, 0.9, count), 8, 2000))
    lines = {"starts": starts, "text": random.integers(97, 103, starts[-1], np.uint8), "pattern": pattern}
    yield _case(units.wildcard, np.int64, {"row": range(count)}, lines, len(pattern))

    count = size(23)
    starts = row_starts(spread(3, 49, count))
    windows = {"starts": starts, "readings": random.random(starts[-1], f32)}
    yield _case(units.median, f32, {"row": range(count)}, windows)

    count = size(21)
    resonances = {"centre": random.uniform(-0.5, 1.5, count), "width": spread(1e-3, 1, count)}
    yield _case(units.line_area, np.float64, resonances)

    count = size(23)
    rays = {"slope": spread(0.02, 1, count), "bearing": random.uniform(0, 2 * np.pi, count)}
    yield _case(units.shade, f32, {name: column.astype(f32) for name, column in rays.items()})


def folder_cases(folder: Path, size: Size) -> Iterator[Case]:
    """The shapes of a folder that holds units.py, inputs.py, frame.cu and plain.cu.

    Its `inputs.cases(size)` yields a name, columns, constants, and the plain kernel's arrays and integer.
    With WORK set to that name, its kernel `plain` takes a count, the answers as doubles, a pointer that it
    does not use, four arrays and the integer.
    """
    functions, inputs = _load(folder / "units.py"), _load(folder / "inputs.py")
    source = (folder / "frame.cu").read_text() + (folder / "plain.cu").read_text()
    null = np.uint64(0)
    for name, columns, constants, arrays, integer in inputs.cases(size):
        arguments = (null, *arrays, *[null] * (_FOLDER_ARRAYS - len(arrays)), np.int32(integer))
        plain = PlainKernel(source, "plain", np.float64, arguments, (f"-DWORK={name}",))
        yield Case(getattr(functions, name), columns, constants, plain)


def _case(
    function: Callable[..., Any],
    answer_type: type[np.generic],
    columns: Mapping[str, Any],
    constants: Mapping[str, Any] | None = None,
    *integers: int,
) -> Case:
    constants = constants or {}
    arguments = (*arrays_of(columns, constants), *map(np.int32, integers))
    return Case(function, columns, constants, PlainKernel(_SOURCE, function.__name__, answer_type, arguments))


def _random_trees(random: np.random.Generator) -> dict[str, NDArray[Any]]:
    """Each node splits with a chance that falls with its depth."""
    nodes: list[tuple[int, int]] = []
    values: list[float] = []
    roots = []
    for _ in range(_TREES):
        roots.append(len(nodes))
        depths = [0]
        for depth in depths:  # it grows as nodes split, so the tree is laid out level by level
            if random.random() < 1.1 - 0.08 * depth:
                nodes.append((int(random.integers(_FEATURES)), roots[-1] + len(depths)))
                values.append(random.uniform(0.2, 0.8))
                depths += [depth + 1] * 2
            else:
                nodes.append((-1, 0))
                values.append(random.normal(0.03, 0.4))
    return {
        "roots": np.array(roots, np.int32),
        "nodes": np.array(nodes, np.int32),
        "values": np.array(values, f32),
    }


def _load(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"shapes_{path.stem}", path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
