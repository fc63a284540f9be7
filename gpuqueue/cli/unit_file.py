"""Loads the unit that FILE.py:NAME names."""

from __future__ import annotations

import sys
import traceback
from pathlib import Path
from types import FunctionType, ModuleType

from gpuqueue.core.errors import InputError, TranslationError
from gpuqueue.units.cuda_unit import CudaUnit
from gpuqueue.units.unit import Unit, as_unit
from gpuqueue.units.wrapper import unwrap

_MODULE_NAME = "gpuqueue_unit_file"  # not __main__, so the file's own script stays unrun


def unit_path(target: str) -> Path:
    return Path(target.rpartition(":")[0] or target)


def load_unit(target: str, **limits: int | None) -> Unit | CudaUnit:
    """Those of the `limits` that are not None take the place of the unit's own."""
    path, name = unit_path(target), target.rpartition(":")[2] if ":" in target else ""
    module = _run_file(path)
    if isinstance(unwrap(found := vars(module).get(name)), FunctionType | CudaUnit):
        unit, given = as_unit(found), {key: limit for key, limit in limits.items() if limit is not None}
        return unit.with_limits(**given) if given and isinstance(unit, Unit) else unit
    choices = [
        key
        for key, value in vars(module).items()
        if isinstance(value, Unit | CudaUnit)
        or (isinstance(unwrap(value), FunctionType) and value.__module__ == _MODULE_NAME)
    ]
    problem = f"{path} has no function {name!r}" if name else f"{target} names no function"
    if not choices:
        raise InputError(f"{problem}; define one with def")
    raise InputError(f"{problem}; write {path}:NAME, where NAME is one of {', '.join(choices)}")


def _run_file(path: Path) -> ModuleType:
    if path.suffix != ".py":
        raise InputError(f"{str(path)!r} is not a Python file; name the unit first, as FILE.py:NAME")
    try:
        text = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; name the unit as FILE.py:NAME") from None
    try:
        # From the text, since Python's cached bytecode misses an edit made within the same second.
        code = compile(text, str(path), "exec", dont_inherit=True)
    except SyntaxError as error:
        column = (error.offset or 1) - 1
        raise TranslationError(error.msg, str(path), error.lineno or 1, column, error.text or "") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise InputError(
            f"Python cannot compile {path} ({error!r}); check that it is Python source"
        ) from None
    module = sys.modules[_MODULE_NAME] = ModuleType(_MODULE_NAME)
    module.__file__ = str(path)
    # Last, so that a neighbour such as queue.py hides nothing that Dask imports.
    sys.path.append(str(path.resolve().parent))
    try:
        exec(code, vars(module))
    except TranslationError:
        raise
    except (Exception, SystemExit) as error:
        frame = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)][-1]
        raise InputError(
            f"{path}:{frame.lineno}: loading the file raised {type(error).__name__}: {error}"
            f"\n    {frame.line}"
        ) from None
    return module
