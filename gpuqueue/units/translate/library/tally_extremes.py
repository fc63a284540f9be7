"""A Tally's `min` and `max`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from gpuqueue.core.tally_kind import TallyKind
from gpuqueue.core.types import Role
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.builder.conversions import hand_over
from gpuqueue.units.translate.builder.values import ArrayParameter, RefusalError, Static, Value, describe
from gpuqueue.units.translate.ir import statements as ir
from gpuqueue.units.translate.library import arrays, calls

_KINDS = {"min": TallyKind.MIN, "max": TallyKind.MAX}


@calls.call_method.register(ArrayParameter, first=True)
def _keep(
    b: Builder, owner: Value, name: str, given: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    if not (isinstance(owner, ArrayParameter) and owner.parameter.role is Role.TALLY and name in _KINDS):
        return NotImplemented
    tally = owner.parameter.name
    if keywords or len(given) != 2:
        raise RefusalError(f"a Tally's {name} takes an index and a value; write {tally}.{name}(0, value)")
    if owner.element.kind == "c":
        raise RefusalError(f"complex numbers have no order, so no {name}; keep abs(z) in a Tally[float]")
    at = arrays.locate(b, owner, given[0])
    value = hand_over(b, given[1], owner.element, describe(owner))
    b.emit(ir.TallyUpdate(tally, name, at.code, value.code_as(owner.element.storage)))
    b.mixed_tally_errors[tally] = b.error(
        f"{describe(owner)} takes one kind of operation: += and -=, or min, or max; use a Tally for each"
    )
    return Static(None)


def kinds(b: Builder) -> tuple[tuple[str, TallyKind], ...]:
    """The tallies that keep extremes. Refuses one that takes another operation too."""
    methods: dict[str, str] = {}
    for part in ir.walk(b.block):
        if (
            isinstance(part, ir.TallyUpdate)
            and methods.setdefault(part.parameter, part.method) != part.method
        ):
            raise b.mixed_tally_errors[part.parameter]
    return tuple((name, _KINDS[method]) for name, method in sorted(methods.items()) if method in _KINDS)
