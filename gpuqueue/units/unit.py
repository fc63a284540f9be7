"""The `unit` decorator, and the cache of a function's translations."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import linecache
import re
import sys
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import TYPE_CHECKING, Any, overload

from gpuqueue.core.errors import InputError, TranslationError
from gpuqueue.core.limits import DEFAULT_DEPTH, DEFAULT_LIST_LENGTH
from gpuqueue.core.types import Parameter, Quotients
from gpuqueue.units import bound_callables, source_texts
from gpuqueue.units.argument_types import argument_types
from gpuqueue.units.array_layout import ArrayLayout, Layouts
from gpuqueue.units.cuda_unit import CudaUnit
from gpuqueue.units.item_limits import ItemLimits
from gpuqueue.units.program import Program
from gpuqueue.units.signature import read_parameters, with_quotients
from gpuqueue.units.wrapper import Wrapper, declared_types, unwrap

if TYPE_CHECKING:
    from gpuqueue.units.translate.source.environment import Environment

# A unit with this many translations stops fixing its arrays' first axes, and then their later ones too.
_MOST_ROW_COUNTS = 2
_MOST_LAYOUTS = 5


class Unit(Wrapper):
    """A Python function that devices can run. Calling it calls the function."""

    def __init__(
        self,
        function: Callable[..., Any],
        fastmath: bool = False,
        scope: Mapping[str, Any] | None = None,
        limits: ItemLimits | None = None,
    ) -> None:
        """`scope` holds the local names around the function, which annotations kept as text may use."""
        self._types: tuple[object, ...] = (
            function._types if isinstance(function, Unit) else declared_types(function)
        )
        function = unwrap(function)
        if inner := bound_callables.inner_function(function):
            scope = {**inner.__globals__, **(scope or {})}
            function = bound_callables.as_function(function, inner)
        if not isinstance(function, FunctionType):
            raise InputError(
                f"{function!r} cannot be a unit; give a function made with def, a method or a CudaUnit"
            )
        if not isinstance(fastmath, bool):
            raise InputError(f"fastmath={fastmath!r} is not allowed; give True or False")
        functools.update_wrapper(self, function, updated=())
        # Read now, so that the file may be edited while the program runs.
        linecache.getlines(source_texts.path_of(function), function.__globals__)
        self.function = function
        self.fastmath = fastmath
        self.limits = limits or ItemLimits()
        self.name = function.__name__ if function.__name__.isidentifier() else "value"
        words = set(re.findall(r"\w+", str(function.__annotations__)))
        self._scope = {name: value for name, value in (scope or {}).items() if name in words}
        self._texts: dict[str, str] = {}  # that came with it from another process, and go on with it
        self._typed: dict[tuple[object, ...], Unit] = {}
        self._signature: tuple[tuple[object, ...], tuple[Parameter, ...]] | None = None
        self._programs: dict[tuple[frozenset[str], Quotients, Layouts], tuple[Program, Environment]] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<gpuqueue unit {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        state = self._types, self._texts or source_texts.gather(self.function)
        return Unit, (self.function, self.fastmath, self._scope, self.limits), state

    def __setstate__(self, state: tuple[tuple[object, ...], dict[str, str]]) -> None:
        self._types, self._texts = state
        source_texts.receive(self._texts)

    def typed_by(self, stream: Any, constants: Mapping[str, Any]) -> Unit:
        """Itself, unless Numba would take its parameters' types from the arguments."""
        if None not in self._types:
            return self
        found = argument_types(self.function, stream, constants)
        if found not in self._typed:
            typed = self._typed[found] = Unit(self, self.fastmath, self._scope, self.limits)
            typed._types, typed._texts = found, self._texts
        return self._typed[found]

    def with_limits(self, **changes: int) -> Unit:
        return Unit(self, self.fastmath, self._scope, dataclasses.replace(self.limits, **changes))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        function = self.function
        # A notebook's autoreload replaces these in place.
        parts = (function.__code__, function.__defaults__, function.__kwdefaults__, function.__annotations__)
        if self._signature is None or any(a is not b for a, b in zip(parts, self._signature[0], strict=True)):
            try:
                self._signature = parts, read_parameters(function, self._namespace(), self._types)
            except InputError as error:
                path, line = source_texts.path_of(function), function.__code__.co_firstlineno
                raise TranslationError(str(error), path, line) from None
            self._programs.clear()
        return self._signature[1]

    def program(
        self, column_names: frozenset[str], quotients: Quotients = frozenset(), layouts: Layouts = ()
    ) -> Program:
        """The translation for a stream that gives these parameters. It follows changed globals."""
        parameters = self.parameters
        for most, loosen in (
            (_MOST_ROW_COUNTS, ArrayLayout.with_any_rows),
            (_MOST_LAYOUTS, ArrayLayout.loosened),
        ):
            if (column_names, quotients, layouts) not in self._programs and len(self._programs) >= most:
                layouts = tuple((name, loosen(layout)) for name, layout in layouts)
        cached = self._programs.get((column_names, quotients, layouts))
        if cached is None or not cached[1].is_current():
            from gpuqueue.units.translate.pipeline import translate

            parameters = with_quotients(parameters, quotients)
            cached = self._programs[column_names, quotients, layouts] = translate(
                self.function,
                self.name,
                parameters,
                column_names,
                self.fastmath,
                self.limits,
                self._namespace(),
                dict(layouts),
            )
        return cached[0]

    def _namespace(self) -> dict[str, Any]:
        names = {**self.function.__globals__, **self._scope}
        for name, cell in zip(
            self.function.__code__.co_freevars, self.function.__closure__ or (), strict=True
        ):
            with contextlib.suppress(ValueError):  # the cell is still empty
                names[name] = cell.cell_contents
        return names


@overload
def unit(
    function: Callable[..., Any], /, *, fastmath: bool = ..., max_depth: int = ..., max_list_length: int = ...
) -> Unit: ...
@overload
def unit(
    *, fastmath: bool = ..., max_depth: int = ..., max_list_length: int = ...
) -> Callable[[Callable[..., Any]], Unit]: ...
def unit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    fastmath: bool = False,
    max_depth: int = DEFAULT_DEPTH,
    max_list_length: int = DEFAULT_LIST_LENGTH,
) -> Any:
    """Marks a function as what is computed for one item.

    `fastmath` drops the arithmetic checks, and allows contraction, reciprocals and the GPU's fast intrinsics.
    An item fails if its recursion goes deeper than `max_depth`, or a list grows past `max_list_length`.
    """
    scope, limits = sys._getframe(1).f_locals, ItemLimits(max_depth, max_list_length)
    if function is None:
        return functools.partial(Unit, fastmath=fastmath, scope=scope, limits=limits)
    return Unit(function, fastmath, scope, limits)


_undecorated = functools.lru_cache(maxsize=256)(Unit)


def unit_for(candidate: Any, stream: Any, constants: Mapping[str, Any]) -> Unit | CudaUnit:
    """The unit of a job with these arguments."""
    found = as_unit(candidate)
    return found.typed_by(stream, constants) if isinstance(found, Unit) else found


def as_unit(candidate: Any) -> Unit | CudaUnit:
    if isinstance(candidate, Unit | CudaUnit):
        return candidate
    return _undecorated(candidate) if isinstance(unwrap(candidate), FunctionType) else Unit(candidate)
