"""What a unit may not use is refused with the user's line and a remedy."""

import pickle

import pytest

from gpuqueue import InputError, TranslationError, unit
from tests.units.running import agree, cell, source_of

PARAMETERS = "n: int, x: float, data: Array[float], sums: Tally[int], w: np.uint64"

# The last line of each body is the one at fault.
BODIES = {
    "a = (n,)\na[0] = 1": "cannot be changed; use a list or an array",
    "a = ()\na.append(n)": r"make it a list with list\(",
    "return list(range(n))": "give its rows with yield from",
    "return [n] - [n]": "no such operation",
    "return {n, 1}": "a set",
    "return n in 'ACGT'": "write text as bytes",
    "return tuple(k for k in range(3) if k)": "one for and no if",
    "f = lambda k=n: k": "must be a constant",
    "def f(): return lambda: n\nreturn f()()": "after the function that defined it has returned",
    "return (f := lambda t: f((t, n)))(())": "with another function, text or length of tuple",
    "return np.array(((1, 2), (3,)))": "rows of one length",
    "return not data[1:]": "test its len",
    "return pow(w, 2, 5)": "convert each with int",
    "return {n: 1}": "a dict",
    "import no_such_module": "install the module",
    "with open(n): pass": "open files and locks outside",
    "try: n // n\nexcept n: pass": "name the class itself",
    "class Inner: pass": "define it outside the unit",
    "return f'{n}'": "f-string",
    "print(n)": "cannot call print; return the value",
    "return np.random.zipf(2.0)": "lists the distributions",
    "return missing": "'missing' is not defined",
    "return math.tan2(x)": "math has no attribute 'tan2'",
    "return math.sqrt(x, x)": "cannot call sqrt like this",
    "total += n": "'total' is used before it has a value",
    "return (n, n) if n else n": "all items must have the same columns",
    "return x & 1": "& needs integers",
    "return n + 2**64": "does not fit in an int's 64 bits",
    "return data[x]": "an index must be an integer",
    "return data[0] + data[0, 0]": "with 2 and with 1 dimensions",
    "return data[0, 0, 0, 0, 0]": "1 to 4 dimensions",
    "return data.shape": "how many dimensions",
    "data[0] = 1": "cannot be changed",
    "data += 1": r"change a \.copy\(\) of it",
    "return sums[0]": "can only be added to",
    "sums[0] = 1": "can only be added to",
    "sums[0] *= 2": r"only with \+= and -=",
    "sums[0] += x": r"holds int, but this is float; convert it with int\(",
    "a, b = 1, 2, 3": "3 values cannot be unpacked into 2",
    "return tuple(i for i in range(n))": "a length that is a constant",
    "return n == 'A'": r"ord\('A'\)",
    "for i in range(x): pass": "must be an integer",
    "for i in n: pass": "cannot be looped over",
    "z = np.zeros(3, str)": "not a dtype",
    "gpuqueue.spawn(data=data)": "spawn cannot set 'data'",
    "return len(str(n))": "digits with divmod",
    "return round(x, n)": r"write round\(x \* 10",
    "return np.cross([x, 1], [2, x])": r"for 2, write a\[0\]",
    "return next(data)": "a for loop with break",
    "import itertools\nfor c in itertools.combinations(range(4), n): pass": "give r as one",
    "import functools\nreturn functools.reduce(np.polyadd, (x, x))": "cannot call polyadd",
    "return gpuqueue.random(int)": "random numbers cannot be int",
}


def refusal(text):
    with pytest.raises(TranslationError) as caught:
        source_of(cell(text)["faulty"])
    return caught


@pytest.mark.parametrize("body", BODIES)
def test_a_body_is_refused_at_its_line(body):
    lines = body.splitlines()
    caught = refusal("\n    ".join([f"def faulty({PARAMETERS}):", *lines]))
    caught.match(BODIES[body])
    assert (caught.value.line, caught.value.source_line.strip()) == (1 + len(lines), lines[-1])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("def faulty(n): return n", "'n' needs a type"),
        ("def faulty(n: str): return 1", r"cannot be a str; .*Ragged\[np.uint8\]"),
        ("def faulty(n: list[float]): return 1", "an array that all items share"),
        ("def faulty(n: Array): return 1", "cannot be a"),
        ("def faulty(n: np.float16): return 1", "cannot be a"),
        ("def faulty(n: Atomic[np.uint8]): pass", "32 or 64 bits"),
        ("def faulty(n: 'Missing'): return 1", "'Missing' cannot be read"),
        ("def faulty(*n: int): return 1", "name each parameter"),
        ("async def faulty(): return 1", "async"),
        ("def faulty() -> set: return 1", "cannot return set"),
        ("def faulty() -> int: return 0.5", r"convert it with int\("),
        ("def faulty() -> int: pass", "returns nothing"),
        ("def faulty() -> None: return 1", "the annotation says None"),
        ("def faulty() -> tuple[int, int]: return 1", "the annotation says a tuple of 2"),
        ("def faulty(faulty: Tally[int]): return 1", "two parts of the result"),
        ("def faulty(n: int):\n gpuqueue.spawn(n=1)\n return 1", "spawns cannot return"),
        ("def faulty(): return (1,) * 257", "at most 256 values"),
        (f"def faulty({', '.join(f'p{k}: int' for k in range(65))}): pass", "at most 64 parameters"),
        ("SEEN = []\ndef faulty(): SEEN.append(1)", "all items would share a change; copy it"),
        ("BIG = np.zeros(65537)\ndef faulty(): return BIG[0]", "pass them as an Array"),
        ("def faulty(): return (1,) * 10**12", "more than 50,000"),
        ("def faulty(n: int): return tuple(n for i in range(10**12))", "more than 50,000"),
        ("def faulty(n: int): return " + "+".join("n" * 350), "nested more than 300 deep"),
    ],
    ids=lambda value: value[:40],
)
def test_a_function_is_refused(text, reason):
    refusal(text).match(reason)


