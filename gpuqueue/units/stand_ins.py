"""The functions of other libraries that every device replaces by one of ours.

The translator and the python device both look here, so they draw the same numbers and count the same steps.
A stand-in is a function that the translator knows, or one of the prelude.
"""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

import numpy as np

from gpuqueue.units import intrinsics
from gpuqueue.units.prelude import (
    bisection,
    counting,
    folding,
    heaps,
    is_in_prelude,
    iteration,
    lambert,
    nd_iteration,
    normal_distribution,
    numba_helpers,
    numpy_choices,
    numpy_generator,
    numpy_random,
    operators,
    python_random,
    quadrature,
    queues,
    root_finding,
    sorting,
    special,
    vectorizing,
)

_NUMBA_TYPES = "int8 int16 int32 int64 uint8 uint16 uint32 uint64 intp float32 float64 complex64 complex128"


def _public(module: ModuleType) -> dict[str, Any]:
    own = {name: thing for name, thing in vars(module).items() if is_in_prelude(thing)}
    return {name: f for name, f in own.items() if f.__module__ == module.__name__ and name[0] != "_"}


# By module and name, so that no library is imported here. A unit that uses one has imported it.
STAND_INS: dict[str, dict[str, Any]] = {
    "bisect": _public(bisection),
    "builtins": {**_public(sorting), "filter": folding.filter},
    "collections": {"deque": queues.Deque},
    "functools": {"reduce": folding.reduce},
    "heapq": _public(heaps),
    "itertools": _public(iteration),
    "math": {**_public(counting), "fsum": folding.fsum},
    "numba": {
        **{name: getattr(np, name) for name in _NUMBA_TYPES.split()},
        "boolean": np.bool_,
        "literal_unroll": numba_helpers.literal_unroll,
        "prange": intrinsics.prange,
    },
    "numba.cuda.local": {"array": numba_helpers.local_array},
    "numba.typed.typedlist": {"List": list},
    "numpy": {"vectorize": vectorizing.vectorize, **_public(nd_iteration)},
    "numpy.random": {
        **_public(numpy_random),
        **_public(numpy_choices),
        "default_rng": numpy_generator.default_rng,
    },
    "operator": {**_public(operators), "abs": abs, "itemgetter": operators.ItemGetter},
    "Generator": vars(numpy_generator.GENERATOR),
    "random": {**_public(python_random), "seed": numpy_random.seed},
    "norm": _public(normal_distribution),
    "scipy.integrate": _public(quadrature),
    "scipy.optimize": {name: getattr(root_finding, name) for name in ("bisect", "brentq", "newton")},
    "scipy.special": {**_public(special), **_public(lambert)},
}
# The entry above that holds the methods of each class. An instance's own seed and state are not used.
_CLASSES = {
    ("numpy.random", "Generator"): "Generator",
    ("numpy.random", "RandomState"): "numpy.random",
    ("random", "Random"): "random",
    ("scipy.stats._continuous_distns", "norm_gen"): "norm",
}


def replaced_name(thing: object) -> tuple[str, str] | None:
    """The entry and name under which `thing` has a stand-in."""
    if not callable(thing):
        return None
    for entry, stand_ins in STAND_INS.items():
        names = _names_in(entry)
        for name in stand_ins:
            if names.get(name) is thing:
                return entry, name
    owner, name = getattr(thing, "__self__", None), getattr(thing, "__name__", "")
    for (module, kind), entry in _CLASSES.items():
        if type(owner) is _names_in(module).get(kind) and name in STAND_INS[entry]:
            return entry, name
    return None


def _names_in(module: str) -> dict[str, Any]:
    """Numba's `cuda.local` is a class that passes for a module."""
    parent, _, name = module.rpartition(".")
    return getattr(sys.modules.get(module) or (parent and _names_in(parent).get(name)), "__dict__", {})


def stand_in(thing: Any) -> Any:
    """What a unit gets in place of `thing`. For most things that is `thing` itself."""
    found = replaced_name(thing)
    return STAND_INS[found[0]][found[1]] if found else thing
