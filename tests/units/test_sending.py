"""A script's or a notebook's unit runs in another process, as inside a Dask task."""

import subprocess
import sys
import warnings

import cloudpickle
import pytest

from tests.units.running import cell, consume, source_of

SCRIPT = """
import dask.array as da, numpy as np, gpuqueue
from distributed import Client

def twice(x): return 2 * x
def plain(x: float): return twice(x)
@gpuqueue.unit
def decorated(x: float): return twice(x) + 1

def run(unit):
    def block(x):
        return gpuqueue.WorkQueue(device="python").consume(unit, {"x": x})[unit.__name__]
    return da.ones(4, chunks=2).map_blocks(block, meta=np.empty(0)).sum().compute()

if __name__ == "__main__":
    with Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        print(run(plain), run(decorated))
"""


def run_python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, check=True, **options).stdout


def test_a_script_s_unit_runs_inside_a_distributed_task(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    assert run_python(tmp_path / "script.py").split() == [b"8.0", b"12.0"]


def test_a_notebook_s_unit_brings_its_cells_along():
    notebook = cell("def inverse(x): return 1 / x", name="<first>")
    cell("def unrelated(): return 'not for workers'", notebook)
    cell("HELPERS = {'f': inverse}\n@gpuqueue.unit\ndef half(x: float): return HELPERS['f'](x)", notebook)
    sent = cloudpickle.dumps(cloudpickle.loads(cloudpickle.dumps(notebook["half"])))  # through a scheduler
    assert b"not for workers" not in sent
    worker = (
        "import gpuqueue, pickle, sys; unit = pickle.load(sys.stdin.buffer);"
        "result = gpuqueue.WorkQueue(device='python').consume(unit, {'x': [2.0, 0.0]}, on_error='skip');"
        "print(result['half'][0], result.failures[0].message)"
    )
    answer = run_python("-c", worker, input=sent).decode()
    assert answer.startswith("0.5 ZeroDivisionError")
    assert "<first>:1: def inverse" in answer


FACTORY = "def make(rate):\n    def {}(x: float): return x * rate\n    return {}"


def test_a_unit_that_keeps_being_compiled_warns_once():
    make = cell(FACTORY.format("swept", "swept"))["make"]
    with pytest.warns(RuntimeWarning, match="'rate' keeps changing; .* constants") as caught:
        answers = [consume("python", make(rate), {"x": [2.0]})["swept"][0] for rate in range(12)]
    assert (len(caught), answers) == (1, list(range(0, 24, 2)))


def test_a_unit_that_is_made_again_with_the_same_values_does_not_warn():
    make = cell(FACTORY.format("steady", "steady"))["make"]
    with warnings.catch_warnings(action="error"):
        assert len({source_of(make(rate % 2), "x") for rate in range(12)}) == 2
