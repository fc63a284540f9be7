"""The user's own classes mean in a unit what they mean in CPython, or the unit is refused."""

import pickle
import subprocess
import sys

import cloudpickle
import numpy as np
import pytest

from gpuqueue import TranslationError
from gpuqueue.units.unit import as_unit
from tests.units.direct import check_bodies
from tests.units.running import agree, cell, source_of

CLASSES = """
import collections, dataclasses, functools, numbers, typing

class Vec(NamedTuple):
    x: float
    y: float = 1.0

    def __add__(self, other): return Vec(self.x + other.x, self.y + other.y)
    def __radd__(self, other): return self if other == 0 else NotImplemented
    def __neg__(self): return type(self)(-self.x, -self.y)
    def __matmul__(self, other): return self.x * other.x + self.y * other.y
    def __abs__(self): return math.sqrt(self @ self)
    def __bool__(self): return self.x != 0
    def __mul__(self, k):
        if isinstance(k, numbers.Real):
            return Vec(self.x * k, self.y * k)
        return self @ k
    __rmul__ = __mul__
    def scaled(self, by=2, *, shift=0): return self * by + Vec(shift, shift)
    @property
    def square(self): return self @ self
    @classmethod
    def diagonal(cls, size): return cls(size, size)
    @staticmethod
    def half(value): return value / 2

class Direction(collections.namedtuple("Direction", "x y")):
    LENGTH = 1.0
    def __new__(cls, x, y=4.0):
        length = math.sqrt(x * x + y * y) / cls.LENGTH
        return super().__new__(cls, x / length, y / length)
    def __eq__(self, other): return self.x * other[0] > 0
    def __getitem__(self, at): return self.y if at else -self.x

class Positive(collections.namedtuple("Positive", "value")):
    def __new__(cls, value): return tuple.__new__(cls, (abs(value),))
    def __len__(self): return int(self.value) - 1
    def __init__(self, value):
        if value == 0: raise ValueError("no sign")

@dataclasses.dataclass(frozen=True, order=True)
class Dual:
    value: float
    slope: float = 0
    label: int = dataclasses.field(default_factory=lambda: 3, compare=False)

    def __add__(self, other):
        other = other if isinstance(other, Dual) else Dual(other)
        return Dual(self.value + other.value, self.slope + other.slope)
    def __mul__(self, other):
        if not isinstance(other, Dual):
            return NotImplemented
        return Dual(self.value * other.value, self.slope * other.value + self.value * other.slope)
    def __rmul__(self, k): return Dual(k * self.value, k * self.slope)
    def __isub__(self, k): return dataclasses.replace(self, value=self.value - k)
    def __iter__(self):
        yield self.value
        yield self.slope
    def __float__(self): return float(self.value)
    def __contains__(self, item): return item == self.value
    def __call__(self, step): return self.value + self.slope * step
    @property
    def ratio(self): return self.slope / self.value

class Scale:
    def __init__(self, by): self.by = by
    @functools.cached_property
    def twice(self): return 2 * self.by
    def __rmul__(self, other): return other.value * self.twice

@dataclasses.dataclass(frozen=True, slots=True)
class Ball:
    centre: Vec
    radius: float
    area: float = dataclasses.field(init=False)

    def __post_init__(self):
        assert self.radius >= 0
        object.__setattr__(self, "area", math.pi * self.radius * self.radius)

class Spring:
    DAMPING = 0.25
    def __init__(self, k):
        self.k = k
        if k < 0:
            self.k = 0
    def force(self, x): return -self.k * x - self.DAMPING
    @property
    def stiff(self): return self.k > 1

class Stiffer(Spring):
    def __init__(self, k, more):
        super().__init__(k * 2)
        self.more = more
    def force(self, x): return super().force(x) * self.more

@functools.total_ordering
class Rank:
    def __init__(self, n): self.n = n
    def __eq__(self, other): return self.n % 3 == other.n % 3
    def __lt__(self, other): return self.n % 3 < other.n % 3

def power(base, exponent, scale=1, **unused): return scale * base**exponent
def forward(*given, **options): return power(*given, **options) + len(options) + options.get("scale", 5)
def total(over): return sum(k for k in over)

ORIGIN, ONE, SPRING, OPTIONS = Vec(0.0, 0.0), Dual(1.0, 2.0), Stiffer(1.5, 3), {"scale": 3, "other": 4}
SQUARE, STEPS, LOOSE = functools.partial(power, exponent=2), range(2, 9, 3), Spring(0.5)
"""

