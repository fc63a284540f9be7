"""Runs units on the python device and on another, and compares all that can be seen."""

import dataclasses
import itertools
import linecache
import textwrap

import numpy as np

from gpuqueue.core.options import QueueOptions, RunOptions
from gpuqueue.engine.devices import open_engine
from gpuqueue.engine.gpu.nvrtc import compile_cubin
from gpuqueue.engine.gpu.source import kernel_source
from gpuqueue.engine.work_queue import WorkQueue
from gpuqueue.streams.open import open_stream
from gpuqueue.units.prepare import prepare
from gpuqueue.units.unit import as_unit

IMPORTS = """\
import math
import numpy as np
import gpuqueue
from typing import NamedTuple
from gpuqueue import Array, Atomic, Ragged, Tally
"""

# Odd rows suspend at every chance. The call is real, so that no local survives it by luck.
_RESTLESS = """
struct Unit : Plain {
  template <class... Which> __attribute__((noinline)) bool step(const Args& args, Item& item, Which... loop) {
    Item seen = item;
    if (item.row & 1) seen.suspend_steps = -(1 << 20);
    const bool again = Plain::step(args, seen, loop...);
    seen.suspend_steps = item.suspend_steps;
    item = seen;
    return again;
  }
};
"""
_cells = itertools.count()


def cell(text, namespace=None, name=None):
    """Runs `text` as a notebook does: its lines are in linecache, under a name that is no file."""
    if namespace is None:
        namespace = {"__name__": "__main__"}
        exec(IMPORTS, namespace)
    text, name = textwrap.dedent(text).lstrip("\n"), name or f"<cell-{next(_cells)}>"
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    exec(compile(text, name, "exec", dont_inherit=True), namespace)
    return namespace


def consume(device, unit, stream, **options):
    """One fixed queue, so that a GPU compiles each unit once."""
    return WorkQueue(device=device, kind="threads").consume(unit, stream, **options)


def source_of(unit, *columns):
    return as_unit(unit).program(frozenset(columns)).source


def cubin_bytes(unit, *columns, kind="threads"):
    """NVRTC needs no GPU, so this finds the code that only g++ takes."""
    program = as_unit(unit).program(frozenset(columns))
    return compile_cubin(kernel_source(program, kind)).stat().st_size


def consume_restlessly(unit, stream, constants=None, **options):
    unit = as_unit(unit)
    source = open_stream(stream, unit.parameters, frozenset(constants or ()))
    work = prepare(unit, source.column_names, constants, RunOptions(**options))
    text = work.program.source.replace("struct Unit {", "struct Plain {") + _RESTLESS
    work = dataclasses.replace(work, program=dataclasses.replace(work.program, source=text))
    return work.result(open_engine("cpu").run(work, source.read(0, source.count), QueueOptions()))


def causes(result):
    """The kind of each failure, by index."""
    return {failure.index: failure.message.partition(":")[0].partition(",")[0] for failure in result.failures}


def assert_same(actual, expected, rtol=0.0):
    assert causes(actual) == causes(expected)
    np.testing.assert_array_equal(actual.valid, expected.valid)
    assert list(actual) == list(expected)
    for name in expected:
        got, wanted = np.ma.getdata(actual[name]), np.ma.getdata(expected[name])
        assert got.dtype == wanted.dtype
        if rtol and wanted.dtype.kind in "fc":
            np.testing.assert_allclose(got, wanted, rtol=rtol, atol=rtol, err_msg=name)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=name)
    for figure in ("steps", "steps_max", "spawned", "failed"):
        assert getattr(actual.stats, figure) == getattr(expected.stats, figure), figure


def agree(device, unit, stream, rtol=0.0, **options):
    """The result on `device`, once it is seen to be the python device's."""
    options = {"on_error": "skip", **options}
    result = consume(device, unit, stream, **options)
    assert_same(result, consume("python", unit, stream, **options), rtol)
    return result
