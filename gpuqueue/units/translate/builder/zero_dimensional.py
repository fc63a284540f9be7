"""Arrays with no dimensions, such as np.asarray(1.0). They are numbers here, and refused where that shows."""

from __future__ import annotations

from collections.abc import Hashable

from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.values import OR_NUMBER, RefusalError, Value

Sites = frozenset[Hashable]


def sites(value: Value) -> Sites:
    """The places that may have made such an array of the value, or of something inside it."""
    return frozenset().union(*(leaf.array_sites for leaf in values.leaves(value)))


def marked(value: Value, made_at: Sites) -> Value:
    """The value, as such an array from one of these places."""
    if not made_at:
        return value
    return values.rebuild(value, (leaf._replace(array_sites=made_at) for leaf in values.leaves(value)))


def unmarked(value: Value) -> Value:
    return values.rebuild(value, (leaf._replace(array_sites=frozenset()) for leaf in values.leaves(value)))


def require_unshared(b: Builder, name: str, value: Value) -> None:
    """Before `name += ...`, which in NumPy changes the array under all its names."""
    if not (made_at := sites(value)):
        return
    for holder, held in (b.flow or {}).items():
        if holder.key != (b.frame.call, name) and (made_at & sites(held)) - {OR_NUMBER}:
            raise RefusalError(
                f"{name!r} is an array with no dimensions, so NumPy would change {holder.what} too; "
                f"write {name} = {name} + ..., or share an array of one element"
            )


def is_array(value: Value) -> bool:
    """Of a number, for a question whose answer differs between a number and an array."""
    if OR_NUMBER in sites(value):
        raise RefusalError("this may be an array with no dimensions, or a number; test np.ndim(...) == 0")
    return bool(sites(value))