BODIES = {
    "operators": "v = Vec(x) * 2 + -Vec(n, x)\nreturn v.x, v[1], v * v, abs(3 * v)",
    "methods": "v = Vec.diagonal(x).scaled(shift=n)\nreturn *v, v.square, v.half(n) + Vec.half(x)",
    "sum and truth": "v = sum((Vec(x), Vec(n), ORIGIN))\nreturn *v, bool(Vec(x)), 1 if not Vec(n) else 2",
    "in a loop": """
        v = ORIGIN
        for k in range(n):
            v += Vec(k, x) * 0.5
        return *v, *sum((Vec(k) for k in range(n)), ORIGIN)
    """,
    "own __new__": "d = Direction(x)\nreturn d.x, d.y, d._replace(y=2.0).x, Direction._make((n, x)).x",
    "own __eq__": "d = Direction(x)\nreturn d == (n, 0), (n, 0) == d, d != (n, 0)",
    "own __getitem__": "a, b = d = Direction(x)\nreturn d[0], d[n], a, sum(part for part in d)",
    "own __init__": "return *Positive(n), len(Positive(n)), bool(Positive(n))",
    "order of tuples": "return Vec(x, n) < Vec(0.0, 2), (n, x) >= (3,), *max(Vec(n, x), Vec(3, 0.5))",
    "a dataclass": """
        d = Dual(x, 1)
        d = 2 * (d * d + n) + ONE
        d -= 1
        return d.value, d.slope, d.label, d(0.5)
    """,
    "its comparisons": """
        d = Dual(x, n, label=n)
        return d == Dual(x, 3), d != ONE, d < ONE, min(d, ONE).slope
    """,
    "a reflected method": """
        return Dual(x) * Scale(n), (np.float32(0.1) * Dual(x)).value, float(Dual(n)), n in ONE
    """,
    "a property that raises": "return Dual(x, n).ratio, ONE.ratio, ONE(x)",
    "a module's instance in a loop": """
        d = ONE
        for k in range(n):
            d = d * Dual(x, k)
        return d.value, d.slope, d == ONE
    """,
    "__post_init__": "ball = Ball(Vec(n), radius=x)\nreturn ball.area, ball.centre.square",
    "plain classes": """
        spring = Stiffer(x, n) if n else Spring(x)
        return spring.force(2), spring.stiff, SPRING.force(x), isinstance(spring, Stiffer)
    """,
    "isinstance": """
        some = [x] if n else (x,)
        number = n if x else np.float64(x)
        is_float = isinstance(number, (float, str))
        return isinstance(some, list), isinstance(Vec(x), tuple), is_float, type(n) is int
    """,
    "__iter__": "value, slope = Dual(x, n)\nreturn value, slope, sum(Dual(x, n)), max(*ONE, x)",
    "either object": "return (SPRING if n else LOOSE).force(x), (ONE if n else Dual(x))(2)",
    "total_ordering": "return Rank(n) <= Rank(1), Rank(n) > Rank(4), Rank(n) != Rank(0), Rank(n) >= Rank(2)",
    "partials": """
        cube, force = functools.partial(power, exponent=3, scale=n), Spring(x).force
        for _ in range(n):
            cube = functools.partial(power, exponent=3, scale=x)
        return SQUARE(x), SQUARE(n, exponent=3), cube(2), functools.partial(force, n)()
    """,
    "keywords": "return forward(x, 2), forward(n, 2, **OPTIONS), power(x, 2, **Vec(x)._asdict())",
    "ranges": """
        over = range(n) if n else STEPS
        again = range(1, n * 2, 2)
        return total(over) + total(over), len(again) + over[-1], n in range(2), over.step + bool(again)
    """,
}
PARAMETERS = {"n": ("int", [0, 1, 3]), "x": ("float", [0.0, -2.5, 3.0])}


def test_classes_give_the_answer_of_a_direct_call(compiled_device):
    check_bodies(compiled_device, BODIES, PARAMETERS, CLASSES)


@pytest.mark.parametrize("annotation", ["", " -> Hit"])
def test_a_dataclass_gives_a_column_for_each_field(annotation):
    unit = cell(f"""
        import dataclasses
        @dataclasses.dataclass(frozen=True)
        class Hit:
            where: np.float32
            count: np.uint8 = 7
        def f(x: float){annotation}: return Hit(x) if x else Hit(1, 2)
    """)["f"]
    result = agree("cpu", unit, {"x": [0.0, 0.5]})
    assert {name: (result[name].dtype, result[name].tolist()) for name in result} == {
        "where": (np.float32, [1.0, 0.5]),
        "count": (np.uint8, [2, 7]),
    }


