"""Lists a function's variables, and says why some syntax is refused."""

from __future__ import annotations

import ast
import copy
import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gpuqueue.core.limits import MAX_UNIT_NESTING, MAX_UNIT_NODES
from gpuqueue.units.deep_calls import recursion_limit
from gpuqueue.units.translate.source.definitions import Definition, FunctionSource

TOO_LARGE = (
    f"the unit has more than {MAX_UNIT_NODES:,} names, numbers and operators, counting a helper at each "
    "call; use loops, and put data in an Array"
)
TOO_DEEP = (
    f"the unit is nested more than {MAX_UNIT_NESTING} deep, counting operators, elif branches and calls; "
    "split it into several statements"
)

_FRAMES_PER_LEVEL = 12
SORTED_KEY = "<sorted>"  # under which the environment of a function that sorts a list holds `sorted`
# Marks for the python device: a node is not evaluated, or fails the item with the cause that follows.
SKIPPED, FAILS = "skipped", "fails: "

_REFUSALS: dict[tuple[type[ast.AST], ...], str] = {
    (ast.TryStar,): "except*; use a plain except",
    (ast.With,): "with, except for np.errstate; open files and locks outside the unit",
    (ast.ClassDef,): "a class definition; define it outside the unit",
    (ast.Yield, ast.YieldFrom): "the value of a yield, since nothing is sent in; put it on a line of its own",
    (ast.Match,): "match; use if and elif",
}


@dataclass
class Scope:
    """What the text of a function says about its variables."""

    assigned: set[str] = field(default_factory=set)
    read: set[str] = field(default_factory=set)
    assigned_in_expressions: set[str] = field(default_factory=set)
    counters: set[str] = field(default_factory=set)  # only set to a small number, or moved by one
    nonlocals: set[str] = field(default_factory=set)  # of outer functions, which it or its inner ones assign
    boxes: set[str] = field(default_factory=set)  # its own variables that an inner function assigns
    lazy_imports: set[str] = field(default_factory=set)  # the globals that only its imports set
    returns_value: bool = False
    yields: bool = False


def may_nest(depth: int) -> bool:
    """Also sees to it that Python lets the translator go that deep."""
    recursion_limit.allow(min(depth, MAX_UNIT_NESTING) * _FRAMES_PER_LEVEL)
    return depth <= MAX_UNIT_NESTING


def check(source: FunctionSource) -> Scope:
    signature = source.definition.args
    declared = [
        *signature.posonlyargs,
        *signature.args,
        *signature.kwonlyargs,
        signature.vararg,
        signature.kwarg,
    ]
    not_counters = {parameter.arg for parameter in declared if parameter}
    scope = Scope(assigned=set(not_counters))
    counting: set[ast.AST] = set()
    assigned_within: set[str] = set()
    declared_global, imported, stored = set[str](), set[str](), set[str]()
    for count, (node, depth) in enumerate(walk(source.body)):
        if count > MAX_UNIT_NODES or not may_nest(depth):
            raise source.error(node, TOO_DEEP if depth > MAX_UNIT_NESTING else TOO_LARGE)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            scope.read.add(node.id)
        elif isinstance(node, ast.Name):
            scope.assigned.add(node.id)
            stored.add(node.id)
            if node not in counting:
                not_counters.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            scope.read.add(node.target.id)
            if isinstance(node.op, ast.Add | ast.Sub) and _is_whole(node.value, 1):
                counting.add(node.target)
        elif isinstance(node, ast.Assign) and _is_whole(node.value, 2**32):
            counting.update(node.targets)
        elif isinstance(node, Definition):
            inner = check(dataclasses.replace(source, definition=node))
            scope.read |= inner.read
            assigned_within |= inner.nonlocals
            if isinstance(node, ast.FunctionDef):
                scope.assigned.add(node.name)
        elif isinstance(node, ast.Nonlocal):
            scope.nonlocals.update(node.names)
        elif isinstance(node, ast.Global):
            declared_global.update(node.names)
        elif isinstance(node, ast.alias):
            imported.add(imported_name(node))
            scope.assigned.add(imported_name(node))
            not_counters.add(imported_name(node))
        elif isinstance(node, ast.NamedExpr):
            scope.assigned_in_expressions.add(node.target.id)
        elif isinstance(node, ast.Yield | ast.YieldFrom):
            scope.yields = True
        elif isinstance(node, ast.Return):
            scope.returns_value |= not returns_none(node)
    scope.lazy_imports = declared_global & (imported - stored)
    scope.assigned -= scope.nonlocals
    scope.read |= scope.nonlocals
    scope.boxes = assigned_within & scope.assigned
    scope.nonlocals |= assigned_within - scope.boxes
    scope.counters = scope.assigned - not_counters - scope.boxes
    return scope


