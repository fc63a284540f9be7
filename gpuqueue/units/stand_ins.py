"""The functions of other libraries that every device replaces by one of ours.

The translator and the python device both look here, so they draw the same numbers and count the same steps.
A stand-in is a function that the translator knows, or a plain one written in the unit language.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

_NUMBA_TYPES = "int8 int16 int32 int64 uint8 uint16 uint32 uint64 intp float32 float64"

# By module and name, so that no library is imported here. A unit that uses one has imported it.
STAND_INS: dict[str, dict[str, Any]] = {
    "numba": {**{name: getattr(np, name) for name in _NUMBA_TYPES.split()}, "boolean": np.bool_},
}


def replaced_name(thing: object) -> tuple[str, str] | None:
    """The module and name under which `thing` has a stand-in."""
    if callable(thing):
        for module, entries in STAND_INS.items():
            names = getattr(sys.modules.get(module), "__dict__", {})
            for name in entries:
                if names.get(name) is thing:
                    return module, name
    return None


def stand_in(thing: Any) -> Any:
    """What a unit gets in place of `thing`. For most things that is `thing` itself."""
    found = replaced_name(thing)
    return STAND_INS[found[0]][found[1]] if found else thing
