"""The streams of units.py."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy import float32 as f32
from numpy.typing import NDArray

from benchmarks.shapes.case import Size
from benchmarks.shapes.streams import arrays_of, log_uniform, row_starts

# A name, columns, constants, and the plain kernel's arrays and integer.
Stream = tuple[str, dict[str, Any], dict[str, Any], list[NDArray[Any]], int]

_QUESTIONS = 40
_OUTLETS, _RIVER_LEVELS = 1000, 30  # the walk's stack of 32 holds a reach for each level


def cases(size: Size) -> Iterator[Stream]:
    random = np.random.default_rng(29)
    spread = functools.partial(log_uniform, random)

    yield _stream("lensing", {"pixel": range(size(24))})

    count = size(21)
    herds = {"growth": random.uniform(0.01, 0.25, count), "capacity": spread(10, 500, count)}
    yield _stream("extinction", herds)

    count = size(23)
    pipes = {"length": spread(4, 100, count).astype(f32), "sticking": f32(0.01) * random.random(count, f32)}
    yield _stream("molecular_flow", pipes)

    yield _stream("expansion_fan", {"turn": random.uniform(0.001, 2.0, size(26))})

    yield _stream("surd_period", {"n": random.integers(2, 10**6, size(22))})

    count = size(21)
    yield _stream("ability", {"pupil": range(count)}, _exam(random, count), _QUESTIONS)

    count, river = size(22), _river(random)
    confluences = np.flatnonzero(river["forks"][:, 0] >= 0)
    gauges = confluences[spread(1, len(confluences), count).astype(np.int64)]  # most are far downstream
    yield _stream("catchment", {"gauge": gauges, "hours": spread(3, 48, count).astype(f32)}, river)

    count = size(21)
    starts = row_starts(np.clip(random.lognormal(2.5, 1.4, count), 2, 5000))
    fixes = random.random((starts[-1], 2), f32)
    fixes -= f32(0.5)
    fixes *= f32(0.002)
    walk = fixes.view(np.complex64).ravel()  # one random walk, which the trips divide between them
    np.cumsum(walk, out=walk)
    walk += np.complex64(48 + 11j)
    yield _stream("mileage", {"trip": range(count)}, {"starts": starts, "fixes": fixes})

    count = size(21)
    starts = row_starts(spread(4, 105, count))
    demands = random.integers(1, 200, starts[-1], np.uint8).astype(f32)
    products = {"product": range(count), "setup": spread(20, 500, count).astype(f32)}
    yield _stream("lot_sizing", products, {"starts": starts, "demands": demands})

    count = size(22)
    trains = {"tonnes": spread(150, 900, count), "limit": random.uniform(22, 45, count)}
    yield _stream("running_time", {"distance": spread(800, 12_000, count), **trains})


def _stream(
    name: str, columns: dict[str, Any], constants: dict[str, Any] | None = None, integer: int = 0
) -> Stream:
    constants = constants or {}
    return name, columns, constants, arrays_of(columns, constants), integer


def _exam(random: np.random.Generator, pupils: int) -> dict[str, NDArray[Any]]:
    """A question is its sharpness, its difficulty and the chance of a lucky guess."""
    questions = random.uniform([0.6, -2.0, 0.1], [2.2, 2.0, 0.3], (_QUESTIONS, 3))
    abilities = np.linspace(-3, 3, 256)[:, None]
    sharpness, difficulty, guessing = questions.T
    chances = guessing + (1 - guessing) / (1 + np.exp(-sharpness * (abilities - difficulty)))
    levels = np.clip(random.normal(128, 43, pupils), 0, 255).astype(np.uint8)
    draws = random.integers(256, size=(pupils, _QUESTIONS), dtype=np.uint8)
    correct = draws < (256 * chances).astype(np.uint8)[levels]
    return {"correct": correct.view(np.uint8), "questions": questions}


def _river(random: np.random.Generator) -> dict[str, NDArray[Any]]:
    """Level by level from the sea: each reach's two tributaries, or -1, and its area and hours of travel."""
    levels, width, end = [], _OUTLETS, 0
    for level in range(1, _RIVER_LEVELS + 1):
        end += width
        splits = random.random(width) < (0.6 if level < _RIVER_LEVELS else 0)
        forks = np.full((width, 2), -1, np.int32)
        width = 2 * int(splits.sum())
        forks[splits] = end + np.arange(width).reshape(-1, 2)
        levels.append(forks)
    return {
        "forks": np.concatenate(levels),
        "reaches": random.lognormal([1.5, 0.4], 0.5, (end, 2)).astype(f32),
    }
