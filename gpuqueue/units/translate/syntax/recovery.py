"""Goes on translating after a refusal, so that all of a unit's refusals are reported at once."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator
from contextlib import contextmanager

from gpuqueue.core.errors import TranslationError
from gpuqueue.units.translate.builder import branches, values
from gpuqueue.units.translate.builder.builder import AlreadyRefusedError, Builder
from gpuqueue.units.translate.builder.values import RefusalError, Scalar
from gpuqueue.units.translate.ir.expressions import Placeholder
from gpuqueue.units.translate.ir.number_types import BOOL
from gpuqueue.units.translate.source.check import TOO_DEEP, TOO_LARGE, bound_names

_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def unknown_condition() -> Scalar:
    """Stands for a test that could not be translated. Both of its sides then are."""
    return values.expression(BOOL, Placeholder("bool"))


@contextmanager
def past_refusal(b: Builder, node: ast.stmt | ast.expr) -> Iterator[None]:
    """Notes why `node` is refused, if it is. Whatever reads a name that it would have set is left out too."""
    flow, depth, loops = b.flow, b.depth, len(b.frame.loops)
    try:
        yield
        return
    except AlreadyRefusedError:
        pass
    except (RefusalError, TranslationError) as refusal:
        error = refusal if isinstance(refusal, TranslationError) else b.error(str(refusal))
        if error.reason in (TOO_DEEP, TOO_LARGE):
            raise
        if not (error.callers or _is_in_function(b, error)):  # a helper's source could not be read
            error = error.but(callers=b.call_chain(with_node=True))
        b.refusals.setdefault((error.path, error.line, error.column), error)
    b.flow, b.depth = flow, depth
    del b.frame.loops[loops:]
    _leave_out(b, node)


def _is_in_function(b: Builder, error: TranslationError) -> bool:
    source = b.users_place()[0].function.source
    lines = range(source.definition.lineno, (source.definition.end_lineno or 0) + 1)
    return error.path == source.path and error.line in lines


def _leave_out(b: Builder, node: ast.stmt | ast.expr) -> None:
    header = [] if isinstance(node, _DEFINITIONS) else _header(node)
    names = bound_names(header) | ({node.name} if isinstance(node, _DEFINITIONS) else set())
    b.refused_names |= {(b.frame.call, name) for name in names}
    if isinstance(node, ast.Return):
        b.refused_names.add((b.frame.call, "return"))
        b.flow = None
    elif isinstance(node, ast.stmt) and not isinstance(node, _DEFINITIONS):
        way_out = b.target("left")
        is_loop = isinstance(node, ast.For | ast.While)
        b.frame.loops += [(way_out, way_out)] * is_loop
        for block in _blocks(node):
            if b.flow is not None:
                translate = functools.partial(b.translate_body, b, block)
                branches.choose(b, unknown_condition(), translate, lambda: None)
        if is_loop:
            b.frame.loops.pop()
        branches.land(b, way_out)


def _header(node: ast.AST) -> list[ast.AST]:
    """The parts of a statement that are not blocks of other statements."""
    if isinstance(node, ast.expr) or not any(hasattr(node, name) for name in _BLOCKS):
        return [node]
    return [part for part in ast.iter_child_nodes(node) if not isinstance(part, ast.stmt)]


def _blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    for name in _BLOCKS:
        parts = getattr(node, name, [])
        if parts and isinstance(parts[0], ast.stmt):
            yield parts
        else:
            yield from (clause.body for clause in parts)


def all_refusals(b: Builder) -> TranslationError:
    first, *others = b.refusals.values()
    return first.but(others=tuple(others))
