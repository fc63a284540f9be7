"""Writes functions that mix all the number types, reuse names, and branch and loop between the types.

`python -m tests.units.mixed_functions COUNT [DEVICE [SEED]]` checks that many against CPython.
"""

import collections
import math
import sys

import numpy as np
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from gpuqueue import TranslationError
from tests.units.running import agree, causes, cell, consume, source_of

NAMES = ["a", "b", "c"]
SCALARS = {
    "n": "int", "x": "float", "flag": "bool", "u": "np.uint8", "k": "np.int32", "f": "np.float32",
    "d": "np.float64", "q": "np.int64", "h": "np.int16", "v": "np.uint32", "w": "np.uint64", "s": "np.int8",
}  # fmt: skip
ROWS = {"bytes_": "np.uint8", "floats": "np.float32", "ints": "np.int32"}
ARGUMENTS = ", ".join([*SCALARS, *ROWS])
CONSTANTS = ["0", "0", "1", "2", "3", "60", "200", "300", "(-1)", "0.0", "0.0", "0.1", "1.0", "2.5", "True"]
CONSTANTS += ["16777217", "(2**53 + 1)", "math.inf"]
ITEMS, PER_UNIT = 24, 20
# Where compiled code fails an item that CPython would go on with.
LIMITS = ("does not fit in 64 bits", "max_steps")
# The reasons for which CPython raises whenever it gets to a line, so that the unit is refused.
ALWAYS_RAISES = ("needs integers", "needs an integer", "must be an integer", "NumPy's booleans have no")
TOO_WIDE = "does not fit in an int's 64 bits"  # a product of constants, for which the unit is refused too
# Where compiled code fails an item that the python device goes on with too.
COMPILED_LIMITS = (TOO_WIDE, "hangs on identity")


