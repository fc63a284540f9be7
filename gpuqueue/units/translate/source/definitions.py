"""Finds the syntax tree of a function, with the line numbers of its file or notebook cell."""

from __future__ import annotations

import ast
import dis
import functools
import io
import linecache
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType

from gpuqueue.core.errors import TranslationError
from gpuqueue.units import source_texts

Definition = ast.FunctionDef | ast.Lambda


@dataclass(frozen=True, eq=False)
class FunctionSource:
    """A function's syntax tree, and the text that its line numbers count in."""

    path: str
    lines: list[str]
    definition: Definition

    @functools.cached_property
    def body(self) -> list[ast.stmt]:
        if isinstance(self.definition, ast.Lambda):
            return [ast.copy_location(ast.Return(self.definition.body), self.definition.body)]
        return self.definition.body

    def line(self, number: int) -> str:
        return self.lines[number - 1].rstrip("\r\n")

    def error(self, node: ast.AST, reason: str) -> TranslationError:
        number, offset = getattr(node, "lineno", self.definition.lineno), getattr(node, "col_offset", 0)
        text = self.line(number)
        column = len(text.encode()[:offset].decode())  # the parser counts bytes
        return TranslationError(reason, self.path, number, column, text)


def read_source(function: FunctionType) -> FunctionSource:
    code = function.__code__
    path = source_texts.path_of(function)

    def refuse(reason: str) -> TranslationError:
        return TranslationError(reason, path, code.co_firstlineno)

    # The lines that are cached may be newer or older than the function, so the file gets a second look.
    for _ in range(2):
        lines = linecache.getlines(path, function.__globals__)
        definition = _find("".join(lines), code)
        if isinstance(definition, ast.AsyncFunctionDef):
            raise refuse(f"{code.co_name} is an async function; a unit must be a plain one")
        if definition is not None:
            return FunctionSource(path, lines, definition)
        linecache.checkcache(path)
    for sent_path, text in source_texts.received():
        if isinstance(definition := _find(text, code), Definition):
            return FunctionSource(sent_path, list(io.StringIO(text)), definition)
    if not lines:
        raise refuse(
            f"the source of {code.co_name} cannot be found; define it in a file or a notebook cell, "
            "and decorate a unit that is sent to another process with @gpuqueue.unit"
        )
    raise refuse(
        f"the file has changed since {code.co_name} was defined; reload its module or restart Python"
    )


def _find(text: str, code: CodeType) -> Definition | ast.AsyncFunctionDef | None:
    try:
        definitions, codes = _parse(text)
    except SyntaxError:
        return None
    except (RecursionError, MemoryError):
        reason = "the file is nested too deeply to be read; split its longest expression into assignments"
        raise TranslationError(reason, code.co_filename, code.co_firstlineno) from None
    key = (code.co_name, code.co_firstlineno)
    rewritten = any(name.startswith("@pytest") for name in code.co_names)  # pytest rewrites assert
    if not rewritten and _gist(code) not in map(_gist, codes.get(key, [])):
        return None
    # Of several lambdas on one line, this is the innermost that holds all the code.
    spans = [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and column is not None and end_column
    ]
    for node in sorted(definitions.get(key, []), key=lambda node: -node.col_offset):
        first, last = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
        if not isinstance(node, ast.Lambda) or all(first <= start and end <= last for start, end in spans):
            return node
    return None


_Key = tuple[str, int]


@functools.lru_cache(maxsize=16)
def _parse(
    text: str,
) -> tuple[dict[_Key, list[Definition | ast.AsyncFunctionDef]], dict[_Key, list[CodeType]]]:
    """The definitions in a file and the code that they compile to, by name and first line."""
    with warnings.catch_warnings(action="ignore"):  # Python gave them when it loaded the file
        tree = ast.parse(text)
        module = compile(text, "<unit>", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    definitions: dict[_Key, list[Definition | ast.AsyncFunctionDef]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda):
            definitions.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            first_line = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            definitions.setdefault((node.name, first_line), []).append(node)
    codes: dict[_Key, list[CodeType]] = {}
    for code in _with_nested(module):
        codes.setdefault((code.co_name, code.co_firstlineno), []).append(code)
    return definitions, codes


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


# These differ with what else was compiled beside a function, as between a cell and one of its statements.
_INCIDENTAL = {"PUSH_NULL", "EXTENDED_ARG", "NOP"}


def _gist(code: CodeType) -> list[object]:
    """What a function does, in a form that any compilation of its text gives."""
    return [
        (step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), _operand(step))
        for part in _with_nested(code)
        for step in dis.get_instructions(part)
        if step.opname not in _INCIDENTAL
    ]


def _operand(step: dis.Instruction) -> object:
    if step.opcode in dis.hasjrel or isinstance(step.argval, CodeType):
        return None
    return step.argval if isinstance(step.argval, frozenset) else repr(step.argval)
