import logging
import sys

import pytest
from click.testing import CliRunner

from gpuqueue.cli.main import main

UNITS = """
from typing import NamedTuple

import numpy as np

import gpuqueue


class Parts(NamedTuple):
    whole: int
    rest: int


def divide(a: int, b: int = 4) -> Parts:
    return Parts(a // b, a % b)


def weigh(scale: float, weights: gpuqueue.Array[float], sums: gpuqueue.Tally[float], odd: bool = False):
    at = gpuqueue.index() % len(weights)
    sums[at] += scale * weights[at] + odd


def draw() -> float:
    return gpuqueue.random()


def stall(stuck_at: int) -> int:
    while gpuqueue.index() == stuck_at:
        pass
    return gpuqueue.index()


def reads(a: int):
    return open(a)


def mark(seen: gpuqueue.Atomic[int]):
    seen.add(0, 1)


if __name__ == "__main__":
    raise SystemExit("the script ran")
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, which holds units.py and in.csv."""
    (tmp_path / "units.py").write_text(UNITS)
    (tmp_path / "in.csv").write_text("id,a,b\n007,7,2\n=2+2,9,0\nc,-7,2\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def gpuqueue(folder, monkeypatch):
    """Runs a command in this process, and checks its exit status. A would-be traceback is raised."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    loggers = map(logging.getLogger, ("distributed", "distributed.client", "tornado.application"))
    levels = {logger: logger.level for logger in loggers}

    def invoke(line, *words, status=0):
        result = CliRunner().invoke(main, [*line.split(), *map(str, words)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    yield invoke
    for logger, level in levels.items():
        logger.setLevel(level)
