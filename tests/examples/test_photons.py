"""examples/photons.py, against MCML's outputs, published tables and closed forms."""

import json
import math
from pathlib import Path

import numpy as np
import photons
import pytest
from click.testing import CliRunner
from photons_files import Layer, Run, read_mci
from photons_transport import simulate
from scipy.integrate import quad

from gpuqueue import WorkQueue
from tests.cluster.support import threaded_cluster

SKIN = Path(photons.__file__).with_name("skin.mci")
FATES = photons.TOTALS[1:]
SLAB = Layer(1, 10, 90, 0.75, 0.02)


def shine(device, *layers, count=10**6, seed=0, **changes):
    run = Run(count, 0.002, 0.002, 10, 50, 9, 1, layers, 1)._replace(**changes)
    return simulate(run, WorkQueue(device=device).consume, seed)[0]


def assert_near(figures, name, expected, slack=0.0):
    assert abs(figures[name] - expected) <= 4 * figures[f"{name}_error"] + slack, name


def assert_energy_is_kept(figures):
    assert sum(figures[name] for name in photons.TOTALS) == pytest.approx(1, abs=1e-5)
    assert sum(figures["absorbed_by_layer"]) == pytest.approx(figures["absorbed"], abs=1e-6)


def test_van_de_hulsts_slab(compiled_device):
    figures = shine(compiled_device, SLAB, count=4 * 10**6)
    assert_near(figures, "diffuse_reflectance", 0.09739)
    assert_near(figures, "transmittance", 0.66096)
    assert_energy_is_kept(figures)


def test_giovanellis_half_space(compiled_device):
    figures = shine(compiled_device, Layer(1.5, 10, 90, 0, 1e8), count=300_000)
    assert figures["specular"] == pytest.approx(0.04) and figures["transmittance"] == 0
    assert_near(figures, "diffuse_reflectance", 0.22, slack=2e-4)
    assert_energy_is_kept(figures)


@pytest.mark.parametrize(("name", "count"), [("three_layer.mci", 300_000), ("intralipid.mci", 3_000)])
def test_mcmls_stored_outputs(compiled_device, real_data, name, count):
    (run,) = read_mci(real_data / "photons" / name)
    count *= 100 if compiled_device == "gpu" else 1
    figures, _ = simulate(run._replace(photons=count), WorkQueue(device=compiled_device).consume)
    for stored in json.loads((real_data / "photons/answers.json").read_text())[name]:
        both = math.sqrt(1 + count / stored["photons"])  # MCML's run has its own error
        assert figures["specular"] == pytest.approx(stored["specular"], abs=1e-7)
        for fate in FATES:
            assert abs(figures[fate] - stored[fate]) <= 4 * both * figures[f"{fate}_error"], fate
        bound = 4 * both * figures["absorbed_error"] + 1e-4
        assert figures["absorbed_by_layer"] == pytest.approx(stored["absorbed_by_layer"], abs=bound)


def test_the_python_device_agrees():
    compiled, plain = (shine(device, SLAB._replace(n=1.4), count=300) for device in ("cpu", "python"))
    assert [plain[name] for name in FATES] == pytest.approx([compiled[name] for name in FATES], abs=1e-5)


def test_standard_errors_match_the_spread_between_seeds(compiled_device):
    runs = [shine(compiled_device, SLAB._replace(n=1.4), count=2_000, seed=seed) for seed in range(100)]
    for name in FATES:
        spread = np.std([figures[name] for figures in runs], ddof=1)
        assert runs[0][f"{name}_error"] == pytest.approx(spread, rel=0.25)


def test_a_pure_absorber_follows_beers_law(compiled_device):
    figures = shine(compiled_device, Layer(1, 50, 0, 0, 0.01), Layer(1, 50, 0, 0, 0.01))
    assert_near(figures, "transmittance", math.exp(-1))
    expected = -np.diff(np.exp(-50 * 0.002 * np.arange(11))) / 0.002
    assert figures["grids"]["A_z"] == pytest.approx(expected, rel=0.025)
    assert figures["grids"]["A_rz"][0] == pytest.approx(expected / (math.pi * 0.002**2), rel=0.025)
    assert not figures["grids"]["A_rz"][1:].any()


@pytest.mark.parametrize("panes", [1, 2])
def test_panes_of_glass_follow_stokes(compiled_device, panes):
    glass, air = Layer(1.5, 0, 0, 0, 0.1), Layer(1, 0, 0, 0, 0.1)
    figures = shine(compiled_device, *[glass, air, glass][: 2 * panes - 1])
    assert_near(figures, "transmittance", 0.96 / (1 + (2 * panes - 1) * 0.04))
    assert figures["absorbed"] == 0
    assert_energy_is_kept(figures)


