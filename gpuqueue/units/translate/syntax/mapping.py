"""`map`, which calls its function as each element is asked for."""

from __future__ import annotations

from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.values import Lazy, Scalar, Value
from gpuqueue.units.translate.library import calls, iterables
from gpuqueue.units.translate.syntax import members


def _map(b: Builder, function: Value, first: Value, /, *others: Value) -> Lazy:
    source, kept = iterables.zip_of(b, first, *others), b.keep_all(function)
    node = getattr(b.node, "func", b.node)  # no call, so that no array's steps are put down to it

    def at(place: Scalar) -> Value:
        given = iterables.spread(b, source.at(place))
        with b.at(node):
            return b.keep_all(members.call(b, kept, *given))

    return Lazy(source.count, at, has=source.has, has_effects=True)


calls.add_rules({map: _map})
