"""Schedulers in the tests' own process, on the loopback address."""

import urllib.request

from distributed import LocalCluster

from gpuqueue.cluster.protocol.events import TOPIC, encode


def local_cluster(**options):
    defaults = {"n_workers": 0, "processes": False, "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    return LocalCluster(host="127.0.0.1", worker_dashboard_address="127.0.0.1:0", **defaults | options)


def http_root(client):
    return f"http://127.0.0.1:{client.scheduler_info()['services']['dashboard']}"


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60) as response:
        return response.read().decode()


def publish(client, events):
    def log_all(dask_scheduler):
        for event in events:
            dask_scheduler.log_event(TOPIC, encode(event))

    client.run_on_scheduler(log_all)
