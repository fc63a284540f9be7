"""A unit written in C++."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from gpuqueue.core.errors import InputError
from gpuqueue.core.limits import MAX_FAILURE_SITES
from gpuqueue.core.types import Parameter, Quotients
from gpuqueue.units import cpp
from gpuqueue.units.array_layout import Layouts
from gpuqueue.units.program import Output, Program
from gpuqueue.units.signature import (
    NUMBER_TYPES,
    check_outputs,
    check_parameter_count,
    make_parameter,
    number_type,
    with_quotients,
)

_COMMENTS_AND_STRINGS = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)


class CudaUnit:
    """Wraps the C++ struct `name` in `source`, which has `start` and `step` as unit/item.cuh describes.

    The struct's `Args` is generated, with a field for each parameter and each output. One return type makes
    an output named `result` in C++ and `name` in Python. `item.fail(k)` fails with `errors[k]`.
    """

    def __init__(
        self,
        source: str,
        name: str,
        parameters: Mapping[str, object] | None = None,
        returns: object = None,
        errors: Sequence[str] = (),
        fastmath: bool = False,
    ) -> None:
        if not isinstance(source, str):
            raise InputError(f"source is a {type(source).__name__}; give the C++ text as a string")
        if isinstance(errors, str) or len(errors) > MAX_FAILURE_SITES:
            raise InputError(f"errors must be a list of at most {MAX_FAILURE_SITES:,} messages")
        if not isinstance(parameters, Mapping | None):
            raise InputError(f"parameters={parameters!r} is not allowed; give a mapping of names to types")
        parameters = parameters or {}
        check_parameter_count(len(parameters))
        named = returns if isinstance(returns, Mapping) else {} if returns is None else {"result": returns}
        for identifier in (name, *parameters, *named):
            if not (isinstance(identifier, str) and identifier.isascii() and identifier.isidentifier()):
                raise InputError(
                    f"{identifier!r} is not a C++ name; use ASCII letters, digits and underscores"
                )
        if repeated := sorted(parameters.keys() & named.keys()):
            raise InputError(f"{repeated[0]!r} names both a parameter and an output; rename one")
        self.name = name
        self.source = source
        self.fastmath = bool(fastmath)
        self.errors = tuple(map(str, errors))
        self.parameters = tuple(make_parameter(*entry) for entry in parameters.items())
        self._outputs = {
            field: _output(field if named is returns else name, annotation)
            for field, annotation in named.items()
        }
        check_outputs(self._outputs.values(), self.parameters)
        self._words = frozenset(re.findall(r"\w+", _COMMENTS_AND_STRINGS.sub("", source)))
        if "start_child" in self._words and self._outputs:
            raise InputError(f"{name} spawns, so it cannot have outputs; report through a Tally or an Atomic")
        self._programs: dict[tuple[frozenset[str], Quotients], Program] = {}

    def __repr__(self) -> str:
        return f"<gpuqueue CudaUnit {self.name}>"

    def program(
        self, column_names: frozenset[str], quotients: Quotients = frozenset(), layouts: Layouts = ()
    ) -> Program:
        if (column_names, quotients) not in self._programs:
            parameters = with_quotients(self.parameters, quotients)
            self._programs[column_names, quotients] = Program(
                name=self.name,
                location=f"{self.name}.cu:1",
                source=self._whole_source(parameters, column_names),
                own_code=f"{self.name}\n{self.source}",
                parameters=parameters,
                column_names=column_names,
                outputs=tuple(self._outputs.values()),
                failure_messages=self.errors,
                spawns="start_child" in self._words,
                several_loops="kLoopShapes" in self._words,
                shares_loops="kShares" in self._words,
                draws="RandomState" in self._words,
                reads_slot="slot" in self._words,
                fastmath=self.fastmath,
            )
        return self._programs[column_names, quotients]

    def _whole_source(self, parameters: Sequence[Parameter], column_names: frozenset[str]) -> str:
        fields = [(cpp.field_type(parameter, column_names), parameter.name) for parameter in parameters]
        fields += [(f"Output<{cpp.cpp_type(output.dtype)}>", name) for name, output in self._outputs.items()]
        parts = [cpp.PREAMBLE, cpp.args_struct(fields), cpp.line_directive(1, f"{self.name}.cu"), self.source]
        parts += ["", cpp.END_OF_USER_LINES]
        if self.name != "Unit":
            parts.append(f"using Unit = ::{self.name};")
        return "\n".join(parts) + "\n"


def _output(name: str, annotation: object) -> Output:
    number = number_type(annotation)
    if number is None:
        raise InputError(f"output {name!r} cannot be a {annotation!r}; use {NUMBER_TYPES}")
    return Output(name, number[0])
