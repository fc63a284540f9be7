"""A complex number during translation. The IR knows only its two floats."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuqueue.units.translate.builder import values
from gpuqueue.units.translate.builder.values import Scalar
from gpuqueue.units.translate.ir.number_types import Type, type_of


@dataclass(frozen=True)
class Complex(values.Composite):
    """Two floats of one type: float for Python's complex, and np.float32 or np.float64 for NumPy's."""

    real: Scalar
    imag: Scalar

    @classmethod
    def of_constant(cls, number: Any) -> Complex:
        return cls(values.constant(number.real), values.constant(number.imag))

    @property
    def type(self) -> Type:
        return type_of(np.result_type(self.real.type.dtype, np.complex64), self.real.type.weak)

    @property
    def constant(self) -> Any:
        if self.real.constant is None or self.imag.constant is None:
            return None
        return self.type.python(complex(self.real.constant, self.imag.constant))

    def leaves(self) -> list[Scalar]:
        return [self.real, self.imag]

    def rebuild(self, new: Iterator[Scalar]) -> Complex:
        return Complex(next(new), next(new))

    def describe(self) -> str:
        return f"a complex value ({self.type})"
