"""A Hypothesis strategy for functions that give the passes work: long loops over arrays."""

import numpy as np
from hypothesis import strategies as st

PARAMETERS = "i, n, x, size, table, grid, counts"
ANNOTATED = "i: int, n: int, x: float, size: int, table: Array[int], grid: Array[float], counts: Tally[int]"


class Writer:
    """Each loop has a counter of its own. `i`, `n`, `x` and `size` never change, and the others may."""

    def __init__(self, random):
        self.random, self.pick = random, random.choice
        self.counters = []

    def fill(self, forms, depth=2):
        """Writes an int for each I, an index for each K, a float for each F and a condition for each C."""
        parts = {"I": self.whole, "K": self.index, "F": self.real, "C": self.condition}
        return "".join(parts[letter](depth - 1) if letter in parts else letter for letter in self.pick(forms))

    def index(self, depth):
        counter = self.pick(self.counters or ["k"])
        forms = [counter] * 6 + [
            f"{counter} {tail}" for tail in ("+ 1", "- 1", "+ i", "* 2 + 1", "% 7", "- n")
        ]
        return self.fill([*forms, "i", "i", "3", "-1", f"n - {counter}", f"{counter} * i", "I % 40"], depth)

    def whole(self, depth):
        if depth <= 0 or self.random.random() < 0.3:
            return self.pick(["i", "n", "size", "k", "total", "2", "5", *self.counters, *self.counters])
        forms = ["(I + I)", "(I - I)", "(I * I)", "(I // I)", "(I % I)", "min(I, I)", "(I if C else I)"]
        forms += ["(n * n // i)", "(I * 1000003)", "(I & 15)", "abs(I)", "len(table)", "int(C)"]
        return self.fill(forms + ["table[K]", "int(cells[K])", "int(few[I % 12])"] * 3, depth)

    def real(self, depth):
        if depth <= 0 or self.random.random() < 0.25:
            return self.pick(["x", "x", "y", "z", "0.5", "3.0"])
        forms = ["(F + F)", "(F * F)", "(F / F)", "(F * I)", "(F % 1.0)", "max(F, F)", "(F if C else F)"]
        forms += ["(math.sqrt(x + 3.0) / n)", "(x / i if size > 3 else 2.5 / x)", "gpuqueue.random()"]
        forms += ["float(gpuqueue.random(np.float32))"]
        return self.fill(forms + ["grid[K, 1]", "grid[i, I % 5]", "grid[K, -1]"] * 2, depth)

    def condition(self, depth):
        forms = ["I < I", "I == I", "F > F", "K < len(table)", "I % 3 == 0", "i >= 0", "size > n"]
        return f"({self.fill(forms, depth)})"

    def statement(self, depth):
        chance = self.random.random()
        if depth > 0 and chance < 0.35:
            return self.loop(depth)
        if depth > 0 and chance < 0.45:
            return [self.fill(["if C:"]), *self.block(depth - 1)]
        forms = ["total += I", "total += 1", "k = I % 30", "y += F", "y = y * 0.5 + F", "z = F", "z = F"]
        forms += [
            "cells[K] = I % 999",
            "few[I % 12] += 1",
            "cells, spare = spare, cells",
            "counts[I % 4] += 1",
        ]
        exits = ["if C: break", "if C: continue", "if C: return I, F", "assert C or C"]
        return [self.fill(forms * 2 + exits * bool(self.counters), 3)]

    def block(self, depth):
        return ["    " + line for _ in range(self.pick([1, 1, 2, 3])) for line in self.statement(depth)]

    def loop(self, depth):
        counter = f"j{len(self.counters)}"
        ranges = ["n", "n", "size", "size", "len(table)", "grid.shape[0]", "4", "20", "i, n", "n, -1, -1"]
        ranges += ["1, n, 3", *self.counters]
        lines = [f"for {counter} in range({self.pick(ranges)}):"]
        if self.random.random() < 0.2:
            lines = [f"{counter} = -1", f"while {counter} < n:", f"    {counter} += 1"]
        elif self.random.random() < 0.3:
            lines = [line.replace("@", counter) for line in self.search()]
        self.counters.append(counter)
        lines += self.block(depth - 1)
        self.counters.pop()
        return lines

    def search(self):
        """The head of a loop whose test looks up what its body may use again. `@` is its counter."""
        element = self.pick(["table[@]", "table[@ - 1]", "cells[@ - 1]", "few[@ + 1]", "table[table[@]]"])
        tests = [f"@ > 0 and {element} < 45", f"{element} != 7 and C and @ > -9", f"{element} > 3 or C"]
        uses = [f"total += int({element})", f"cells[@] = {element}", "few[@ % 12] += 1", "k = I % 30"]
        return [
            self.fill(["@ = K", "@ = n % 11"]),
            self.fill([f"while {test}:" for test in tests]),
            *("    " + self.fill(uses) for _ in range(2)),
            "    " + self.pick(["@ -= 1", "@ -= 1", f"@ = int({element}) - 2"]),
        ]

    def function(self, name):
        lines = [
            "k, total, y, z = 1, 0, 0.25, 1.5",
            "cells, spare = np.zeros(90, np.int32), np.zeros(90, np.int32)",
        ]
        lines += ["few = np.zeros(12, int)"]
        lines += [line for _ in range(self.pick([1, 1, 2])) for line in self.loop(self.pick([1, 2, 2, 3]))]
        lines += ["return total ^ k ^ int(cells[5]) ^ int(few[3]), y + z"]
        return "\n    ".join([f"def {name}({PARAMETERS}):", *lines]) + "\n"


@st.composite
def modules(draw, count):
    """Defines `unit`, whose parameter `which` picks one of `count` functions. They share one compile."""
    random = draw(st.randoms(use_true_random=True))
    parts = [Writer(random).function(f"case{number}") for number in range(count)]
    parts.append(f"def unit(which: int, {ANNOTATED}):")
    parts += [f"    if which == {number}: return case{number}({PARAMETERS})" for number in range(count)]
    return "\n".join(parts) + "\n"


def inputs(count, rows=24):
    rng = np.random.default_rng(2)
    size = count * rows
    i = np.where(
        rng.random(size) < 0.1, rng.choice([2**31, -(2**31), 2**62, 200], size), rng.integers(-3, 6, size)
    )
    stream = {
        "which": np.arange(size) // rows,
        "i": i,
        "n": rng.choice([-1, 0, 1, 3, 9, 17, 30, 40, 66, 85, 140], size),
        "x": np.where(rng.random(size) < 0.1, rng.choice([0.0, -7.0, np.inf], size), rng.random(size) + 0.1),
    }
    arrays = {
        "table": rng.integers(-9, 50, 88),
        "grid": rng.normal(0, 2, (80, 5)),
        "counts": np.zeros(4, int),
    }
    return stream, {"constants": {"size": 23, **arrays}, "on_error": "skip"}
