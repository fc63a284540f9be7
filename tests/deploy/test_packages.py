"""Each way to install gpuqueue, outside the checkout.

They borrow this environment's dependencies, and so need no network. .ci/check-wheel installs them afresh.
"""

import os
import shlex
import shutil
import site
import sys
import venv
from pathlib import Path

import pytest

from tests.deploy.orbits import BODIES, assert_right_distances
from tests.deploy.support import ROOT, activated, need, run

OFFLINE = {
    "PIP_NO_INDEX": "1",
    "PIP_NO_DEPS": "1",
    "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this one backwards
    "PIP_IGNORE_INSTALLED": "1",
    "PIP_NO_CACHE_DIR": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the project, since a build writes beside its source."""
    pytest.importorskip("setuptools", "70.1")
    pytest.importorskip("pip")
    copy = tmp_path_factory.mktemp("source")
    for name in ("gpuqueue", "kernels", "examples", "deploy", "docs", "tests", "benchmarks"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "MANIFEST.in", "Makefile"):
        shutil.copy(ROOT / name, copy)
    return copy


@pytest.fixture(scope="module")
def built(source, tmp_path_factory):
    """The sdist, and the wheel that is built from it."""
    pytest.importorskip("build.__main__")
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source, cwd=folder)
    return folder


class Environment:
    def __init__(self, folder):
        self.folder = folder
        venv.create(folder / "venv", symlinks=True)
        (self.packages,) = (folder / "venv").glob("lib/*/site-packages")
        # Python reads no .pth file in a folder added like this, so an editable gpuqueue stays out of sight.
        (self.packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
        self.variables = activated(folder / "venv" / "bin" / "python", PYTHONPATH="", **OFFLINE)

    def __call__(self, *words, cwd=None):
        return run(*words, cwd=cwd or self.folder, env=self.variables)

    def assert_is_whole(self, source):
        installed = self.packages / "gpuqueue"
        assert files(installed) == files(source / "gpuqueue") | {
            Path("kernels", path) for path in files(source / "kernels")
        }
        assert not (self.packages / "kernels").exists()

    def assert_runs_the_main_job(self, source):
        (self.folder / "bodies.csv").write_text(BODIES)
        unit = f"{source}/examples/orbits.py:distance"
        self(self.folder / "venv/bin/gpuqueue", "run", unit, "bodies.csv", "-o", "out.parquet", "--keep=name")
        assert_right_distances(self.folder / "out.parquet")


def files(folder):
    return {path.relative_to(folder) for path in folder.rglob("*.*") if path.suffix != ".pyc"}


def git_url(source):
    need("git")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in ("init", "add .", "commit --message=all"):
        run(*git, *command.split(), cwd=source, env={"PATH": os.environ["PATH"]})
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("kind", ["whl", "tar.gz", "git"])
def test_a_package_is_whole_and_runs_the_main_job(kind, source, built, tmp_path):
    (package,) = [git_url(source)] if kind == "git" else built.glob(f"*.{kind}")
    environment = Environment(tmp_path)
    environment("python", "-m", "pip", "install", "--no-compile", package)
    environment.assert_is_whole(source)
    environment.assert_runs_the_main_job(source)


def test_the_dockerfiles_install_and_command_run_outside_a_container(source, tmp_path):
    steps = pytest.importorskip("dockerfile").parse_file(str(ROOT / "deploy/docker/Dockerfile"))
    assert {step.cmd for step in steps} == {"FROM", "RUN", "ARG", "WORKDIR", "COPY", "ENV", "USER", "CMD"}
    last = {step.cmd: step.value for step in steps}
    assert last["USER"] == ("1000:1000",)  # by number, so that Kubernetes can tell that it is not root

    context = (ROOT / "deploy/docker/Dockerfile.dockerignore").read_text().split()
    (image := tmp_path / "src").mkdir()
    for *names, target in (step.value for step in steps if step.cmd == "COPY"):
        for name in names:
            assert f"!{name}" in context
            (shutil.copytree if (source / name).is_dir() else shutil.copy)(source / name, image / target)
    environment = Environment(tmp_path)
    (install,), (argument,) = last["RUN"], last["ARG"]
    assert shlex.split(install)[0] == "pip"
    environment("sh", "-c", f"{argument}; python -m {install} --no-compile", cwd=image)
    environment.assert_is_whole(source)
    report = environment(*last["CMD"])
    assert str(environment.packages) in report and "gave Python's answers" in report