class Writer:
    """Each function draws on a few of the types, so that the same ones meet again and again."""

    def __init__(self, rng):
        self.rng, self.pick, self.helpers, self.last = rng, rng.choice, [], "a"
        self.scalars = [*rng.sample(list(SCALARS), 1), *rng.sample(list("nxukf"), 2)]

    def fill(self, forms, depth):
        """Writes a value for each V of a form, a condition for each C and a small int for each I."""
        parts = {"V": self.value, "C": self.condition, "I": self.small}
        return "".join(parts[letter](depth - 1) if letter in parts else letter for letter in self.pick(forms))

    def small(self, depth):
        return self.pick(["n % 3", "int(u) % 3", "len(bytes_) % 3", "(k % 3 if flag else 1)"])

    def value(self, depth):
        if depth <= 0 or self.rng.random() < 0.25:
            return self.pick(self.pick([NAMES, NAMES, self.scalars, CONSTANTS]))
        forms = [f"(V {symbol} V)" for symbol in ("+", "+", "-", "*", "*", "/", "//", "%")]
        forms += ["min(V, V)", "max(V, V)", "max(V, V, V)", "(V if C else V)", "(V or V)", "(V and V)"]
        forms += ["(V, V, V)[I]", "(1, 2.5, np.uint8(7))[I]", "((1,), (0, 0.5), (2.5, 300, 1))[I][-1]"]
        forms += ["int(V)", "float(V)", "np.float32(V)", "abs(V)", "(-V)", "C", "sum((V, V))"]
        rare = ["(V & V)", "(V >> 1)", "math.floor(V)", "math.sqrt(abs(V))", "np.maximum(V, V)", "round(V)"]
        rare += [
            "(V ** 2)",
            "(V | C)",
            "(V << 2)",
            "np.abs(V)",
            "np.sign(V)",
            "np.float64(V)",
            "bool(V)",
            "(+V)",
        ]
        rare += [
            "((V if C else None) or V)",
            "divmod(V, V)[0]",
            "(V in (V, 1))",
            "(C is True)",
            "math.copysign(1, V)",
        ]
        rare += [f"sum(min(e, V) for e in {self.pick(list(ROWS))})", "max(e * V for e in ints)"]
        forms += [self.pick(rare), self.pick(rare), *(f"{helper}(V, V)" for helper in self.helpers)]
        return self.fill(forms, depth)

    def condition(self, depth):
        forms = [f"(V {order} V)" for order in ("<", "<=", ">", ">=", "==", "!=")] + ["flag", "(n % 2 == 0)"]
        return self.fill(forms + ["(C and C)", "(C or C)", "(not V)", "(V < V < V)"] * (depth > 0), depth)

    def block(self, depth, in_loop):
        return [f"    {line}" for _ in range(self.pick([1, 2])) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        name, other = self.rng.sample(NAMES, 2)
        if depth <= 0 or self.rng.random() < 0.15:
            self.last = name
            forms = [f"{name} = V", f"{name} = V", f"{name} += V", f"{name} *= V", f"{name} = max({name}, V)"]
            forms += [f"{name}, {other} = {other}, V", f"{name}, {other} = (V, V) if C else (V, V)"]
            return [self.fill(forms + ["if C: break", "if C: continue"] * in_loop, self.pick([2, 2, 2, 3]))]
        heads = ["if C:"] * 3 + [f"for {name} in {over}:" for over in (*ROWS, "range(I)", "(V, V)")]
        heads += ["while (turns := turns + 1) % 4 and C:"]
        head = self.fill([*heads, "for _ in range(I):", "for _ in range(2):"], 2)
        lines = [head, *self.block(depth - 1, in_loop or not head.startswith("if"))]
        return lines + (["else:", *self.block(depth - 1, in_loop)] if self.rng.random() < 0.3 else [])

    def function(self):
        first = (self.pick(self.pick([self.scalars, CONSTANTS])) for _ in NAMES)
        lines = [f"def case({ARGUMENTS}):", f"    a, b, c, turns = {', '.join(first)}, 0"]
        lines += ["    def helper(a, b):", self.fill(["        if C: return V\n        return V"], 2)]
        self.helpers = ["helper"]
        for depth in (self.pick([1, 1, 2]), self.pick([0, 0, 1])):
            lines += [f"    {line}" for line in self.statement(depth, False)]
        return "\n".join([*lines, f"    return (*seen({self.last}), float(a), float(b))", ""])


def written(count, start):
    """Hypothesis makes each choice for a quarter of the functions, and seeds the choices of the rest."""
    found = {}
    for seeded, share in ((False, count // 4), (True, count - count // 4)):

        @seed(start)
        @settings(
            max_examples=share,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(st.randoms(use_true_random=seeded))
        def write(rng):
            found[Writer(rng).function()] = None

        write()
    return list(found)


SEEN = """
CLASSES = bool, int, float, np.bool_, np.float32, np.float64
CLASSES += np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64
PLACES = {kind: place for place, kind in enumerate(CLASSES)}

def seen(value):
    number = float(value)
    return PLACES[type(value)], number, int(value) % 1009 if abs(number) < 9e18 else 0
"""


def module(functions):
    """`unit` runs the function that its parameter `which` picks, so that they share one compile."""
    declared = [f"{name}: {kind}" for name, kind in SCALARS.items()]
    declared += [f"{name}: Ragged[{kind}]" for name, kind in ROWS.items()]
    lines = [SEEN, *functions.values(), f"def unit(which: int, {', '.join(declared)}):"]
    lines += [f"    if which == {at}: return {name}({ARGUMENTS})" for at, name in enumerate(functions)]
    return "\n".join(lines) + "\n"


def items(start):
    rng = np.random.default_rng(start)

    def numbers(name, count):
        kind = eval(name)
        if kind is bool:
            return rng.random(count) < 0.5
        if np.dtype(kind).kind == "f":
            usual, rare = rng.normal(0, 50, count), [0.0, -0.0, 1.0, math.inf, math.nan, 1e-30, 2.0**53]
        else:
            low, high = np.iinfo(kind).min, np.iinfo(kind).max
            usual = rng.integers(max(low, -20), 120, count, kind)
            rare = [0, 1, low, high, high // 2, min(high, 2**53 + 1)]
        return np.where(rng.random(count) < 0.2, rng.choice(np.array(rare, kind), count), usual.astype(kind))

    stream = {name: numbers(kind, ITEMS) for name, kind in SCALARS.items()}
    return stream | {
        name: [numbers(kind, n) for n in rng.integers(0, 4, ITEMS)] for name, kind in ROWS.items()
    }


def translatable(functions, counts):
    """The unit of those functions that have no line on which CPython always raises."""
    while functions:
        text = module(functions)
        unit = cell(text)["unit"]
        try:
            source_of(unit, "which", *SCALARS, *ROWS)
        except TranslationError as error:
            assert any(reason in str(error) for reason in (*ALWAYS_RAISES, TOO_WIDE)), f"{error}\n{text}"
            heads = [line for line in text.splitlines()[: error.line] if line.startswith("def case")]
            del functions[heads[-1][4:].partition("(")[0]]
            counts["refused"] += 1
        else:
            return unit
    return None


def check(device, texts, start):
    """Compares the functions with a direct call. Returns how many functions and items ended how."""
    counts = collections.Counter()
    functions = {f"case{at}": text.replace("case", f"case{at}", 1) for at, text in enumerate(texts)}
    if (unit := translatable(functions, counts)) is None:
        return counts
    columns = items(start)
    stream = {name: [*column] * len(functions) for name, column in columns.items()}
    stream |= {name: np.array(stream[name]) for name in SCALARS}
    stream["which"] = np.arange(len(functions)).repeat(ITEMS)
    for failure in consume(device, unit, stream, max_steps=10_000, on_error="skip").failures:
        if any(limit in failure.message for limit in COMPILED_LIMITS):
            stream["which"][failure.index] = -1
    result = agree(device, unit, stream, max_steps=10_000)
    messages, failed = {failure.index: failure.message for failure in result.failures}, causes(result)
    for row, which in enumerate(stream["which"].tolist()):
        if which < 0 or any(limit in messages.get(row, "") for limit in LIMITS):
            counts["past a limit"] += 1
            continue
        item = {name: column[row % ITEMS] for name, column in columns.items()}
        item |= {name: item[name].item() for name in ("n", "x", "flag")}
        try:
            with np.errstate(all="ignore"):
                expected = unit(which, **item)
        except (ArithmeticError, ValueError, TypeError, IndexError) as error:
            expected = "TypeError" if isinstance(error, TypeError) else type(error).__name__
        got = failed.get(row) or tuple(result[name][row].item() for name in result)
        assert repr(got) == repr(expected), f"{got} != {expected}\n{item}\n{[*functions.values()][which]}"
        counts["raised" if row in failed else "answered"] += 1
    counts["functions"] += len(functions)
    return counts


def main(count, device="cpu", start="0"):
    total, checked, start = collections.Counter(), set(), int(start)
    while total["functions"] < int(count):
        start += 1
        texts = [text for text in written(min(int(count), 200), start) if text not in checked]
        checked.update(texts)
        for first in range(0, len(texts), PER_UNIT):
            total += check(device, texts[first : first + PER_UNIT], start + first)
        print(f"seed {start}: {dict(total)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
