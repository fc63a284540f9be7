"""Writes random programs in which arrays share, overlap and outlive the loops that make them."""

import random

HELPERS = """
def bumped(a):
    a += 1
    return a

def fresh(a, b):
    made = np.empty_like(a)
    made[:] = b
    made[0] = a[-1]
    return made
"""

_VECTORS = ("a", "b", "c")
_START = ["a, b, c = v, w, v[::-1]", "square = np.outer(v, w)"]
_END = "np.vstack((a, b, c, v, w, square))"
# Those in one group select as many of four elements.
_SLICES = ((":", "::-1", "-4:9"), ("1:", ":-1", "2::-1", ":0:-1"), ("::2", "1::2", ":2", "-2:", "3:1:-1"))


class _Writer:
    """Every vector has four elements, so that any two fit together."""

    def __init__(self, seed):
        self._random = random.Random(seed)
        self._pick = self._random.choice

    def _place(self):
        return self._pick(["0", "2", "-1", "n"])

    def _view(self):
        name = self._pick(_VECTORS)
        rows = [f"square[{self._place()}]", f"square[:, {self._place()}]", f"square.T[{self._place()}]"]
        return self._pick([name, name, name, f"{name}[::-1]", self._pick(rows)])

    def _vector(self, depth):
        if not depth:
            return self._view()
        x, y = self._vector(depth - 1), self._vector(self._random.randrange(depth))
        return self._pick(
            [
                f"({x} + {y})",
                f"({x} - {y} * 0.5)",
                f"({x} * 0.25 + bumped({self._view()}))",
                f"np.minimum({x}, {y})",
                f"np.where({x} > 0, {y}, x)",
                f"({x} - {y}.mean())",
                f"{x}.copy()",
                f"fresh({x}, {y})",
                f"({x} if n > 0 else {y})",
                f"(square @ {x} * 0.1)",
            ]
        )

    def _simple(self):
        name, other = self._random.sample(_VECTORS, 2)
        view, value = self._view(), self._vector(self._random.randrange(3))
        left, right = self._random.choices(self._pick(_SLICES), k=2)
        return self._pick(
            [
                f"{name} = {value}",
                f"{name} = {value}",
                f"{name}, {other} = {other}, {value}",
                f"{name} -= {value}",
                f"{view}[{left}] = {value}[{right}]",
                f"{view}[{left}] += {self._view()}[{right}] * 0.5",
                f"{view}[{self._place()}] = {value}.max()",
                f"{view}[{self._view()} > 0] = x",
                self._pick(["square = square.T", "square = square - square.T", f"square -= {value}"]),
            ]
        )

    def block(self, count, depth):
        lines = []
        for _ in range(count):
            if depth and self._random.random() < 0.4:
                head = self._pick(
                    ["for _ in range(3):", "for _ in range(n + 4):", f"if {self._view()}[1] > 0:"]
                )
                lines += [head, *(f"    {line}" for line in self.block(2, depth - 1))]
            else:
                lines.append(self._simple())
        return lines


def program(seed):
    return "\n".join([*_START, *_Writer(seed).block(4, 2), _END])
