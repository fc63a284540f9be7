"""The base of `Unit`, by which the translator knows a decorated function without importing its class."""

from types import FunctionType


class Wrapper:
    """Stands for a plain function. A unit that calls it gets that function's translation."""

    function: FunctionType
