import pytest

from gpuqueue.cli import doctor
from gpuqueue.engine.gpu.nvrtc import compile_cubin


def test_show_prints_source_that_compiles(gpuqueue):
    source = gpuqueue("show units.py:divide --kind warps").stdout
    assert "queues/warps.cuh" in source
    assert gpuqueue("show units.py:divide --kind warps --set a=1").stdout != source
    pytest.importorskip("cupy")
    assert compile_cubin(source).stat().st_size > 0


def test_show_translates_for_the_shapes_that_are_set(gpuqueue):
    short, long = (gpuqueue(f"show units.py:weigh --set weights=zeros:{rows}").stdout for rows in (8, 800))
    assert "weights_.shape[" in long and "weights_.shape[" not in short


def test_a_unit_file_may_import_its_neighbour(gpuqueue, folder):
    (folder / "lib").mkdir()
    (folder / "lib/neighbour_of_unit.py").write_text("def shift(a):\n    return a + 987654\n")
    (folder / "lib/unit.py").write_text(
        "from neighbour_of_unit import shift\ndef f(a: int):\n    return shift(a)\n"
    )
    assert "987654" in gpuqueue("show lib/unit.py:f").stdout


def test_doctor_runs_a_trial_and_passes_on_the_remedy(gpuqueue, monkeypatch):
    monkeypatch.setattr(doctor, "gpu_problem", lambda: "the driver is old; install a newer one")
    printed = gpuqueue("doctor").stdout
    assert "not usable: the driver is old; install a newer one" in printed
    assert "Units would run on: " in printed and "gave Python's answers" in printed
