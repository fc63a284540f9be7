import pytest
import xarray as xr

import gpuqueue
from tests.examples.scripts import load_script

pytest.importorskip("scipy")
pytest.importorskip("matplotlib")
example = load_script("curve_fit")


def test_the_fits_are_scipys_and_keep_the_coordinates(compiled_device):
    cube = example.noisy_cube(140)
    fits = gpuqueue.map(example.fit_decay, cube, device=compiled_device).compute()
    assert example.largest_difference(cube, fits) < 1e-6
    xr.testing.assert_identical(fits.coords, cube.drop_dims("time").coords)


def test_the_script_draws_its_picture(tmp_path, capsys):
    example.main(["--side", "8", "--picture", str(tmp_path / "fits.png")])
    assert (tmp_path / "fits.png").read_bytes().startswith(b"\x89PNG")
    assert "difference from SciPy" in capsys.readouterr().out
