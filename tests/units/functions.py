"""A Hypothesis strategy for the text of whole functions. Each variable keeps one Python type."""

from hypothesis import strategies as st

INTS, FLOATS = ["i", "j", "k"], ["x", "y"]
PARAMETERS = "i, j, x, table, counts"
_NUMBERS = [
    0,
    1,
    1,
    2,
    2,
    3,
    4,
    5,
    7,
    8,
    10,
    31,
    64,
    255,
    -1,
    -2,
    -3,
    -8,
    2**31 - 1,
    2**31,
    2**53 + 1,
    2**62,
    -(2**63),
]


class Writer:
    def __init__(self, random, helpers):
        self.random, self.helpers = random, helpers
        self.pick = random.choice

    def fill(self, forms, depth):
        """Writes an int for each I of a form, a float for each F and a condition for each C."""
        parts = {"I": self.whole, "F": self.real, "C": self.condition}
        return "".join(parts[letter](depth - 1) if letter in parts else letter for letter in self.pick(forms))

    def whole(self, depth):
        if depth <= 0 or self.random.random() < 0.2:
            return self.pick(
                [*INTS, *INTS, f"int({self.pick(_NUMBERS)})", *(str(self.pick(range(1, 6))) for _ in "ab")]
            )
        forms = [f"(I {symbol} I)" for symbol in ("+", "+", "-", "-", "*", "//", "%", "&", "|", "^")]
        forms += [
            "(I // 4)",
            "(I % 8)",
            "(I % 7)",
            "(I // -3)",
            "(I >> (I & 7))",
            "(I << (I % 5))",
            "(I ** 2)",
        ]
        forms += [
            "(-I)",
            "(~I)",
            "abs(I)",
            "min(I, I)",
            "max(I, I)",
            "(I if C else I)",
            "(I or I)",
            "(I and I)",
        ]
        forms += ["int(F)", "round(F)", "math.floor(F)", "int(C)", "(4, -1, 9)[I % 3]", "(I, I)[I & 1]"]
        forms += [
            "table[I % len(table)]",
            "table[I % 7 - 4]",
            "int(small[I % 3])",
            "int(large[I % len(large)])",
        ]
        forms += [f"{helper}(I, I, F, table, counts)[0]" for helper in self.helpers[-1:]]
        return self.fill(forms, depth)

    def real(self, depth):
        if depth <= 0 or self.random.random() < 0.2:
            return self.pick([*FLOATS, *FLOATS, self.pick(["0.5", "0.1", "(-2.5)", "3.0", "1e300", "0.0"])])
        forms = [f"(F {symbol} F)" for symbol in ("+", "-", "*", "/", "//", "%")]
        forms += [
            "(F + I)",
            "(I * F)",
            "(I / I)",
            "float(I)",
            "(-F)",
            "abs(F)",
            "math.sqrt(abs(F))",
            "min(F, F)",
        ]
        return self.fill([*forms, "max(F, F)", "(F if C else F)", "gpuqueue.random()", "round(F, 2)"], depth)

    def condition(self, depth):
        forms = [
            f"({a} {order} {b})"
            for order in ("<", "<=", ">", ">=", "==", "!=")
            for a, b in ("II", "II", "FF", "IF")
        ]
        if depth > 0:
            forms += [
                "(C and C)",
                "(C or C)",
                "(not C)",
                "(I < I <= I)",
                "(I in (1, 2, I))",
                "bool(I % 3)",
            ] * 3
        return self.fill(forms, depth)

    def block(self, depth, in_loop):
        lines = [line for _ in range(self.pick([1, 2, 3])) for line in self.statement(depth, in_loop)]
        return ["    " + line for line in lines]

    def statement(self, depth, in_loop):
        name = self.pick(INTS)
        if depth <= 0 or self.random.random() < 0.35:
            forms = [
                f"{name} = I",
                f"{name} += I",
                f"{name} = I % 50",
                "x = F",
                "y += F",
                "i, j = j, i",
                "j, k = I, I",
            ]
            forms += ["small[I % 3] = I", "small, other = other, small", "large[I % len(large)] += 1"]
            forms += ["counts[I % 4] += I % 9", "if C: late = I", "if C: k += late", "if C: return I, F"]
            forms += ["if C: break", "if C: continue"] * 3 * in_loop
            return [self.fill(forms, 3) if self.random.random() < 0.97 else self.fill(["assert C"], 2)]
        heads = ["if C:"] * 4 + [
            f"for {name} in {over}:" for over in ("range(3)", "table", "range(I % 6)", "(2, 7)")
        ]
        heads += [f"for {name} in range(I % 9, I % 5, {self.pick([-2, -1, 2, 'j % 3 - 1 or 3'])}):"]
        heads += [f"while {name} < {self.pick([3, 12])}:", "while C:"]
        head = self.fill(heads, 2)
        lines = [head]
        if head.startswith("while"):
            lines.append(f"    {name} += 1")
        lines += self.block(depth - 1, in_loop or not head.startswith("if"))
        if self.random.random() < 0.3:
            lines += ["else:", *self.block(depth - 1, in_loop)]
        return lines

    def function(self, name, makes_arrays):
        start = ["k, y = 1, 0.25", "if table[i % 5] > 0: late = 3"]
        if makes_arrays:
            start += [
                "small, other = np.zeros(3, int), np.zeros(3, int)",
                "large = np.zeros(len(table) + j % 3, int)",
            ]
        body = [line for _ in range(1 + 2 * makes_arrays) for line in self.block(2 + makes_arrays, False)]
        signature = f"def {name}({PARAMETERS}{'' if makes_arrays else ', small, other, large'}):"
        return "\n".join(
            [signature, *("    " + line for line in start), *body, "    return i ^ j ^ k, x + y", ""]
        )


@st.composite
def modules(draw, count):
    """Defines `unit`, whose parameter `which` picks one of `count` functions. They share one compile."""
    random = draw(st.randoms(use_true_random=True))
    parts = []
    for number in range(count):
        parts.append(Writer(random, []).function(f"helper{number}", makes_arrays=False))
        text = Writer(random, [f"helper{number}"]).function(f"case{number}", makes_arrays=True)
        parts.append(text.replace("counts)[0]", "counts, small, other, large)[0]"))
    parts.append("def unit(which: int, i: int, j: int, x: float, table: Array[int], counts: Tally[int]):")
    parts += [f"    if which == {number}: return case{number}({PARAMETERS})" for number in range(count)]
    return "\n".join(parts) + "\n"
