"""A checkpoint knows its unit by `Program.identity`, which follows the user's code and nothing else."""

import pytest

from gpuqueue import CudaUnit
from gpuqueue.units.translate import pipeline
from gpuqueue.units.unit import as_unit
from tests.units.running import cell

CODE = """
import enum, types, typing
from math import sqrt
import gpuqueue

class Mode(enum.Enum):
    FAST, EXACT = "fast", "exact"

class Pair(typing.NamedTuple):
    low: float
    high: float = 9.0

Real, MODE, ZERO, DEBUG, UNREAD = np.float32, Mode.FAST, 0.0, False, 1
TABLE, LIST, CONFIG = np.array([1, 2]), [3, 4], {"add": 5, "unread": 1}
settings, SHIFT = types.SimpleNamespace(add=6, unread=1), 7

def helper(n, add=SHIFT, *, more=8):
    return n + add + more + settings.add

@gpuqueue.unit(fastmath=False)
def f(n: int, x: Real):
    assert n >= 0, f"{n:>{n}} is negative"
    if DEBUG:
        n += UNREAD
    for i in range(2):
        n += TABLE[i] + LIST[i] + CONFIG["add"]
    return Pair(sqrt(x) * ZERO + helper(n) + (MODE == Mode.FAST) + gpuqueue.random() + np.abs(x))
"""


def identity(old="", new=""):
    assert old in CODE
    return as_unit(cell(CODE.replace(old, new, 1))["f"]).program(frozenset("nx")).identity


def cuda_identity(source="struct Unit {};", kind=int, returns=int, **options):
    return CudaUnit(source, "Unit", {"n": kind}, returns, **options).program(frozenset("n")).identity


def test_every_release_and_every_python_gives_the_same_identity():
    """Users' checkpoints hold these: when this fails, mend the code and never the figures."""
    assert identity() == "c4f3900ed71ccc2fc93f8ed01820dda4455c5d6a87cf9e639f87ff6ed2301f32"
    assert cuda_identity() == "e9ff5b299d5555558e91579800ae31b9f75cabfe3192b80eea6943f27bac6559"


def test_it_ignores_the_generated_code(monkeypatch):
    before = identity()
    monkeypatch.setattr(pipeline, "emit", lambda *_: ("// another translator", []))
    assert identity() == before


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("import enum", "pass\n\n# moved down\nimport enum"),
        ("    if DEBUG:", '    """Why."""\n    if (\n        DEBUG  # never\n    ):'),
        ('CONFIG["add"]', "CONFIG[ 'add' ]"),
        ("range(2)", "range(0x2)"),
        ("x: Real", "x: 'np.float32'"),
        ('"unread": 1', '"unread": 2'),
        ("unread=1", "unread=2"),
    ],
)
def test_it_ignores_layout_and_what_is_not_read(old, new):
    assert identity(old, new) == identity()


def test_it_follows_all_that_the_answers_depend_on():
    changes = [
        ("", ""),
        ("range(2)", "range(1)"),
        ("n + add", "n - add"),
        ("from math", "from numpy"),
        ("np.float32", "np.float64"),
        ("n: int", "n: np.int64"),
        ("Mode.FAST, 0.0", "Mode.EXACT, 0.0"),
        ("0.0, False", "-0.0, False"),
        ("0.0, False", "0.0, True"),
        ("[1, 2]", "[1, 3]"),
        ("[1, 2]", "[1, 2], np.int32"),
        ("[3, 4]", "[4, 3]"),
        ('"add": 5', '"add": 5.0'),
        ("add=6", "add=0"),
        ("), 7", "), 0"),
        ("more=8", "more=0"),
        ("= 9.0", "= 1.0"),
        ("low: float", "least: float"),
        ("high: float", "high: np.float32"),
        ("fastmath=False", "fastmath=True"),
    ]
    assert len({identity(*change) for change in changes}) == len(changes)


def test_a_cuda_unit_is_known_by_its_text_and_types():
    changes = [
        {},
        {"source": "struct Unit { int a; };"},
        {"kind": float},
        {"returns": bool},
        {"fastmath": True},
    ]
    assert len({cuda_identity(**change) for change in changes}) == len(changes)
