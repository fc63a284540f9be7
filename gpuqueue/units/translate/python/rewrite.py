"""Copies a function's code for the python device, with calls that count steps and keep our limits."""

from __future__ import annotations

import ast
import copy
from collections.abc import Mapping, Set
from types import CodeType
from typing import Any

from gpuqueue.units.reference import HOOK_PREFIX
from gpuqueue.units.translate.source.check import (
    FAILS,
    SKIPPED,
    SORTED_KEY,
    import_key,
    imported_name,
    raised_text,
    walk,
)
from gpuqueue.units.translate.source.definitions import FunctionSource

# The operators that can take an int past 64 bits: each one's name in `operator`, and the method of
# `reference.Arithmetic` that applies it.
_GROWING: dict[type[ast.operator], tuple[str, str]] = {
    ast.Add: ("add", "apply"),
    ast.Sub: ("sub", "apply"),
    ast.Mult: ("mul", "apply"),
    ast.FloorDiv: ("floordiv", "apply"),
    ast.LShift: ("lshift", "shift"),
    ast.Pow: ("pow", "power"),
}


class Rewriter:
    """Makes the copy of one function. It keeps the user's file and lines, for a debugger.

    `array_steps` holds the operations on whole arrays that count. Among the `marks`, "power" marks a `**` for
    which compiled code keeps an int. "stepped" marks an iterable whose elements count as steps, and
    "recursive" a function whose calls do. "listed" marks the first clause of a comprehension that makes a
    list, "sort" a call of a list's method, and "ordered" a set that is about to be sorted.
    """

    def __init__(
        self, source: FunctionSource, marks: Mapping[ast.AST, str], array_steps: Set[ast.AST]
    ) -> None:
        self._source, self._marks, self._array_steps = source, marks, array_steps
        nodes = list(ast.walk(source.definition))
        self._variables = {node.arg for node in nodes if isinstance(node, ast.arg)}
        self._variables |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        self._variables |= {n.name for n in nodes if isinstance(n, ast.ExceptHandler) and n.name}
        # The exception classes that the code names, by the global under which the copy looks for each.
        self.exceptions: dict[str, ast.expr] = {}

    def code(self, name: str) -> CodeType:
        definition = self._source.definition
        signature = self._visit(definition.args)
        signature.defaults, signature.kw_defaults = [], [None] * len(signature.kwonlyargs)
        module = ast.parse("def unit(): pass")
        plain = module.body[0]
        assert isinstance(plain, ast.FunctionDef)
        plain.name, plain.args, plain.body = name, signature, self._visit(self._source.body)
        self._definition(plain, definition)
        ast.copy_location(plain, definition)
        compiled = compile(ast.fix_missing_locations(module), self._source.path, "exec", dont_inherit=True)
        return next(constant for constant in compiled.co_consts if isinstance(constant, CodeType))

    def _visit(self, original: Any) -> Any:
        if isinstance(original, list):
            return [self._visit(part) for part in original]
        if not isinstance(original, ast.AST):
            return original
        mark = self._marks.get(original, "")
        if mark == SKIPPED or mark.startswith(FAILS):
            cause = ast.Constant(mark.removeprefix(FAILS))
            skipped = _hook("unknown_text") if isinstance(original, ast.JoinedStr) else ast.Constant(None)
            return ast.copy_location(_call("give_up", cause) if mark != SKIPPED else skipped, original)
        node: Any = copy.copy(original)
        for name, part in ast.iter_fields(original):
            setattr(node, name, self._visit(part))
        if rule := _RULES.get(type(node)):
            node = ast.copy_location(rule(self, node, original), original)
        if original in self._array_steps:
            node = ast.copy_location(_with_array_steps(node, original), original)
        if mark in ("stepped", "ordered"):
            return ast.copy_location(_call(mark, node), original)
        return node

    def _loop(self, node: ast.While | ast.For, original: ast.AST) -> ast.AST:
        if isinstance(node, ast.For) and not isinstance(node.target, ast.Name):
            node.iter = _call("stepped", node.iter)  # unpacking may fail, and is part of the step
        else:
            node.body.insert(0, ast.Expr(_call("step")))
        return node

    def _parameter(self, node: ast.arg, original: ast.AST) -> ast.AST:
        node.annotation = None  # the names in annotations do not travel
        return node

    def _definition(self, node: ast.FunctionDef, original: ast.AST) -> ast.AST:
        node.returns = None
        if self._marks.get(original) == "recursive":
            node.body = [ast.copy_location(ast.With([ast.withitem(_hook("recursive"))], node.body), original)]
        return node

    def _lambda(self, node: ast.Lambda, original: ast.AST) -> ast.AST:
        return _call("recursive", node) if self._marks.get(original) == "recursive" else node

    def _raise(self, node: ast.Raise, original: ast.Raise) -> ast.AST:
        kind = original.exc.func if isinstance(original.exc, ast.Call) else original.exc
        if kind is None or (isinstance(kind, ast.Name) and kind.id in self._variables):
            return node
        return self._failure(kind, original)

    def _assert(self, node: ast.Assert, original: ast.Assert) -> ast.AST:
        """As an if, which -O does not remove."""
        failure = self._failure(ast.Name("AssertionError", ast.Load()), original)
        return ast.If(ast.UnaryOp(ast.Not(), node.test), [failure], [])

    def _failure(self, kind: ast.expr, original: ast.Raise | ast.Assert) -> ast.Raise:
        made = ast.Call(_call("raised", self._exception(kind)), [ast.Constant(raised_text(original))], [])
        return ast.Raise(made)

    def _exception(self, kind: ast.expr) -> ast.expr:
        if isinstance(kind, ast.Tuple):
            return ast.Tuple([self._exception(part) for part in kind.elts], ast.Load())
        name = _hook(f"exception {len(self.exceptions)}")
        self.exceptions[name.id] = kind
        return name

    def _handler(self, node: ast.ExceptHandler, original: ast.ExceptHandler) -> ast.AST:
        node.type = original.type and self._exception(original.type)
        return node

    def _try(self, node: ast.Try, original: ast.AST) -> ast.AST:
        node.handlers.insert(0, ast.ExceptHandler(_hook("limits"), None, [ast.Raise()]))
        if node.finalbody:
            node.finalbody = [ast.If(_call("is_past_limit"), [ast.Pass()], node.finalbody)]
        return node

    def _comprehension(self, node: ast.ListComp, original: ast.ListComp) -> ast.AST:
        if self._marks.get(original.generators[0]) != "listed":
            return node
        return _call("lists.listed", ast.GeneratorExp(node.elt, node.generators))

    def _display(self, node: ast.List, original: ast.AST) -> ast.AST:
        is_spread = isinstance(node.ctx, ast.Load) and any(isinstance(x, ast.Starred) for x in node.elts)
        return _call("lists.listed", node) if is_spread else node

    def _assignment(self, node: ast.Assign, original: ast.AST) -> ast.AST:
        for target in node.targets:
            if isinstance(target, ast.Subscript) and isinstance(target.slice, ast.Slice):
                target.value = _call("lists.Sliced", target.value)
        return node

    def _import(self, node: ast.AST, original: ast.Import | ast.ImportFrom) -> ast.AST:
        """A worker may lack the module, so the copy takes what the translation found."""
        names = [ast.Name(imported_name(alias), ast.Store()) for alias in original.names]
        found = [ast.Name(import_key(original, alias), ast.Load()) for alias in original.names]
        return ast.Assign([ast.Tuple([*names], ast.Store())], ast.Tuple([*found], ast.Load()))

    def _nonlocal(self, node: ast.Nonlocal, original: ast.AST) -> ast.AST:
        """The copy has the variables of the functions around it as globals."""
        is_own = any(part is original for part, _ in walk(self._source.body))
        return ast.Global(node.names) if is_own else node

    def _binary(self, node: ast.BinOp, original: ast.BinOp) -> ast.AST:
        if type(node.op) not in _GROWING:
            return node
        function, method = self._operator(original, "")
        if method == "apply" and (_is_inexact(original.left) or _is_inexact(original.right)):
            return node
        return _call(f"{self._arithmetic(original)}.{method}", function, node.left, node.right)

    def _unary(self, node: ast.UnaryOp, original: ast.UnaryOp) -> ast.AST:
        if not isinstance(node.op, ast.USub) or self._arithmetic(original) == "constant":
            return node
        return _call("checked.apply", _hook("operator.neg"), node.operand)

    def _augmented(self, node: ast.AugAssign, original: ast.AugAssign) -> ast.AST:
        if type(node.op) not in _GROWING:
            return node
        function, method = self._operator(original, "i")
        target = node.target
        if isinstance(target, ast.Name):
            old = ast.Name(target.id, ast.Load())
            return ast.Assign([target], _call(f"checked.{method}", function, old, node.value))
        if isinstance(target, ast.Subscript):
            found = _call("fetch", target.value, ast.Subscript(_hook("index"), target.slice, ast.Load()))
        else:
            found = _call("fetch", _call("Attributes", target.value), ast.Constant(target.attr))
        return ast.Expr(_call("checked.update", ast.Constant(method), function, found, node.value))

    def _function_call(self, node: ast.Call, original: ast.Call) -> ast.AST:
        name = original.func.id if isinstance(original.func, ast.Name) else ""
        arguments = self._source.definition.args
        if name == "super" and not node.args:  # the copy is compiled outside its class
            owner = ("__class__", [*arguments.posonlyargs, *arguments.args][0].arg)
            node.args = [ast.Name(part, ast.Load()) for part in owner]
        elif self._marks.get(original) == "sort" and isinstance(node.func, ast.Attribute):
            node.args[:0] = [ast.Name(SORTED_KEY, ast.Load()), node.func.value]
            node.func = _hook("lists.sort")
        else:
            power = ast.Constant(self._power_method(original))
            node.func = _call(f"{self._arithmetic(original)}.callee", node.func, power)
        return node

    def _operator(self, original: ast.BinOp | ast.AugAssign, prefix: str) -> tuple[ast.expr, str]:
        name, method = _GROWING[type(original.op)]
        method = self._power_method(original) if method == "power" else method
        return _hook(f"operator.{prefix}{name}"), method

    def _power_method(self, original: ast.AST) -> str:
        return "whole_power" if self._marks.get(original) == "power" else "power"

    def _arithmetic(self, original: ast.expr) -> str:
        """An expression that reads no variable, and calls nothing but pow, is a constant."""
        for node in ast.walk(original):
            if isinstance(node, ast.Name) and node.id in self._variables:
                return "checked"
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") != "pow":
                return "checked"
        return "constant"