def chain(count, body):
    helpers = [f"def f{k + 1}(n): return {body.format(f'f{k}(n)')}" for k in range(count)]
    return "\n".join(["def f0(n): return n", *helpers, f"def faulty(n: float): return f{count}(n)"])


def test_limits_count_helpers_at_each_call():
    refusal(chain(25, "{0} + {0}")).match("more than 50,000")
    refusal(chain(160, "{0}")).match("nested more than 300 deep")


def test_a_long_polynomial_and_a_long_chain_of_calls_are_within_the_limit():
    horner = "x * (0.5 + " * 140 + "1" + ")" * 140
    unit = cell(chain(140, "{0}") + f"\ndef unit(x: float): return faulty(x), {horner}")["unit"]
    assert tuple(column[0] for column in agree("cpu", unit, {"x": [0.9]}).values()) == unit(0.9)


def test_texts_sets_and_dicts_of_settings_rule_branches_out():
    namespace = cell("""
        FAST, SCALES, PRIMES = {"euler"}, {"euler": 2.0}, frozenset([2, 3, 5])
        def solve(n, method="Euler "):
            method = method.strip().lower()
            if method not in FAST or "rk" in method or method.startswith(("a", "b")) or "rk4" in SCALES:
                return {}
            return SCALES[method] * (n in PRIMES)
        def unit(n: int): return solve(n)
    """)
    assert agree("cpu", namespace["unit"], {"n": [3, 4]})["unit"].tolist() == [2, 0]
    namespace["FAST"].clear()
    with pytest.raises(TranslationError, match="a dict"):
        source_of(namespace["unit"], "n")


def test_tuples_that_double_with_each_line_are_refused():
    refusal("T = ()\nfor _ in range(40): T = (T, T)\ndef faulty(): return len(T)").match("more than 50,000")
    lines = "".join(f"    t{k + 1} = (t{k}, t{k})\n" for k in range(40))
    refusal(f"def faulty():\n    t0 = ()\n{lines}    return len(t40)").match("more than 50,000")


def test_the_caret_points_into_a_helper_and_survives_pickling():
    caught = refusal("def helper(é):\n    return é + open(é)\ndef faulty(n: int): return helper(n)")
    assert str(pickle.loads(pickle.dumps(caught.value))).splitlines()[1:] == [
        "    return é + open(é)",
        "               ^",
        f"  called from {caught.value.path}:3: def faulty(n: int): return helper(n)",
    ]


def test_all_refusals_are_reported_at_once_and_none_that_only_follows_from_another():
    error = refusal("""
        def inner(x):
            print(x)
            return open(x)
        def outer(x):
            return sum(inner(x) for _ in range(999))
        def faulty(n: int):
            table = outer(n)
            size = len(table)
            for line in open("file"):
                if line:
                    break
                del size
            if missing(n):
                class Inner: pass
            turns = 0
            while turns < n:
                if turns > 3:
                    with n: pass
                turns += 1
            return size + outer(n)
    """).value
    found = [error, *pickle.loads(pickle.dumps(error)).others]
    assert [part.line for part in found] == [2, 3, 9, 12, 13, 14, 18]
    assert [line for _, line, _ in error.callers] == [5, 7]
    assert all(part.reason in str(error) for part in found)


def test_what_a_constant_rules_out_is_never_refused():
    unit = cell("""
        VERBOSE = False
        def helper(x, plot=False):
            if plot:
                import matplotlib.pyplot as plt
                with open("log") as log:
                    log.write(f"{x}")
            return {"x": x} if plot else x + 1
        def unit(n: int):
            if VERBOSE and n:
                class Report: pass
                print({k: k for k in n})
            return helper(n)
    """)["unit"]
    assert agree("cpu", unit, {"n": [1, 2]})["unit"].tolist() == [2, 3]


def test_a_function_with_no_source_is_refused():
    namespace = {}
    exec("def hidden(): return 1", namespace)
    with pytest.raises(TranslationError, match="define it in a file or a notebook cell"):
        source_of(namespace["hidden"])


def test_only_functions_are_units():
    with pytest.raises(InputError, match="give a function made with def"):
        unit(len)
