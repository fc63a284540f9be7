"""examples/orbits.py, against Kepler's equation."""

import math
from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from examples import orbits
from gpuqueue import WorkQueue
from tests.cli.processes import finish, started


@pytest.fixture(scope="module")
def answers(real_data):
    return pyarrow.csv.read_csv(real_data / "tables/small_bodies_answers.csv.gz")


def far_off(distances, answers):
    errors = np.abs(distances / answers["r_au"].to_numpy() - 1)
    return [answers["name"][at].as_py() for at in np.flatnonzero(~(errors < 3e-5))]


def test_half_an_ellipse_ends_at_aphelion():
    half_year = math.pi / orbits.GAUSS_K
    assert orbits.distance(0.5, 0.5, -half_year) == pytest.approx(1.5, rel=1e-8)


def test_the_jpl_table(compiled_device, real_data, answers):
    path = real_data / "tables/small_bodies.csv"
    result = WorkQueue(device=compiled_device).consume(orbits.distance, path)
    (outlier,) = far_off(result["distance"], answers)
    assert "2018 W3" in outlier
    assert result.stats.steps == answers["rkn4_steps"].to_numpy().sum()
    sample = pyarrow.csv.read_csv(path).to_pylist()[::500]
    assert result["distance"][::500].tolist() == [orbits.distance(r["q"], r["e"], r["days"]) for r in sample]


def test_the_jpl_table_through_the_command(compiled_device, real_data, answers, tmp_path):
    unit, output = f"{Path(orbits.__file__)}:distance", tmp_path / "distances.parquet"
    options = ["-o", output, "--keep", "name", "--device", compiled_device]
    with started("run", unit, real_data / "tables/small_bodies.csv", *options) as process:
        printed = finish(process, 0)
    assert all(word in printed for word in (compiled_device, "queue", "items/s"))
    assert ("lanes busy" in printed) == (compiled_device == "gpu")
    table = pq.read_table(output)
    assert table["name"].equals(answers["name"])
    assert len(far_off(table["distance"].to_numpy(), answers)) == 1
