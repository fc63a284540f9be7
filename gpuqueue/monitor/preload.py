"""Starts the monitor with the scheduler: `dask scheduler --preload gpuqueue.monitor.preload`."""

from __future__ import annotations

import logging

from distributed import Scheduler

from gpuqueue.monitor.plugin import attach_monitor


def dask_setup(scheduler: Scheduler) -> None:
    if problem := attach_monitor(scheduler):
        logging.getLogger(__name__).warning(problem)
