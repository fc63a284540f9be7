"""A job's `until` function, on its way from the client to the driver."""

from __future__ import annotations

import pickle

import cloudpickle

from gpuqueue.core.errors import InputError
from gpuqueue.core.until import Until


class SentUntil:
    """A job's `until` function, on its way to the driver.

    Pickled apart from its job, so that a function that cannot travel is named as the cause.
    """

    def __init__(self, until: Until) -> None:
        try:
            self._pickled = cloudpickle.dumps(until)
        except Exception as error:
            raise InputError(
                f"until cannot be sent to the cluster ({error}); it runs there, so let it use only its "
                "Result and plain values"
            ) from error

    def load(self) -> Until:
        try:
            return pickle.loads(self._pickled)
        except Exception as error:
            raise InputError(
                f"until cannot be loaded on a worker ({type(error).__name__}: {error}); install its module "
                "there, or define it and what it calls in your script"
            ) from error
