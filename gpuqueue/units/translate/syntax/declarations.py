"""Translates the statements that compute nothing: `import`, `global` and `with np.errstate`."""

from __future__ import annotations

import ast
import importlib
from collections.abc import Mapping

import numpy as np

from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import from_python
from gpuqueue.units.translate.builder.values import RefusalError, Static
from gpuqueue.units.translate.source.check import import_key, imported_name
from gpuqueue.units.translate.source.environment import MISSING
from gpuqueue.units.translate.syntax import expressions, names


def import_statement(b: Builder, node: ast.Import | ast.ImportFrom) -> None:
    """The module is imported now, and what the unit reads of it is frozen, as a global's value is."""
    function = b.frame.function
    for alias in node.names:
        try:
            found = _imported(node, alias, function.original.__globals__)
        except (ImportError, AttributeError) as error:
            raise RefusalError(f"this import fails ({error}); install the module, or leave it out") from None
        function.names[import_key(node, alias)] = found
        if imported_name(alias) in function.scope.read:
            names.assign(b, imported_name(alias), from_python(b, found))


def _imported(node: ast.Import | ast.ImportFrom, alias: ast.alias, home: Mapping[str, object]) -> object:
    if isinstance(node, ast.ImportFrom):
        return getattr(__import__(node.module or "", home, None, [alias.name], node.level), alias.name)
    return importlib.import_module(alias.name) if alias.asname else __import__(alias.name)


def global_statement(b: Builder, node: ast.Global) -> None:
    """One that only an import sets is a variable of the call, since every call would import the same."""
    function = b.frame.function
    for name in function.scope.lazy_imports.intersection(node.names):
        if (found := b.environment.name(function, name)) is not MISSING:
            names.assign(b, name, from_python(b, found))
    if changed := sorted(function.scope.assigned.intersection(node.names) - function.scope.lazy_imports):
        raise RefusalError(
            f"a unit cannot change the global {changed[0]!r}; return the value, or use a Tally or an Atomic"
        )


def with_statement(b: Builder, node: ast.With) -> None:
    """Compiled code gives no warnings, so there are none to turn off."""
    for item in node.items:
        call = item.context_expr
        if not isinstance(call, ast.Call) or expressions.evaluate(b, call.func) != Static(np.errstate):
            expressions.refuse(b, node)
        assert isinstance(call, ast.Call)
        modes = [expressions.evaluate(b, keyword.value) for keyword in call.keywords]
        if any(mode not in (Static("ignore"), Static("warn")) for mode in modes):
            raise RefusalError("np.errstate may only ignore or warn; test the result with np.isfinite")
    b.translate_body(b, node.body)
