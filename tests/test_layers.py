"""Imports point down the list of layers, wherever in a file they stand."""

import ast
import re
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[1] / "gpuqueue"
LAYERS = ["cli", "service", "monitor", "cluster", "engine", "streams", "units", "core"]


def named_modules(text, package):
    """Each module that is imported, or is named by a string, as for `import_module` or `python -m`."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Constant) and re.match(
            rf"gpuqueue\.({'|'.join(LAYERS)})\b", str(node.value)
        ):
            yield node.value


def upward_imports(text, layer, package):
    # Any other name of the package itself, such as gpuqueue.Service, could come from any layer.
    allowed = {*LAYERS[LAYERS.index(layer) :], "__version__"}
    modules = [name for name in named_modules(text, package) if name.startswith("gpuqueue.")]
    return [name for name in modules if name.split(".")[1] not in allowed]


def test_every_module_is_in_a_layer():
    tops = {path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")}
    assert tops == {*LAYERS, "__init__", "__main__"}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_nothing_above_it(layer):
    found = {}
    for path in [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]:
        package = ".".join(path.parent.relative_to(PACKAGE.parent).parts)
        if upward := upward_imports(path.read_text(encoding="utf-8"), layer, package):
            found[path] = upward
    assert found == {}


@pytest.mark.parametrize(
    "text",
    [
        "import gpuqueue.cluster.job",
        "from gpuqueue import Service",
        "from ..monitor import page",
        "def late():\n    from gpuqueue.cli.main import main",
        "if TYPE_CHECKING:\n    from gpuqueue.service import Service",
        "import_module('gpuqueue.cluster.driver')",
    ],
)
def test_an_upward_import_is_seen(text):
    assert len(upward_imports(text, "engine", "gpuqueue.engine")) == 1


def test_importing_the_package_or_its_command_loads_nothing_slow():
    code = "import sys, gpuqueue, gpuqueue.cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"bokeh", "cupy", "dask", "distributed", "pandas"}.intersection(loaded.split()) == set()
