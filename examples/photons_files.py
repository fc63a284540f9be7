"""Reads MCML's input files, version 1.0. Lengths are in cm, and coefficients in 1/cm."""

import math
import re
from pathlib import Path
from typing import Any, NamedTuple

MAX_GRID_CELLS = 10**7
MAX_PHOTONS = 2**62


class Layer(NamedTuple):
    n: float
    mua: float
    mus: float
    g: float
    thickness: float


class Run(NamedTuple):
    photons: int
    dz: float
    dr: float
    nz: int
    nr: int
    na: int
    n_above: float
    layers: tuple[Layer, ...]
    n_below: float


class Rule(NamedTuple):
    lowest: float
    highest: float
    whole: bool = False


# Photons move in single precision, so a product of two lengths or coefficients must stay within its range.
LENGTH, COEFFICIENT, INDEX = Rule(1e-12, 1e12), Rule(0, 1e12), Rule(0.01, 100)
COUNT = Rule(1, MAX_GRID_CELLS, whole=True)


class MciError(ValueError):
    pass


class Lines:
    """The lines that hold values, in turn."""

    def __init__(self, path: Path) -> None:
        self._path = path
        text = path.read_text(encoding="utf-8-sig", errors="replace")  # comments come in any encoding
        if "\0" in text:
            raise MciError(f"{path} is UTF-16 or not text; save it as UTF-8")
        split = ((at, line.partition("#")[0].split()) for at, line in enumerate(text.split("\n"), 1))
        self._rest = ((at, words) for at, words in split if words)
        self._at = 1

    def error(self, problem: str) -> MciError:
        return MciError(f"{self._path}:{self._at}: {problem}")

    def words(self, what: str) -> list[str]:
        self._at, words = next(self._rest, (self._at, []))
        if not words:
            raise self.error(f"the file ends before {what}; check the numbers of runs and layers")
        return words

    def numbers(self, rules: dict[str, Rule]) -> list[Any]:
        what = ", ".join(rules)
        words = self.words(what)
        if len(words) != len(rules):
            raise self.error(
                f"expected {what}, but found {' '.join(words)!r}; part values with spaces, "
                "start a comment with #, and check the number of layers"
            )
        return [self._number(word, *named) for word, named in zip(words, rules.items(), strict=True)]

    def _number(self, word: str, name: str, rule: Rule) -> float:
        try:
            value = float(word)
        except ValueError:
            value = math.nan
        if not rule.lowest <= value <= rule.highest or (rule.whole and not value.is_integer()):
            kind = "a whole number" if rule.whole else "a number, with a point for decimals,"
            raise self.error(f"{name} is {word!r}; give {kind} from {rule.lowest:g} to {rule.highest:g}")
        return int(value) if rule.whole else value

    def end(self, runs: int) -> None:
        self._at, words = next(self._rest, (self._at, []))
        if words:
            raise self.error(f"more follows run {runs}; raise the number of runs, or remove the rest")


def read_mci(path: str | Path) -> list[Run]:
    lines = Lines(Path(path))
    version = lines.words("the file version")[0]
    if version.lower() == "mcmli2.0":
        raise lines.error("this is an MCML 2.0 file (mcmli2.0); write it in the format of MCML 1")
    if not re.fullmatch(r"1(\.0*)?", version):
        raise lines.error(f"the file version is {version!r}; an MCML input file starts with 1.0")
    (count,) = lines.numbers({"the number of runs": COUNT})
    runs = [read_run(lines) for _ in range(count)]
    lines.end(count)
    return runs


def read_run(lines: Lines) -> Run:
    lines.words("a run's output file name")  # ignored: a file must not choose where results are written
    (photons,) = lines.numbers({"the number of photons": Rule(1, MAX_PHOTONS, whole=True)})
    dz, dr = lines.numbers({"dz": LENGTH, "dr": LENGTH})
    nz, nr, na = lines.numbers({"nz": COUNT, "nr": COUNT, "na": COUNT})
    if (cells := nr * max(nz, na)) > MAX_GRID_CELLS:
        raise lines.error(f"a grid has {cells:,} cells, and the most is {MAX_GRID_CELLS:,}; use fewer bins")
    (count,) = lines.numbers({"the number of layers": COUNT})
    (n_above,) = lines.numbers({"n of the medium above": INDEX})
    rules = {"n": INDEX, "mua": COEFFICIENT, "mus": COEFFICIENT, "g": Rule(-1, 1), "d": LENGTH}
    layers = tuple(Layer(*lines.numbers(rules)) for _ in range(count))
    (n_below,) = lines.numbers({"n of the medium below": INDEX})
    return Run(photons, dz, dr, nz, nr, na, n_above, layers, n_below)
