"""`sum`, `math.prod`, `min`, `max`, `any`, `all`, `next` and `in`, where they cannot be unrolled.

Each is written out as a function with a for loop, and that is translated. So it takes a step for each
element, and the item can be suspended in it.
"""

from __future__ import annotations

import ast
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.generators import Generator
from gpuqueue.units.translate.builder.values import Lazy, RefusalError, Scalar, Static, Value
from gpuqueue.units.translate.library import arrays, calls, iterables
from gpuqueue.units.translate.source.check import walk
from gpuqueue.units.translate.syntax import inline

_MOST_UNROLLED = 256

# The code before the loop, in it and after it. Names in capitals are renamed, clear of the user's.
_EXTREME = (
    "FOUND = False",
    "TERM = ELEMENT\nif not FOUND: RESULT = TERM; FOUND = True\nelse: RESULT = FUNCTION(RESULT, TERM)",
    "if not FOUND: raise ValueError('min or max of no values')\nreturn RESULT",
)
_TEMPLATES: dict[Any, tuple[str, str, str]] = {
    sum: ("RESULT, LOST = START, 0", "RESULT, LOST = ADD(RESULT, LOST, ELEMENT)", "return END(RESULT, LOST)"),
    math.prod: ("RESULT = START", "RESULT = RESULT * ELEMENT", "return RESULT"),
    min: _EXTREME,
    max: _EXTREME,
    any: ("", "if ELEMENT: return True", "return False"),
    all: ("", "if not ELEMENT: return False", "return True"),
}
FUNCTIONS = tuple(_TEMPLATES)
_TEMPLATES[iter] = ("", "yield ELEMENT", "")  # for `yield from`
# For next, and for min and max with a key or a default. DEFAULT is a tuple, which is empty if there is none.
_TEMPLATES[next] = ("", "return ELEMENT", "if DEFAULT: return DEFAULT[0]\nraise StopIteration")
ORDERS = {min: operator.lt, max: operator.gt}
_TEMPLATES |= {
    order: (
        "FOUND = False",
        "TERM = ELEMENT\nRANK = TERM if KEY is None else KEY(TERM)\n"
        f"if not FOUND or RANK {sign} BEST: RESULT = TERM; BEST = RANK; FOUND = True",
        "if FOUND: return RESULT\nif DEFAULT: return DEFAULT[0]\nraise ValueError('min or max of no values')",
    )
    for order, sign in ((operator.lt, "<"), (operator.gt, ">"))
}
_COLLECTING = ("AT = 0", "FUNCTION(INTO, AT, ELEMENT); AT += 1", "")  # for the functions that fill a list

Clause = tuple[ast.expr, ast.expr, Sequence[ast.expr]]  # the parts of `for TARGET in ITERABLE if TESTS`


def needs_loop(b: Builder, node: ast.expr, source: Lazy) -> bool:
    count = None if isinstance(source, Generator) else source.count().constant
    return node in b.knowledge.looped or count is None or count > _MOST_UNROLLED


def over_elements(b: Builder, function: Any, node: ast.expr, source: Lazy, **given: Value) -> Value:
    return _run(b, function, node, source, _name("EACH"), [(_name("EACH", ast.Store()), node, ())], **given)


def over_clauses(
    b: Builder, function: Any, node: ast.GeneratorExp | ast.ListComp, source: Lazy, **given: Value
) -> Value:
    if any(isinstance(part, ast.NamedExpr) for part, _ in walk([node])):
        raise RefusalError(":= cannot be used in a comprehension that becomes a loop; write the loop")
    clauses = [(clause.target, clause.iter, clause.ifs) for clause in node.generators]
    return _run(b, function, node, source, node.elt, clauses, **given)


def contains(b: Builder, node: ast.expr, wanted: Value, container: Value) -> Scalar:
    """An array compares its elements. A tuple goes by identity first, which matters for a NaN."""
    equals = ast.Compare(_name("EACH"), [ast.Eq()], [_name("WANTED")])
    matches = ast.Compare(_name("WANTED"), [ast.In()], [ast.Tuple([_name("EACH")], ast.Load())])
    test = ast.IfExp(_name("IS_ARRAY"), equals, matches)
    is_array = values.constant(isinstance(container, arrays.ArrayValue))
    source, wanted = iterables.lazy(b, container), b.keep_all(wanted)
    clause = (_name("EACH", ast.Store()), node, ())
    return values.number(_run(b, any, node, source, test, [clause], WANTED=wanted, IS_ARRAY=is_array))


def _run(
    b: Builder,
    function: Any,
    node: ast.expr,
    source: Lazy,
    element: ast.expr,
    clauses: Sequence[Clause],
    **given: Value,
) -> Value:
    # A helper's other calls must loop too, since the python device counts its steps in one way.
    b.unsettled |= node not in b.knowledge.looped
    b.knowledge.looped.add(node)
    for _, iterable, _ in clauses:
        b.hooks[iterable] = "stepped"
    known, key = b.knowledge.inner_functions, (node, function)
    if key not in known:
        written_out = b.knowledge.lasting.reductions
        definition = written_out.setdefault(key, _definition(function, node, element, clauses))
        known[key] = b.frame.function.inner(definition, inspect.Signature())
    given |= {"SOURCE": source, "FUNCTION": Static(function)}
    given |= {"ADD": Static(calls.add_term), "END": Static(calls.end_sum)}
    with b.another_copy(node, {_name(name).id: value for name, value in given.items()}):
        return inline.run(b, known[key], {}, outer=b.frame, is_written=False)


def _definition(
    function: Any, node: ast.expr, element: ast.expr, clauses: Sequence[Clause]
) -> ast.FunctionDef:
    def fill(name: ast.Name) -> ast.expr:
        if name.id == "ELEMENT":
            return element
        return ast.copy_location(_name(name.id, name.ctx), node) if name.id.isupper() else name

    before, body, after = (_statements(text, node, fill) for text in _TEMPLATES.get(function, _COLLECTING))
    for place, (target, iterable, tests) in reversed(list(enumerate(clauses))):
        for test in reversed(tests):
            body = [ast.If(test, body, [])]
        body = [ast.For(target, iterable if place else _name("SOURCE"), body, [])]
    (definition,) = _statements(f"def {function.__name__}(): pass", node, fill)
    assert isinstance(definition, ast.FunctionDef)
    definition.body = [*before, *body, *after]
    return ast.fix_missing_locations(definition)


def _statements(text: str, place: ast.expr, fill: Callable[[ast.Name], ast.expr]) -> list[ast.stmt]:
    class Filler(ast.NodeTransformer):
        """Replaces the names in a template."""

        def visit_Name(self, node: ast.Name) -> ast.expr:
            return fill(node)

    module = ast.parse(text)
    for part in ast.walk(module):
        ast.copy_location(part, place)
    return Filler().visit(module).body


def _name(word: str, context: ast.expr_context | None = None) -> ast.Name:
    return ast.Name(f"<{word.lower()}>", context or ast.Load())
