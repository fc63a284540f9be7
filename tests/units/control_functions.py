"""Writes seeded functions that recurse, change and share lists, and raise and catch."""

import random
import re

_FORMS = {
    "I": [
        *["(I + I)", "(I - I)", "(I * I % 97)", "(I // I)", "(I % 5)", "(I if C else I)", "min(I, I)"],
        *["len(L)", "L[I % 4 - 1]", "L[-1]", "V.pop()", "V.pop(I % 3)", "L.count(I)", "sum(L)", "R", "R"],
        *["fixed[I % 4]", "len(rows[I % 2])", "int(math.sqrt(I))", "L.index(I)", "int(10 * mixed[I % 2])"],
    ],
    "L": [
        *["V", "V", "V", "rows[I % 2]", "[I, I]", "([I] * (I % 4))", "(L + L)[:6]", "L[I % 3 :]", "L[::-1]"],
        *[
            "list(range(I % 6))",
            "[k + 1 for k in L]",
            "[k for k in L if k % 2]",
            "(L if C else L)",
            "[*L, I]",
        ],
    ],
    "C": ["I < I", "I == I", "I in L", "L == L", "V is V", "L", "not V", "(C and C)", "(C or C)", "I % 2"],
    "X": ["ZeroDivisionError", "IndexError", "ValueError", "(LookupError, ArithmeticError)", "Exception"],
}
_LEAVES = {
    "I": ["i", "j", "i", "j", "depth", "1", "2", "3"],
    "L": ["V", "V", "[]", "[i]"],
    "C": ["i < j", "i % 2", "xs"],
    "V": ["xs", "ys"],
    "N": ["i", "j"],
    "X": _FORMS["X"],
}
_SIMPLE = [
    *[
        "N = I",
        "N = I",
        "N += I % 9",
        "V = L",
        "V.append(I)",
        "V.append(I)",
        "V[I % 3] = I",
        "V[-1] += I % 7",
    ],
    *[
        "V += L[:3]",
        "V.insert(I, I)",
        "del V[I % 3]",
        "V.reverse()",
        "V[I % 3 : I % 4] = L[:2]",
        "xs, ys = ys, xs",
    ],
    *[
        "rows[I % 2] = L",
        "rows[I % 2].append(I)",
        "fixed[I % 3] = I",
        "mixed[I % 2] /= 2",
        "counts[I % 4] += 1",
    ],
    *["if C: raise ValueError('bad')", "if C: return I % 1000", "N = R"],
]
_IN_LOOP = ["if C: break", "if C: continue"]
_COMPOUND = [
    ["if C:", "else:"],
    ["for N in range(I % 4):"],
    ["for N in L[:4]:"],
    ["for N in V:"],
    ["try:", "except X:"],
    ["try:", "except Exception:"],
    ["try:", "except X:", "except X:", "else:"],
    ["try:", "finally:"],
]


class _Writer:
    def __init__(self, seed, names):
        self.random, self.names = random.Random(seed), names

    def text(self, form, depth):
        """Each capital that stands alone is replaced. R is a call of one of the functions."""
        return re.sub(r"\b[ILCVNXR]\b", lambda found: self.part(found[0], depth - 1), form)

    def part(self, kind, depth):
        if kind == "R":
            call = f"({self.random.choice(self.names)}(depth - 1, I % 50, I % 50, L, counts) if depth else 1)"
            return self.text(call, min(depth, 1))
        is_leaf = depth <= 0 or kind not in _FORMS or self.random.random() < 0.25
        return self.text(self.random.choice((_LEAVES if is_leaf else _FORMS)[kind]), depth)

    def block(self, size, depth, in_loop=False):
        lines = []
        for _ in range(size):
            if depth and self.random.random() < 0.45:
                for head in self.random.choice(_COMPOUND):
                    inner = self.block(
                        self.random.randint(1, 2), depth - 1, in_loop or head.startswith("for")
                    )
                    again = ["    if j % 3 == 0: raise"] * head.startswith("except")
                    lines += [self.text(head, 2), *again, *inner]
            else:
                lines.append(self.text(self.random.choice(_SIMPLE + _IN_LOOP * in_loop), 3))
        return [f"    {line}" for line in lines]


def module(seed, size=4):
    writer = _Writer(seed, ["first", "second"])
    lines, catching = [], (0.9, 0.6, 0.0)[seed % 3]
    for name in writer.names:
        lines += [f"def {name}(depth, i, j, xs, counts):"]
        lines += ["    ys, fixed, mixed, rows = [j, 2, i], [0, 1, 2], [7, 9], [xs, [5]]"]
        for _ in range(size):  # most failures are caught, so that the rest of the function runs
            statement = writer.block(1, 2)
            caught = ["    try:", *(f"    {line}" for line in statement), "    except Exception: i += 1"]
            lines += caught if writer.random.random() < catching else statement
        lines += ["    return (i + 3 * j + 5 * sum(xs) + 7 * sum(ys) + fixed[1] + len(rows[1])) % 1000"]
    lines += ["def unit(i: int, j: int, counts: Tally[int]):", "    xs = [i, 4, j, 1]"]
    lines += ["    return first(i % 3, i, j, xs, counts), sum(xs), len(xs)"]
    return "\n".join(lines)
