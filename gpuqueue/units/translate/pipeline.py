"""Runs the translator's stages."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Mapping
from types import FunctionType
from typing import Any

from gpuqueue.core.errors import TranslationError
from gpuqueue.core.types import Parameter, Role
from gpuqueue.units.array_layout import ArrayLayout
from gpuqueue.units.deep_calls import recursion_limit
from gpuqueue.units.item_limits import ItemLimits
from gpuqueue.units.program import Program
from gpuqueue.units.translate.builder.builder import Builder
from gpuqueue.units.translate.cpp.unit_struct import emit, local_blocks
from gpuqueue.units.translate.ir.costs import step_cost
from gpuqueue.units.translate.ir.number_types import size_bytes
from gpuqueue.units.translate.ir.statements import Draw, rows_added, walk
from gpuqueue.units.translate.ir.typed_unit import TypedUnit
from gpuqueue.units.translate.library import tally_extremes
from gpuqueue.units.translate.passes.fixed_powers import fix_powers
from gpuqueue.units.translate.passes.list_memory import give_lists_memory
from gpuqueue.units.translate.passes.measure import measuring_code
from gpuqueue.units.translate.passes.optimize import optimize
from gpuqueue.units.translate.passes.placement import place_arrays
from gpuqueue.units.translate.passes.recursion import give_recursion_a_stack
from gpuqueue.units.translate.passes.resumable import lower
from gpuqueue.units.translate.python.freeze import freeze
from gpuqueue.units.translate.source.check import TOO_DEEP
from gpuqueue.units.translate.source.environment import Environment
from gpuqueue.units.translate.source.own_code import digest_own_code
from gpuqueue.units.translate.source.recompiles import warn_of_recompiles
from gpuqueue.units.translate.syntax.infer import UnitCall, infer


@recursion_limit
def translate(
    original: FunctionType,
    name: str,
    parameters: tuple[Parameter, ...],
    column_names: frozenset[str],
    fastmath: bool,
    limits: ItemLimits,
    namespace: Mapping[str, Any],
    layouts: Mapping[str, ArrayLayout],
) -> tuple[Program, Environment]:
    """The program, and what it read outside its own text."""
    environment = Environment(limits)
    function = environment.function(original)
    source = function.source
    try:
        call = UnitCall(function, name, parameters, column_names, fastmath, namespace, {})
        typed, built = _inferred(call, layouts, environment)
        extremes = tally_extremes.kinds(built)
        stack = give_recursion_a_stack(typed, limits.max_depth)
        give_lists_memory(typed, limits.max_list_length, stack)
        place_arrays(typed, limits)
        fix_powers(typed)  # before the code is copied, so that a length is measured as the item will find it
        measure = measuring_code(typed, limits) if typed.pools else None
        typed.layouts = layouts
        optimize(typed)
        cut = lower(typed)
        text, messages = emit(typed, cut, measure if typed.used_pools else None)
        python = freeze(function, environment, built.hooks, built.knowledge.array_steps, fastmath)
        own_code = digest_own_code(function, environment)
    except RecursionError:  # the caller's own stack was deep already, or a list holds itself
        raise source.error(source.definition, TOO_DEEP) from None
    program = Program(
        name=name,
        location=f"{source.path}:{source.definition.lineno}",
        source=text,
        own_code=own_code,
        parameters=parameters,
        column_names=column_names,
        outputs=typed.outputs,
        failure_messages=tuple(messages),
        ranks=tuple(sorted((built.knowledge.least_ranks | built.knowledge.ranks).items())),
        pools=tuple(typed.pools[pool].dtype for pool in typed.used_pools),
        spawns=built.knowledge.spawns,
        fastmath=fastmath,
        step_cost=max(step_cost(stage.step) if stage.step else 0 for stage in cut.stages),
        several_loops=len(cut.stages) > 1,
        uneven_inner_loops=cut.has_uneven_inner_loops,
        shares_loops=bool(cut.offers),
        draws=any(isinstance(part, Draw) for part in walk(typed.body)),
        locals_bytes=sum(size_bytes(var.type) for var in local_blocks(typed)),
        python=python,
        limits=limits,
        rows_per_call=max(rows_added(typed.body), 1) if typed.yields else 0,
        extremes=extremes,
    )
    warn_of_recompiles(original, environment)
    return program, environment


def _inferred(
    call: UnitCall, layouts: Mapping[str, ArrayLayout], environment: Environment
) -> tuple[TypedUnit, Builder]:
    """If the unit fits only other numbers of dimensions than its constants have, they are at fault."""
    arrays = [part.name for part in call.parameters if part.role is Role.ARRAY and part.name in layouts]
    ranks = {name: len(layouts[name].later_axes) + 1 for name in arrays}
    try:
        return infer(dataclasses.replace(call, ranks=ranks), environment)
    except TranslationError:
        if ranks:
            with contextlib.suppress(TranslationError):
                typed, built = infer(call, environment)
                if not built.knowledge.guessed_rank:
                    return typed, built
        raise