_RULES: dict[type[ast.AST], Any] = {
    ast.While: Rewriter._loop,
    ast.For: Rewriter._loop,
    ast.arg: Rewriter._parameter,
    ast.FunctionDef: Rewriter._definition,
    ast.Lambda: Rewriter._lambda,
    ast.Raise: Rewriter._raise,
    ast.Assert: Rewriter._assert,
    ast.ExceptHandler: Rewriter._handler,
    ast.Try: Rewriter._try,
    ast.ListComp: Rewriter._comprehension,
    ast.List: Rewriter._display,
    ast.Assign: Rewriter._assignment,
    ast.Import: Rewriter._import,
    ast.ImportFrom: Rewriter._import,
    ast.Nonlocal: Rewriter._nonlocal,
    ast.BinOp: Rewriter._binary,
    ast.UnaryOp: Rewriter._unary,
    ast.AugAssign: Rewriter._augmented,
    ast.Call: Rewriter._function_call,
}


def _with_array_steps(node: Any, original: ast.AST) -> ast.AST:
    if isinstance(original, ast.Subscript):
        node.value = _call("arrays.indexed", node.value, ast.Constant(isinstance(original.ctx, ast.Store)))
    elif isinstance(original, ast.Call):
        function, *options = node.func.args  # of the call that `_function_call` has put around it
        node.func = _call("arrays.callee", function, node.func.func, *options)
    elif isinstance(original, ast.AugAssign):
        assert isinstance(original.target, ast.Name)
        counted = ast.Expr(_call("arrays.result", ast.Name(original.target.id, ast.Load())))
        return ast.If(ast.Constant(True), [node, counted], [])
    elif isinstance(original, ast.BinOp) and isinstance(original.op, ast.MatMult):
        return _call("arrays.matmul", node.left, node.right)
    else:
        return _call("arrays.result", node)
    return node


def _is_inexact(node: ast.expr) -> bool:
    """Whether its text shows that it is no int, so that an operator beside it needs no check."""
    if isinstance(node, ast.BinOp):
        return isinstance(node.op, ast.Div) or _is_inexact(node.left) or _is_inexact(node.right)
    return isinstance(node, ast.Constant) and isinstance(node.value, float | complex)


def _hook(path: str) -> Any:
    name, _, attribute = path.partition(".")
    hook = ast.Name(HOOK_PREFIX + name, ast.Load())
    return ast.Attribute(hook, attribute, ast.Load()) if attribute else hook


def _call(path: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(_hook(path), list(arguments), [])
