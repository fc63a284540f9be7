"""The only code that runs where gpuqueue may be missing. It is pickled by value, so it stands alone."""

from __future__ import annotations

from typing import Any

from distributed import WorkerPlugin

PLUGIN_NAME = "gpuqueue"


def version_problem(version: str) -> str:
    """Why this process cannot serve a client of that version, or nothing."""
    remedy = f"install gpuqueue=={version} there"
    try:
        import gpuqueue
    except ImportError as error:
        return f"cannot import gpuqueue ({error}); {remedy}"
    found = getattr(gpuqueue, "__version__", "of no known version")
    return "" if found == version else f"has gpuqueue {found}, but the client has {version}; {remedy}"


class HostPlugin(WorkerPlugin):
    """Gives each worker a `Host`. A worker that cannot have one stays up, and says why in its heartbeat."""

    name = PLUGIN_NAME
    idempotent = True

    def __init__(self, version: str, metric: str) -> None:
        self.version = version
        self.metric = metric
        self.host: Any = None

    def setup(self, worker: Any) -> None:
        if problem := version_problem(self.version):
            worker.metrics[self.metric] = lambda _: {"problem": problem}
            return
        from gpuqueue.cluster.host import Host

        self.host = Host(worker)

    def transition(self, key: Any, start: str, finish: str, **_: Any) -> None:
        if self.host is not None:
            self.host.task_moved(key, finish)

    async def teardown(self, worker: Any) -> None:
        if self.host is not None:
            await self.host.close()
