"""Imports point down the list of layers, wherever in a file they stand."""

import ast
import graphlib
import re
import subprocess
import sys
import tomllib
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[1] / "gpuqueue"
LAYERS = ["cli", "service", "monitor", "cluster", "engine", "streams", "units", "core"]
# Within each of these folders, imports point from left to right.
SUBFOLDERS = {
    "units/translate": "python cpp passes syntax library builder source ir",
    "cluster": "processes client scheduler driver worker storage protocol transport policy",
    "engine": "sync gpu cpu python tuning native",
    "monitor": "terminal page state",
    "streams": "outputs shaped csv parquet columns stores",
}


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


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


@pytest.fixture(scope="module")
def imports():
    """The modules of ours that each module names."""
    paths = {module_name(path): path for path in PACKAGE.rglob("*.py")}

    def module_of(name):
        return name if name in paths or "." not in name else module_of(name.rpartition(".")[0])

    return {
        module: {
            module_of(name)
            for name in named_modules(
                path.read_text(encoding="utf-8"), module_name(path.with_name("__init__"))
            )
            if name.startswith("gpuqueue.") and name != "gpuqueue.__version__"
        }
        - {module}
        for module, path in paths.items()
    }


@pytest.mark.parametrize("folder", SUBFOLDERS)
def test_a_subfolder_imports_nothing_to_its_left(folder, imports):
    order = SUBFOLDERS[folder].split()
    assert {path.parent.name for path in PACKAGE.glob(f"{folder}/*/__init__.py")} == set(order)
    prefixes = [f"gpuqueue.{folder.replace('/', '.')}.{name}." for name in order]
    leftward = [
        (module, imported)
        for place, prefix in enumerate(prefixes)
        for module in imports
        for imported in imports[module]
        if module.startswith(prefix) and imported.startswith(tuple(prefixes[:place]))
    ]
    assert leftward == []


def test_no_modules_import_each_other(imports):
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) >= len(imports)


def test_the_translator_does_not_import_unit(imports):
    assert [name for name in imports if ".translate" in name and "gpuqueue.units.unit" in imports[name]] == []


def test_every_folder_is_installed():
    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text(encoding="utf-8"))
    folders = {module_name(path) for path in PACKAGE.rglob("__init__.py")}
    assert set(project["tool"]["setuptools"]["packages"]) == folders | {"gpuqueue.kernels"}


def test_importing_the_package_or_its_command_loads_nothing_slow():
    code = "import sys, gpuqueue, gpuqueue.cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"bokeh", "cupy", "dask", "distributed", "pandas"}.intersection(loaded.split()) == set()
