"""Which column feeds which parameter."""

from __future__ import annotations

import difflib
import inspect
import itertools
import traceback
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from gpuqueue.core.errors import InputError
from gpuqueue.core.limits import MAX_COLUMNS
from gpuqueue.core.types import Parameter, Role

_LISTED_NAMES = 20


@dataclass(frozen=True)
class Binding:
    """Pairs a stream's columns with a unit's parameters, and with the names in `keep`."""

    columns: tuple[tuple[Parameter, str], ...] = ()  # each parameter that a column feeds, with that column
    kept: tuple[tuple[str, str], ...] = ()  # each name in `keep`, with its column

    @property
    def parameter_names(self) -> frozenset[str]:
        return frozenset(parameter.name for parameter, _ in self.columns)

    @property
    def used_names(self) -> frozenset[str]:
        return frozenset(name for _, name in (*self.columns, *self.kept))

    @property
    def ragged_names(self) -> frozenset[str]:
        return frozenset(name for parameter, name in self.columns if parameter.role is Role.RAGGED)

    def of_column(self, name: str) -> Binding:
        return Binding(
            tuple(pair for pair in self.columns if pair[1] == name),
            tuple(pair for pair in self.kept if pair[1] == name),
        )


@dataclass(frozen=True)
class ColumnRequest:
    """What a job asks of its stream."""

    parameters: Sequence[Parameter]
    constant_names: Collection[str]
    keep: Sequence[str] = ()

    @property
    def open_parameters(self) -> list[Parameter]:
        """Those that a column may feed."""
        return [p for p in self.parameters if p.role.takes_column and p.name not in self.constant_names]

    @property
    def needed_parameters(self) -> list[Parameter]:
        """Those that a column must feed."""
        return [p for p in self.open_parameters if p.default is None]

    def bind(self, names: Sequence[str], index_names: Collection[str] = ()) -> Binding:
        """`index_names` are those of `names` that are only metadata. A constant wins over one of them."""
        if len(names) > MAX_COLUMNS:
            raise InputError(
                f"the input has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}; drop some"
            )
        columns, defaulted = [], []
        for parameter in self.parameters:
            if not parameter.role.takes_column:
                continue
            if parameter.name in self.constant_names:
                if parameter.name in names and parameter.name not in index_names:
                    raise InputError(
                        f"{parameter.name!r} is both a column and a constant; drop the constant, "
                        "or rename the column or the parameter"
                    )
            elif (name := self._column_for(parameter.name, names)) is not None:
                columns.append((parameter, name))
            elif parameter.default is None:
                raise self._missing(parameter.name, names)
            else:
                defaulted.append(parameter.name)
        if defaulted and len(columns) < len(names):
            self._warn_if_misspelt(defaulted, names)
        return Binding(tuple(columns), tuple((name, _kept_column(name, names)) for name in self.keep))

    def _column_for(self, wanted: str, names: Sequence[str]) -> str | None:
        if wanted not in names:  # the column `Q` of a parameter Q is no match for another parameter q
            claimed = {p.name for p in self.parameters}
            names = [name for name in names if name not in claimed]
        return _match(wanted, names)

    def _warn_if_misspelt(self, defaulted: Sequence[str], names: Sequence[str]) -> None:
        claimed = {loosely(name) for name in (*(p.name for p in self.parameters), *self.keep)}
        spare = [name for name in names if loosely(name) not in claimed]
        for wanted in defaulted:
            if close := difflib.get_close_matches(wanted, spare, n=1, cutoff=0.8):
                warn_caller(
                    f"the column {close[0]!r} is not used, and {wanted!r} takes its default; "
                    "rename the column if it is meant for that parameter"
                )

    def _missing(self, wanted: str, names: Sequence[str]) -> InputError:
        claimed = {p.name for p in self.parameters}
        spare = [name for name in (*names, *self.constant_names) if name not in claimed]
        return InputError(
            f"no column or constant gives the parameter {wanted!r}{_suggestion(wanted, spare)}; "
            f"{_listing(names)}. Add a column of that name, or give it as a constant (--set {wanted}=VALUE)"
        )


def warn_caller(message: str) -> None:
    """Warns at the user's line, since Python shows a warning only once for each line."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    ours = itertools.takewhile(
        lambda frame: frame.f_globals.get("__name__", "").startswith("gpuqueue."), frames
    )
    warnings.warn(message, stacklevel=1 + sum(1 for _ in ours))


def loosely(name: str) -> str:
    return name.strip().casefold()


def _match(wanted: str, names: Sequence[str]) -> str | None:
    matches = [name for name in names if name == wanted]
    matches = matches or [name for name in names if loosely(name) == loosely(wanted)]
    if len(matches) > 1:
        raise InputError(
            f"{wanted!r} matches {len(matches)} columns ({', '.join(map(repr, matches[:_LISTED_NAMES]))}); "
            f"rename them so that only one is called {wanted!r}"
        )
    return matches[0] if matches else None


def _kept_column(wanted: str, names: Sequence[str]) -> str:
    name = _match(wanted, names)
    if name is None:
        raise InputError(
            f"there is no column {wanted!r} to keep{_suggestion(wanted, names)}; {_listing(names)}"
        )
    return name


def _suggestion(wanted: str, names: Sequence[str]) -> str:
    by_loose_name = {loosely(name): name for name in names if isinstance(name, str)}
    close = difflib.get_close_matches(loosely(wanted), by_loose_name, n=1)
    return f" (is {by_loose_name[close[0]]!r} meant?)" if close else ""


def _listing(names: Sequence[str]) -> str:
    if not names:
        return "the input has no columns"
    more = f" and {len(names) - _LISTED_NAMES:,} more" if len(names) > _LISTED_NAMES else ""
    return f"the columns are {', '.join(repr(name[:60]) for name in names[:_LISTED_NAMES])}{more}"
