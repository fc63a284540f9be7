import numpy as np
import pytest

from gpuqueue import CompileError, CudaUnit, DeviceError, InputError, Tally
from tests.units.running import consume

HALVINGS = """
struct Halvings {
  i64 value;
  int count;
  GPUQUEUE_FN bool start(const Args& args, Item& item) {
    value = args.n[item.row];
    count = 0;
    if (value < 1) return item.fail(0);
    return value > args.floor[item.row];
  }
  GPUQUEUE_FN bool step(const Args& args, Item& item) { return ++count, (value /= 2) > args.floor[item.row]; }
  GPUQUEUE_FN void finish(const Args& args, Item& item) {
    args.result[item.row] = count;
    args.total.add(item, 0, count);
  }
};  // no start_child here \\"""
PARAMETERS = {"n": int, "floor": int, "total": Tally[int]}
UNIT = CudaUnit(HALVINGS, "Halvings", PARAMETERS, returns=np.int32, errors=["n must be positive"])
RUN = {"stream": {"n": [1, 8, 0, 100]}, "constants": {"floor": 1, "total": [0]}}


def test_a_struct_runs_with_the_user_s_field_names(compiled_device):
    result = consume(compiled_device, UNIT, on_error="skip", **RUN)
    assert result["Halvings"].tolist() == [0, 3, None, 6]
    assert result["total"].tolist() == [9]
    assert result.failures[0].message == "n must be positive"


def test_the_python_device_refuses_it():
    with pytest.raises(DeviceError, match="use 'cpu' or 'gpu'"):
        consume("python", UNIT, **RUN)


def test_a_compile_error_gives_the_line_of_the_user_s_text():
    with pytest.raises(CompileError, match=r"Broken\.cu:2"):
        consume("cpu", CudaUnit("struct Broken {\n  nonsense value;\n};", "Broken"), 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "A; int b"}, "not a C\\+\\+ name"),
        ({"parameters": {"x y": int}}, "not a C\\+\\+ name"),
        ({"parameters": {"x": str}}, "parameter 'x' cannot be a str"),
        ({"parameters": {"x": int}, "returns": {"x": int}}, "both a parameter and an output"),
        ({"returns": list}, "output 'A' cannot be"),
        ({"errors": "one"}, "must be a list"),
        ({"source": "bool start_child();", "returns": int}, "spawns, so it cannot have outputs"),
    ],
)
def test_bad_declarations_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        CudaUnit(**{"source": "", "name": "A"} | arguments)