REFUSED = {
    "return (np.float64(x) * Vec(x)).x": "NumPy takes a Vec for an array",
    "return (Dual(x) - 1).value": "no __sub__ takes a Dual and a number",
    "return (Dual(x) * 2).value": "no __mul__ takes",
    "return Spring(x) == Spring(x)": "no __eq__ takes",
    "return Positive(x)._replace(value=1)": "beside a class's own __len__",
    "return Dual(x)[0]": "a Dual cannot be indexed",
    "return len(Direction(x)[1:])": "cannot pass a slice",
    "return Dual(x).colour": "no attribute 'colour'",
    "return Dual().value": "missing a required argument: 'value'",
    "spring = Spring(x); spring.age = 2": "set it in __init__ too",
    "return Looping(x).sum": "cannot set an attribute in a loop",
    "return Guarded(x).x": "cannot honour the __setattr__",
    "return Selfish().x": "cannot hold itself",
    "return METRES * x": "cannot honour the __mul__ of Metres",
    "return power(x, 2, scale=1, **OPTIONS)": "gives the argument 'scale' twice",
}
UNUSUAL = """
class Looping:
    def __init__(self, x):
        self.sum = 0
        for k in range(3): self.sum = self.sum + x
class Guarded:
    def __init__(self, x): self.x = x
    def __setattr__(self, name, value): object.__setattr__(self, name, abs(value))
class Selfish:
    def __init__(self): self.x = self
class Metres(float):
    def __mul__(self, k): return 0.0
METRES = Metres(2)
"""


@pytest.mark.parametrize("body", REFUSED)
def test_what_cannot_be_honoured_is_refused(body):
    unit = cell(f"{CLASSES}{UNUSUAL}def f(x: float): {body}\n")["f"]
    with pytest.raises(TranslationError, match=REFUSED[body]):
        source_of(unit, "x")


def identity(body, old="", new=""):
    assert old in CLASSES
    unit = cell(f"{CLASSES.replace(old, new, 1)}def f(x: float): return {body}\n")["f"]
    return as_unit(unit).program(frozenset("x")).identity


@pytest.mark.parametrize(
    ("body", "old", "new"),
    [
        ("(Vec(x) * 2).x", "self.x * k", "self.x / k"),
        ("(ORIGIN * x).x", "self.x * k", "self.x / k"),
        ("Vec.diagonal(x).y", "cls(size, size)", "cls(size, -size)"),
        ("Direction(x).x", "LENGTH = 1.0", "LENGTH = 2.0"),
        ("Dual(x).slope", "slope: float = 0", "slope: float = 1"),
        ("Dual(x).label", "lambda: 3", "lambda: 4"),
        ("Dual(x).ratio", "self.slope / self.value", "self.value / self.slope"),
        ("Stiffer(x, 1).force(x)", "-self.k * x", "self.k * x"),
        ("SPRING.force(x)", "Stiffer(1.5, 3)", "Stiffer(1.5, 4)"),
        ("SQUARE(x)", "exponent=2", "exponent=4"),
        ("power(x, 2, **OPTIONS)", '"scale": 3', '"scale": 2'),
    ],
)
def test_what_is_honoured_enters_the_identity_and_nothing_else_does(body, old, new):
    assert identity(body) != identity(body, old, new)
    assert identity(body) == identity(body, "self.x != 0", "self.x != 1")


def test_a_changed_method_is_translated_again():
    names = cell(f"{CLASSES}def f(x: float): return Dual(x)(1)\ndef other(self, step): return -step\n")
    before = source_of(names["f"], "x")
    names["Dual"].__call__ = names["other"]
    assert source_of(names["f"], "x") != before


def test_a_script_s_classes_travel_with_its_unit():
    body = "(Vec(x) * 2).square + (Dual(x, 1) + ONE)(2) + Direction(x).x + Stiffer(x, 2).force(1)"
    unit = as_unit(cell(f"{CLASSES}def f(x: float): return {body}\n")["f"])
    program = """
import pickle, sys, gpuqueue
unit = pickle.load(sys.stdin.buffer)
found = [gpuqueue.WorkQueue(device=d).consume(unit, {"x": [3.0]})["f"][0] for d in ("python", "cpu")]
pickle.dump((found, unit.program(frozenset("x")).identity), sys.stdout.buffer)
"""
    ran = subprocess.run([sys.executable, "-c", program], input=cloudpickle.dumps(unit), capture_output=True)
    assert ran.returncode == 0, ran.stderr.decode()
    assert pickle.loads(ran.stdout) == ([unit(3.0)] * 2, unit.program(frozenset("x")).identity)
