"""A unit is found in files and notebooks, travels by value, and never runs stale code."""

import importlib.util
import pickle
import sys
import traceback

import cloudpickle
import pytest

from gpuqueue import ItemError, TranslationError, unit
from gpuqueue.units.unit import as_unit
from tests.units.running import cell, consume, source_of

NOTEBOOK = """
    import types
    SCALE, ZERO, LIST, TABLE, CONFIG = 1, 0.0, [0, 0], np.zeros(2), {"add": 0, "lock": open}
    settings = types.SimpleNamespace(add=0)

    def helper(n, add=0, *, more=0):
        return n * SCALE + add + more

    def make(offset):
        def move(to):
            nonlocal offset
            offset = to

        @gpuqueue.unit
        def total(n: int):
            parts = LIST[n] + TABLE[n] + CONFIG["add"] + settings.add + offset
            return abs(helper(n)) * math.copysign(1, ZERO) + parts

        return total, move

    total, move = make(0)
"""


@pytest.mark.parametrize(
    "change",
    [
        "SCALE = 5",
        "ZERO = -0.0",
        "LIST[1] = 5",
        "TABLE[1] = 5",
        "CONFIG['add'] = 5",
        "settings.add = 5",
        "move(5)",
        "def helper(n): return 5",
        "def other(n, add=0, *, more=0): return 5\nhelper.__code__ = other.__code__",
        "helper.__defaults__ = (5,)",
        "helper.__kwdefaults__['more'] = 5",
        "def abs(n): return 5",
    ],
)
def test_a_change_is_followed(change):
    notebook = cell(NOTEBOOK)
    total = notebook["total"]
    before = total.program(frozenset("n"))
    cell("unrelated = 1", notebook)
    assert total.program(frozenset("n")) is before
    cell(change, notebook)
    assert total.program(frozenset("n")).fingerprint != before.fingerprint
    assert consume("python", total, {"n": [1]})["total"][0] == total(1) != 1
    assert pickle.loads(before.python)[0](1) == 1


def test_compiled_code_follows_a_global(compiled_device):
    notebook = cell("SCALE = 2\ndef scaled(n: int): return n * SCALE")
    assert consume(compiled_device, notebook["scaled"], {"n": [7]})["scaled"][0] == 14
    notebook["SCALE"] = 3
    assert consume(compiled_device, notebook["scaled"], {"n": [7]})["scaled"][0] == 21


def test_the_fingerprint_ignores_files_and_lines():
    text = "def half(x: float): return 1 / x"
    first, second = (as_unit(cell(lead + text)["half"]).program(frozenset()) for lead in ("", "pass\n"))
    assert first.source != second.source
    assert first.fingerprint == second.fingerprint


def load(path, text):
    path.write_text(text, encoding="utf-8")
    module = importlib.util.module_from_spec(importlib.util.spec_from_file_location(path.stem, path))
    exec(compile(text.encode(), str(path), "exec"), vars(module))
    return module


MODULE = """\ufefffrom __future__ import annotations\r
import enum, typing
import numpy as np

class Kind(enum.IntEnum):
    TWO = 2

class Pair(typing.NamedTuple):
    low: np.int8
    high: float = 0.5

first, second = (lambda n: n + 1), (lambda n: n * Kind.TWO)

def pair(n: np.int16, /, *, by: typing.Annotated[int, "a step"] = 3) -> Pair:
\treturn Pair(second(first(n)) + 6 // by)
"""


def test_a_unit_travels_without_its_module(tmp_path):
    module = load(tmp_path / "private_module.py", MODULE)
    assert "private_module" not in sys.modules
    result = consume("python", module.pair, {"n": [4]})
    assert {name: (column[0], column.dtype) for name, column in result.items()} == {
        "low": (12, "i1"),
        "high": (0.5, "f8"),
    }


def test_a_debugger_sees_the_user_s_frame(tmp_path):
    module = load(tmp_path / "debugged.py", MODULE)
    with pytest.raises(ItemError) as caught:
        consume("python", module.pair, {"n": [4]}, constants={"by": 0})
    frame, line = list(traceback.walk_tb(caught.value.__cause__.__traceback__))[-1]
    assert (frame.f_code.co_filename, line, frame.f_locals) == (
        str(tmp_path / "debugged.py"),
        15,
        {"n": 4, "by": 0},
    )


def test_an_edited_file_never_gives_other_code(tmp_path):
    path = tmp_path / "edited.py"
    old = load(path, "def one(): return 111\n").one
    new = load(path, "def one(): return 22222\n").one
    assert "22222" in source_of(new)
    with pytest.raises(TranslationError, match="the file has changed"):
        source_of(old)
    newest = load(path, "def one(): return 3333333\n").one
    assert "3333333" in source_of(newest)


def test_a_file_may_be_edited_once_the_unit_is_made(tmp_path):
    path = tmp_path / "running.py"
    made = unit(load(path, "def one(): return 111\n").one)
    path.write_text("broken (")
    assert "111" in source_of(made)


def test_text_annotations_see_a_factory_s_locals():
    notebook = cell("""
        def make(dtype):
            @gpuqueue.unit
            def same(x: "dtype") -> "dtype":
                return x
            return same
        same = make(np.float32)
    """)
    copy = cloudpickle.loads(cloudpickle.dumps(notebook["same"]))
    assert copy.parameters[0].dtype == notebook["same"].program(frozenset()).outputs[0].dtype == "f4"
