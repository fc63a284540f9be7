"""Pickles a unit by value for the python device, with its globals as they were when it was translated."""

from __future__ import annotations

import ast
import collections
import copy
import functools
import importlib
import marshal
import operator
import pickle
from collections.abc import Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from gpuqueue.units import reference
from gpuqueue.units.signature import is_named_tuple
from gpuqueue.units.translate.library import calls
from gpuqueue.units.translate.source.environment import MISSING, Environment, Function
from gpuqueue.units.translate.syntax.statements import raised_text
from gpuqueue.units.wrapper import Wrapper

_SHARED_MODULES = ("math", "numpy", "gpuqueue")  # every worker has these
# An instance of a subclass, such as an enum's member, must not bring the user's module along.
_PLAIN_COPIES: dict[type, Any] = {bool: bool, int: int, float: float, str: str.__str__, bytes: bytes}


def freeze(
    function: Function, environment: Environment, hooks: Mapping[ast.AST, str], fastmath: bool
) -> bytes:
    """Unpickles to the function, and the lines of each file that it came from."""
    sources = [helper.source for helper in environment.functions.values()]
    lines = {
        (source.path, number): source.line(number)
        for source in sources
        for number in range(source.definition.lineno, (source.definition.end_lineno or 0) + 1)
    }
    return pickle.dumps((_Freezer(environment, hooks, fastmath).freeze(function.original), lines))


class _Call:
    """Unpickles to `function(*arguments)`. Its state comes afterwards, and so may lead back to it."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self.recipe: tuple[Any, ...] = (function, arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.recipe


class _Freezer:
    def __init__(self, environment: Environment, hooks: Mapping[ast.AST, str], fastmath: bool) -> None:
        self._environment = environment
        self._hooks = hooks
        self._fastmath = fastmath
        self._frozen: dict[int, Any] = {}

    def freeze(self, thing: Any) -> Any:
        if isinstance(thing, Wrapper):
            thing = thing.function
        if id(thing) in self._frozen:
            return self._frozen[id(thing)]
        if isinstance(thing, np.generic | np.dtype | None):
            return thing
        for kind, plain in _PLAIN_COPIES.items():
            if isinstance(thing, kind):
                return plain(thing)
        if isinstance(thing, np.ndarray):
            return np.array(thing)
        if isinstance(thing, tuple | list):
            items = tuple(map(self.freeze, thing))
            return (
                _Call(operator.call, self.freeze(type(thing)), *items)
                if is_named_tuple(type(thing))
                else items
            )
        if thing is list:  # a unit's lists are tuples
            return tuple
        if calls.knows(thing) or thing is all or thing is any:
            return thing
        if isinstance(thing, ModuleType) and thing.__name__ in _SHARED_MODULES:
            return _Call(importlib.import_module, thing.__name__)
        if is_named_tuple(thing):
            make = functools.partial(
                collections.namedtuple, defaults=self.freeze([*thing._field_defaults.values()])
            )
            return self._frozen.setdefault(id(thing), _Call(make, thing.__name__, thing._fields))
        if isinstance(thing, FunctionType) and thing in self._environment.functions:
            return self._function(self._environment.functions[thing])
        # Of any other object, only what the unit read goes along.
        frozen = self._frozen[id(thing)] = {} if isinstance(thing, Mapping) else reference.Namespace()
        parts = self._parts(self._environment.parts.get(id(thing), {}))
        (frozen if isinstance(frozen, dict) else vars(frozen)).update(parts)
        return frozen

    def _parts(self, parts: Mapping[Any, Any]) -> dict[Any, Any]:
        return {self.freeze(key): self.freeze(value) for key, value in parts.items() if value is not MISSING}

    def _function(self, function: Function) -> _Call:
        original = function.original
        code = marshal.dumps(_compile(function, self._hooks, self._fastmath))
        frozen = self._frozen[id(original)] = _Call(reference.make_function, code)
        names = self._parts(function.names)
        state = (names, self.freeze(original.__defaults__), self._parts(original.__kwdefaults__ or {}))
        frozen.recipe += (state, None, None, reference.fill_function)
        return frozen


def _compile(function: Function, hooks: Mapping[ast.AST, str], fastmath: bool) -> CodeType:
    """The function's code with its hooks. It keeps the user's file and lines, for a debugger."""
    definition = function.source.definition
    copier = _Hooks(hooks, fastmath)
    signature = copier.visit(definition.args)
    signature.defaults, signature.kw_defaults = [], [None] * len(signature.kwonlyargs)
    module = ast.parse("def unit(): pass")
    plain = module.body[0]
    assert isinstance(plain, ast.FunctionDef)
    plain.name, plain.args = function.original.__name__, signature
    plain.body = copier.visit(function.source.body)
    ast.copy_location(plain, definition)
    compiled = compile(ast.fix_missing_locations(module), function.source.path, "exec", dont_inherit=True)
    return next(constant for constant in compiled.co_consts if isinstance(constant, CodeType))


class _Hooks:
    """Copies a syntax tree, with calls that count steps and hold integers to 64 bits."""

    def __init__(self, hooks: Mapping[ast.AST, str], fastmath: bool) -> None:
        self._hooks = hooks
        self._wrap = ast.Constant(fastmath)

    def visit(self, original: Any) -> Any:
        if isinstance(original, list):
            return [self.visit(part) for part in original]
        if not isinstance(original, ast.AST):
            return original
        node: Any = copy.copy(original)
        for name, part in ast.iter_fields(original):
            setattr(node, name, self.visit(part))
        if isinstance(node, ast.While | ast.For):
            node.body.insert(0, ast.Expr(_hook("step")))
        elif isinstance(node, ast.arg):  # the names in annotations are not frozen
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.List | ast.ListComp) and not isinstance(getattr(node, "ctx", 0), ast.Store):
            node = ast.copy_location(_hook("tuple", node), original)
        elif isinstance(node, ast.Raise):
            node.exc, node.cause = _hook("failure", ast.Constant(raised_text(node))), None
        elif isinstance(node, ast.Assert):  # which -O must not remove
            failure = ast.Raise(_hook("failure", ast.Constant(raised_text(node))))
            return ast.copy_location(ast.If(ast.UnaryOp(ast.Not(), node.test), [failure], []), original)
        if original in self._hooks:
            return ast.copy_location(self._hooked(node, self._hooks[original]), original)
        return node

    def _hooked(self, node: Any, hook: str) -> Any:
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            value = ast.BinOp(ast.Name(node.target.id, ast.Load()), node.op, node.value)
            return ast.Assign([node.target], self._hooked(value, hook))
        if hook == "stepped":
            return _hook(hook, node)
        if not isinstance(node, ast.BinOp | ast.UnaryOp | ast.Call):
            return node
        if hook == "fit" or isinstance(node, ast.UnaryOp):
            return _hook("fit", node, self._wrap)
        return _hook(
            hook, *((node.left, node.right) if isinstance(node, ast.BinOp) else node.args), self._wrap
        )


def _hook(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(reference.HOOK_PREFIX + name, ast.Load()), list(arguments), [])
