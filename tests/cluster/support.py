"""Clusters for tests, and ways to watch and disturb them."""

import logging

import numpy as np
from distributed import LocalCluster

import gpuqueue
from benchmarks.cluster_stand_ins import Cost, StandIns
from gpuqueue.cluster.protocol import events
from gpuqueue.cluster.protocol.keys import PLUGIN_NAME
from gpuqueue.engine.devices import open_engine
from tests import waiting
from tests.cluster.units import draw, visits

WAIT_S = 90


def wait_until(condition):
    return waiting.wait_until(condition, WAIT_S, poll_s=0.03)


def threaded_cluster(workers=2, **options):
    """In this process, so that a test can reach into it. One thread a worker, as dask-cuda gives."""
    defaults = {
        "processes": False,
        "protocol": "tcp",
        "host": "127.0.0.1",
        "scheduler_port": 0,
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
        "silence_logs": logging.CRITICAL,
        "memory_limit": "1000GB",  # its workers would count all of this process's memory
    }
    return LocalCluster(n_workers=workers, threads_per_worker=1, **defaults | options)


def host_of(worker):
    return worker.plugins[PLUGIN_NAME].runtime


def job_events(future, kind=object):
    decoded = (events.decode(message) for _, message in future.client.get_events(events.TOPIC))
    return [event for event in decoded if event.job == future.key and isinstance(event, kind)]


def accepted_items(future):
    return sum(event.stop - event.start for event in job_events(future, events.ChunkAccepted))


def pace(service, count, work_s, **options):
    """Makes `count` items take `work_s` on one worker, without using the CPU."""
    service.client.register_plugin(StandIns(Cost(count, work_s), **options))


def submit_draws(service, count, **options):
    return service.submit(draw, count, constants=visits(), **options)


def assert_same_draws(result, count, seed=0):
    expected = gpuqueue.WorkQueue(device="cpu").consume(draw, count, constants=visits(), seed=seed)
    np.testing.assert_array_equal(result["draw"], expected["draw"])
    np.testing.assert_array_equal(result["visits"], expected["visits"])


class Hooked:
    """The CPU engine, with `before(work, batch, stop)` called ahead of each chunk."""

    def __init__(self, before):
        self.before = before
        self.running = []

    def run(self, work, batch, options, stop):
        self.running.append(batch)
        try:
            self.before(work, batch, stop)
            return open_engine("cpu").run(work, batch, options, stop)
        finally:
            self.running.pop()