def test_glass_that_matches_the_tissue_changes_no_total(compiled_device):
    tissue, glass = SLAB._replace(n=1.4), Layer(1.4, 0, 0, 0, 0.3)
    bare, covered = shine(compiled_device, tissue), shine(compiled_device, glass, tissue, glass, seed=1)
    assert covered["specular"] == pytest.approx(bare["specular"])
    for name in FATES:
        assert_near(covered, name, bare[name], slack=2 * bare[f"{name}_error"])
    assert covered["absorbed_by_layer"][[0, 2]].tolist() == [0, 0]


def test_single_scattering_has_the_phase_functions_angles_and_radii(compiled_device):
    """A thin sheet scatters 1 photon in 100, and a gap of 1 cm turns their angles into radii."""
    g, depth, sheet = 0.5, 0.01, Layer(1, 0, 1e4, 0.5, 1e-6)
    grids = shine(compiled_device, sheet, Layer(1, 0, 0, 0, 1), count=10**7, dr=0.25, nr=6)["grids"]

    def share(low, high):
        def density(a):
            return depth * math.sin(a) * (1 - g * g) / (2 * (1 + g * g - 2 * g * math.cos(a)) ** 1.5)

        return quad(density, low, high)[0]

    angles, radii = np.arange(10) * grids["da"], np.arange(6) * 0.25
    for at in range(1, 5):
        low, high = angles[at : at + 2]
        solid_angle = 2 * math.pi * (math.cos(low) - math.cos(high))
        assert grids["Tt_a"][at] * solid_angle == pytest.approx(share(low, high), rel=0.06)
        assert grids["Rd_a"][at] * solid_angle == pytest.approx(share(np.pi - high, np.pi - low), rel=0.2)
        area = math.pi * (radii[at + 1] ** 2 - radii[at] ** 2)
        assert grids["Tt_r"][at] * area == pytest.approx(share(*np.arctan(radii[at : at + 2])), rel=0.06)
    projected = -math.pi * np.diff(np.cos(angles) ** 2)
    assert grids["Tt_ra"] @ projected == pytest.approx(grids["Tt_r"], rel=0.005)


def command(*words, status=0):
    outcome = CliRunner().invoke(photons.main, list(map(str, words)), catch_exceptions=False)
    assert outcome.exit_code == status, outcome.output
    return outcome.output


def test_the_command_writes_each_run_and_a_plot(compiled_device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = SKIN.read_text().partition("# number of runs")[2]
    Path("two.mci").write_text(f"1.0\n2{run}{run}")
    command("two.mci", "--photons", "2e3", "-o", "out.json", "--plot", "out.png", "--device", compiled_device)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.json", "out.png", "two.mci"]
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")
    first, second = json.loads(Path("out.json").read_text())
    assert (first["version"], first["photons"], np.shape(first["grids"]["A_rz"])) == (1, 2000, (60, 150))
    assert first["absorbed"] != second["absorbed"]
    assert sum(first[name] for name in photons.TOTALS) == pytest.approx(1, abs=1e-4)


def test_a_cluster_gives_one_devices_answer(tmp_path):
    words = SKIN, "--photons", 2_000, "--device", "cpu", "-o"
    command(*words, tmp_path / "here.json")
    with threaded_cluster() as cluster:
        command(*words, tmp_path / "there.json", "--scheduler", cluster.scheduler_address)
    (here,), (there,) = (json.loads((tmp_path / name).read_text()) for name in ("here.json", "there.json"))
    assert np.array(there["grids"]["A_rz"]) == pytest.approx(np.array(here["grids"]["A_rz"]), rel=1e-9)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([SKIN, "-o", "missing/out.json"], "folder that exists"),
        ([SKIN, "-o", "out.json", "--plot", "out.xyz"], ".png"),
        ([SKIN, "-o", "out.json", "--photons", "0"], "whole number"),
        ([SKIN, "-o", "out.json", "--photons", "1,000"], "1,000 is no count"),
        (["new.mci", "-o", "out.json"], "MCML 2.0"),
    ],
)
def test_bad_usage_is_refused_before_the_run(tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    Path("new.mci").write_text("mcmli2.0\n")
    assert message in command(*words, status=2)
    assert not Path("out.json").exists()
