"""The only code that runs where gpuqueue may be missing. It is pickled by value, so it stands alone."""

from __future__ import annotations

from typing import Any

from distributed import WorkerPlugin

from gpuqueue.cluster.protocol.keys import PLUGIN_NAME  # pickled as its value


def version_problem(version: str) -> str:
    """Why this process cannot serve a client of that version, or nothing."""
    remedy = f"install gpuqueue=={version} there"
    try:
        import gpuqueue
    except ImportError as error:
        return f"cannot import gpuqueue ({error}); {remedy}"
    found = getattr(gpuqueue, "__version__", "of no known version")
    return "" if found == version else f"has gpuqueue {found}, but the client has {version}; {remedy}"


class RuntimePlugin(WorkerPlugin):
    """Gives each worker its runtime. One that cannot have it stays up, and its heartbeat says why."""

    name = PLUGIN_NAME
    idempotent = True

    def __init__(self, version: str, metric: str) -> None:
        self.version = version
        self.metric = metric
        self.runtime: Any = None

    def setup(self, worker: Any) -> None:
        if problem := version_problem(self.version):
            worker.metrics[self.metric] = lambda _: {"problem": problem}
            return
        from gpuqueue.cluster.worker.runtime import WorkerRuntime

        self.runtime = WorkerRuntime(worker)

    def transition(self, key: Any, start: str, finish: str, **_: Any) -> None:
        if self.runtime is not None:
            self.runtime.task_moved(key, finish)

    async def teardown(self, worker: Any) -> None:
        if self.runtime is not None:
            await self.runtime.close()
        else:
            worker.metrics.pop(self.metric, None)
