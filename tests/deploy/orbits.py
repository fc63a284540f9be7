"""The main job, examples/orbits.py, on orbits whose answers need no integration."""

import math

import pyarrow.parquet as pq
import pytest

YEAR_DAYS = 2 * math.pi / 0.01720209895
# A circle, and an ellipse with a = 1 at its far end and back at its near one.
BODIES = f"name,q,e,days\n007,2,0,100\nfar,0.5,0.5,{YEAR_DAYS / 2}\nnear,0.5,0.5,{YEAR_DAYS}\n"


def assert_right_distances(path):
    assert pq.read_table(path).to_pydict() == {
        "name": ["007", "far", "near"],
        "distance": pytest.approx([2.0, 1.5, 0.5], rel=1e-6),
    }
