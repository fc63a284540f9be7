"""examples/ode.py, against SciPy's solve_ivp and closed forms."""

import functools
import math
import runpy
from pathlib import Path

import numpy as np
import ode
import pytest
from click.testing import CliRunner
from scipy.integrate import solve_ivp

from gpuqueue import TranslationError, WorkQueue
from tests.cluster.support import threaded_cluster


@pytest.fixture
def solve(compiled_device):
    return functools.partial(ode.solve, consume=WorkQueue(device=compiled_device).consume)


def scipys(slope, y0, end, p, method="DOP853", tolerance=1e-12, **options):
    return solve_ivp(slope, (0, end), y0, method, args=(p,), rtol=tolerance, atol=tolerance, **options)


def forced(t, y, p):
    return (p[0] * y[0] + math.cos(t),)


def test_van_der_pol_with_each_rows_own_start_and_end(solve):
    mu, end = np.geomspace(0.1, 30, 6), np.linspace(20, 3, 6)
    y0 = np.column_stack([np.linspace(1, 2, 6), np.zeros(6)])
    found = solve(ode.van_der_pol, y0, end, (mu,), rtol=1e-10, atol=1e-10)
    expected = [scipys(ode.van_der_pol, y0[at], end[at], (mu[at],)).y[:, -1] for at in range(6)]
    assert found.y == pytest.approx(np.array(expected), abs=1e-7)


@pytest.mark.parametrize("tolerance", [1e-4, 1e-8])
def test_it_takes_about_the_steps_of_scipys_rk45(solve, tolerance):
    found = solve(ode.van_der_pol, (2, 0), 20, (5,), rtol=tolerance, atol=tolerance)
    peer = scipys(ode.van_der_pol, (2, 0), 20, (5,), "RK45", tolerance)
    assert found.steps[0] == pytest.approx(peer.nfev / 6, rel=0.1)


def test_lorenz_at_saved_times(solve):
    rho, end, times = [0.5, 14, 28, 28], [3, 3, 3, 1.2], np.linspace(0, 3, 7)
    found = solve(ode.lorenz, (1, 1, 1), end, (10, rho, 8 / 3), times=times, rtol=1e-11, atol=1e-11)
    for at in range(4):
        peer = scipys(ode.lorenz, (1, 1, 1), end[at], (10, rho[at], 8 / 3), dense_output=True)
        reached = times <= end[at]
        assert found.saved[at, reached] == pytest.approx(peer.sol(times[reached]).T, abs=1e-7)
        assert np.isnan(found.saved[at, ~reached]).all()
        assert found.y[at] == pytest.approx(peer.y[:, -1], abs=1e-7)


def test_a_slope_that_depends_on_time(device):
    times = np.linspace(0, 4, 401 if device != "python" else 5)
    consume = WorkQueue(device=device).consume
    found = ode.solve(forced, [0], [4, 0], (-1,), times=times, rtol=1e-10, atol=1e-10, consume=consume)
    exact = (np.cos(times) + np.sin(times) - np.exp(-times)) / 2
    assert found.saved[0, :, 0] == pytest.approx(exact, abs=1e-8)
    assert found.y[1, 0] == found.saved[1, 0, 0] == 0


def test_a_stiff_row_fails_and_the_others_finish(solve):
    found = solve(ode.van_der_pol, (2, 0), 20, ([1, 1e6, 2],), max_steps=2_000)
    (failure,) = found.failures
    assert failure.index == 1 and "max_steps" in failure.message
    assert found.valid.tolist() == [True, False, True] and np.isnan(found.y[1]).all()
    assert found.y[[0, 2]].tolist() == solve(ode.van_der_pol, (2, 0), 20, ([1, 2],)).y.tolist()


def test_a_row_that_leaves_the_numbers_fails(solve):
    found = solve(forced, [1], 1, ([1, 200, math.nan],), times=[0.1])
    assert found.valid.tolist() == [True, False, False] and np.isnan(found.saved[1:]).all()
    assert "rescale" in found.failures[0].message


def test_a_slope_with_no_parameters(solve):
    found = solve(lambda t, y, p: (y[1], -y[0]), (0, 1), [1, 2], rtol=1e-10, atol=1e-10)
    assert found.y[:, 0] == pytest.approx(np.sin([1, 2]), abs=1e-8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"end": [1, -2]}, "an end time is -2"),
        ({"end": math.nan}, "an end time is nan"),
        ({"times": [1, 0.5]}, "rises"),
        ({"atol": 0}, "atol=0"),
        ({"parameters": (np.ones((2, 2)),)}, "1-D"),
        ({"parameters": np.array([1, 2])}, r"give a tuple, such as \(mu,\)"),
        ({"parameters": ([1, 2, 3],), "end": [1, 2]}, r"have \[1, 2, 3\] rows"),
        ({"y0": ()}, "give y0 as"),
        ({"y0": (2, 0, 0)}, "unpack"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises((ValueError, TranslationError), match=message):
        ode.solve(ode.van_der_pol, **{"y0": (2, 0), "end": 1, "parameters": (1,)} | change)


@pytest.mark.parametrize(
    ("slope", "y0", "cause"),
    [
        (forced, (1, 1), "one value for each component"),
        (lambda t, y, p: (t, t), (1,), "one value for each component"),
        (lambda t, y, p: (p[1],), (1,), "IndexError"),
    ],
)
def test_a_slope_that_does_not_fit_fails_every_row(solve, slope, y0, cause):
    found = solve(slope, y0, [1, 2], (1,))
    assert np.isnan(found.y).all() and [cause in failure.message for failure in found.failures] == [
        True,
        True,
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-o", "missing/out.npz"], "folder that exists"),
        (["-o", "out.csv"], "name a .npz file"),
        (["-o", "out.npz", "--rtol", "0"], "rtol=0"),
        (["--max-steps", "0"], "not in the range"),
    ],
)
def test_bad_usage_is_refused_before_the_sweeps(tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    outcome = CliRunner().invoke(ode.main, words, catch_exceptions=False)
    assert outcome.exit_code == 2 and message in outcome.output and "van der Pol" not in outcome.output
    assert not list(tmp_path.iterdir())


def test_the_sweeps_here_and_on_a_cluster(tmp_path):
    def sweep(name, *words):
        words = ["--rows", "50", "--max-steps", "3000", "--device", "cpu", "-o", str(tmp_path / name), *words]
        outcome = CliRunner().invoke(ode.main, words, catch_exceptions=False)
        assert outcome.exit_code == 0 and "failed, the first at mu" in outcome.output, outcome.output
        with np.load(tmp_path / name) as arrays:
            return dict(arrays)

    here = sweep("here.npz")
    with threaded_cluster() as cluster:
        np.testing.assert_equal(sweep("there.npz", "--scheduler", cluster.scheduler_address), here)
    peer = scipys(ode.lorenz, (1, 1, 1), 5, (10, here["rho"][10], 8 / 3), t_eval=here["times"])
    assert here["lorenz"][10] == pytest.approx(peer.y.T, abs=1e-3)


def test_the_manuals_pendulum(tmp_path):
    page = (Path(ode.__file__).parents[1] / "docs/examples-physics.md").read_text(encoding="utf-8")
    (tmp_path / "pendulum.py").write_text(page.partition("```py\n")[2].partition("```")[0])
    names = runpy.run_path(str(tmp_path / "pendulum.py"))
    peer = scipys(names["pendulum"], (3, 0), 10, (1,))
    assert names["found"].y[-1] == pytest.approx(peer.y[:, -1], abs=1e-6)
