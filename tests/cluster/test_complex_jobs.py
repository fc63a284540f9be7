"""Complex numbers on their way into a job and out of it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import gpuqueue
from gpuqueue import Atomic, InputError, Tally, TranslationError
from gpuqueue.cli.values import parse_constants, parse_grid
from gpuqueue.cluster.protocol import events
from tests.cluster.support import job_events
from tests.units.running import consume

Z = np.array([1 + 2j, 0, -0.5j, 4])
INVERSES = [0.2 - 0.4j, None, 2j, 0.25]


def inverse(z: complex) -> complex:
    return 1 / z


def turn(z: np.complex64, by: complex, few: Tally[complex], many: Tally[np.complex64]):
    few[gpuqueue.index() % 2] += z * by
    many[gpuqueue.index() % 3, -1] -= z
    many[0, 0] += 1
    return z * by


def turned(z):
    constants = {"by": 1j, "few": [1j, 0], "many": np.zeros((3, 40))}
    many = np.zeros((3, 40), complex)
    many[:, -1], many[0, 0] = [-z[k::3].sum() for k in range(3)], len(z)
    few = np.array([1j + 1j * z[::2].sum(), 1j * z[1::2].sum()])
    return constants, {"turn": (z * 1j).astype(np.complex64), "few": few, "many": many}


def assert_same_arrays(result, expected):
    for name, wanted in expected.items():
        np.testing.assert_array_equal(result[name], wanted, strict=True)


def test_columns_constants_and_tallies(device):
    z = np.arange(500) * (1 - 2j)
    constants, expected = turned(z)
    assert_same_arrays(consume(device, turn, {"z": z}, constants=constants), expected)


def test_a_grid_yields_and_spawns(device):
    def roots(z: complex, x: float) -> Iterator:
        yield x
        yield z * x

    def halve(z: complex, step: np.complex64, total: Tally[complex]):
        total[0] += z
        if abs(z) > 1:
            gpuqueue.spawn(z=z * step)

    assert consume(device, roots, gpuqueue.grid(z=[1j, 2], x=[3.0]))["roots"].tolist() == [3, 3j, 3, 6]
    result = consume(device, halve, {"z": [4]}, constants={"step": 0.5j, "total": [0]})
    assert result["total"].tolist() == [4 + 2j - 1]


def test_a_checkpoint_holds_them(service, tmp_path):
    z = np.arange(3000) * (1 - 2j)
    constants, expected = turned(z)
    for items_done in (0, len(z)):
        future = service.submit(turn, {"z": z}, constants=constants, checkpoint=tmp_path)
        assert_same_arrays(future.result(), expected)
        assert job_events(future, events.JobStarted)[0].items_done == items_done
    with pytest.raises(InputError, match="constant 'by'"):
        service.submit(turn, {"z": z}, constants=constants | {"by": 2j}, checkpoint=tmp_path).result()


def test_each_output_format_holds_them(service, tmp_path):
    for name in ("out.csv", "out.parquet", "out.npy"):
        service.submit(inverse, {"z": Z}, output=tmp_path / name, keep=["z"], on_error="skip").result()
    assert (tmp_path / "out.csv").read_text().splitlines()[:3] == [
        "z_real,z_imag,inverse_real,inverse_imag",
        "1,2,0.2,-0.4",
        "0,0,,",
    ]
    stored = pq.read_table(tmp_path / "out.parquet")["inverse"].to_pylist()
    assert [row and complex(**row) for row in stored] == INVERSES
    records = np.load(tmp_path / "out.npy")
    np.testing.assert_array_equal(records["z"], Z, strict=True)
    assert [None if np.isnan(z) else z for z in records["inverse"]] == INVERSES

    def again(inverse: complex):
        return inverse

    read_back = consume("cpu", again, tmp_path / "out.parquet", on_error="skip")
    assert read_back["again"].tolist() == INVERSES


def test_arrays_of_them_are_written_and_read_back(service, tmp_path):
    def powers(z: complex):
        return np.array([z, 1 / z])

    def last(powers: gpuqueue.Ragged[complex]):
        return powers[-1]

    for name in ("out.csv", "out.parquet", "out.npy"):
        service.submit(powers, {"z": Z}, output=tmp_path / name, on_error="skip").result()
    assert (tmp_path / "out.csv").read_text().splitlines()[:2] == [
        "powers_0_real,powers_0_imag,powers_1_real,powers_1_imag",
        "1,2,0.2,-0.4",
    ]
    assert np.load(tmp_path / "out.npy")[[0, 3]].tolist() == [[1 + 2j, 0.2 - 0.4j], [4, 0.25]]
    assert consume("cpu", last, tmp_path / "out.parquet", on_error="skip")["last"].tolist() == INVERSES


def test_results_and_inputs_of_other_libraries(tmp_path):
    np.save(tmp_path / "z.npy", Z.astype(">c8"))
    pd.DataFrame({"z": Z}).to_csv(tmp_path / "z.csv")
    for stream in (
        tmp_path / "z.npy",
        tmp_path / "z.csv",
        pd.DataFrame({"z": Z}),
        {"z": [1 + 2j, None, -0.5j, 4]},
    ):
        result = consume("cpu", inverse, stream, on_error="skip")
        assert result["inverse"].tolist() == INVERSES
    assert result.to_pandas()["inverse"].isna().tolist() == [False, True, False, False]
    assert result.to_arrow()["inverse"].to_pylist()[:2] == [{"real": 0.2, "imag": -0.4}, None]


def test_they_are_read_as_people_write_them(tmp_path):
    def same(z: complex):
        return z

    texts = {
        "1,5-2i": 1.5 - 2j,
        "1e+3j": 1e3j,
        "-j": -1j,
        "(2 + 1e-2J)": 2 + 0.01j,
        "7": 7,
        "": None,
        "i": 1j,
    }
    (path := tmp_path / "z.csv").write_text(
        "".join(f"{text};0\n" for text in ("z", *texts)).replace("0", "n", 1)
    )
    assert consume("cpu", same, path, on_error="skip")["same"].tolist() == list(texts.values())
    path.write_text("z\n1j\n1+2\n")
    with pytest.raises(InputError, match=r"line 3: column 'z' holds '1\+2'"):
        consume("cpu", same, path)
    parameters = gpuqueue.unit(turn).parameters
    assert parse_constants(["by=1-2j", "few=[1j,2]"], parameters) == {"by": 1 - 2j, "few": [1j, 2]}
    assert consume("cpu", same, parse_grid(["z=1+2j,3"], parameters))["same"].tolist() == [1 + 2j, 3]


def test_what_would_be_lost_or_has_no_meaning_is_refused():
    def shared(cells: Atomic[complex]):
        pass

    def largest(cells: Tally[complex]):
        cells.max(0, 1j)

    constants = turned(Z)[0]
    with pytest.raises(InputError, match=r"1e\+300 in row 1, which is too large for float32"):
        consume("cpu", turn, {"z": np.array([1, 1e300j])}, constants=constants)
    with pytest.raises(InputError, match="constant 'by' is '1j', which is text"):
        consume("cpu", turn, {"z": Z}, constants=constants | {"by": "1j"})
    with pytest.raises(TranslationError, match="complex Atomic; use a Tally"):
        consume("cpu", shared, 1, constants={"cells": [0]})
    with pytest.raises(TranslationError, match="no order"):
        consume("cpu", largest, 1, constants={"cells": [0]})