def why_refused(node: ast.AST) -> str:
    """For syntax that has no translation. It is refused only where the unit can reach it."""
    reasons = (reason for kinds, reason in _REFUSALS.items() if isinstance(node, kinds))
    other = f"this syntax ({type(node).__name__}); write it with if, for, while and assignments"
    return f"a unit cannot use {next(reasons, other)}"


def returns_none(node: ast.Return) -> bool:
    return node.value is None or (isinstance(node.value, ast.Constant) and node.value.value is None)


def assigned_names(loop: ast.While | ast.For) -> set[str]:
    header = loop.test if isinstance(loop, ast.While) else loop.target
    return bound_names([header, *loop.body])


def bound_names(roots: Sequence[ast.AST]) -> set[str]:
    """The names that assignments and imports among `roots` set."""
    nodes = [node for node, _ in walk(roots)]
    names = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return names | {imported_name(node) for node in nodes if isinstance(node, ast.alias)}


def imported_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def import_key(statement: ast.Import | ast.ImportFrom, alias: ast.alias) -> str:
    """The name under which a function's environment holds what an import gave."""
    one = copy.copy(statement)
    one.names = [alias]
    return f"<{ast.unparse(one)}>"


def raised_text(node: ast.Raise | ast.Assert) -> str:
    """The cause that a raise or an assert gives. Its message is quoted as written, not evaluated."""
    if isinstance(node, ast.Assert):
        name, arguments = "AssertionError", [node.msg] if node.msg else []
    elif isinstance(node.exc, ast.Call):
        name, arguments = ast.unparse(node.exc.func), node.exc.args
    else:
        name, arguments = ast.unparse(node.exc) if node.exc else "RuntimeError", []
    return f"{name}: {text}" if (text := message_text(arguments)) else name


def message_text(arguments: Sequence[ast.expr]) -> str:
    parts = [part for argument in arguments for part in getattr(argument, "values", [argument])]
    return "".join(str(part.value) if isinstance(part, ast.Constant) else ast.unparse(part) for part in parts)


def walk(roots: Sequence[ast.AST]) -> Iterator[tuple[ast.AST, int]]:
    """The nodes that get translated, in the order of the text, each with its depth."""
    stack: list[tuple[ast.AST, int]] = [(root, 1) for root in reversed(roots)]
    while stack:
        node, depth = stack.pop()
        yield node, depth
        stack.extend((child, depth + 1) for child in reversed(_children(node)))


def _children(node: ast.AST) -> list[ast.AST]:
    if isinstance(node, ast.Raise):
        return []
    if isinstance(node, Definition):  # its body is translated where it is called
        return [default for default in (*node.args.defaults, *node.args.kw_defaults) if default]
    if isinstance(node, ast.Assert):
        return [node.test]
    if isinstance(node, ast.AnnAssign):
        return [node.target, node.value] if node.value else []
    if isinstance(node, ast.comprehension):  # its target is no variable of the function
        return [node.iter, *node.ifs]
    operators = (ast.expr_context, ast.operator, ast.unaryop, ast.boolop, ast.cmpop)
    return [child for child in ast.iter_child_nodes(node) if not isinstance(child, operators)]


def _is_whole(node: ast.expr, highest: int) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) is int and node.value <= highest
