"""Makes a job's rows outlive its client and every worker, without holding them in the scheduler's memory."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field
from typing import Any

from gpuqueue.cluster import dask_compat
from gpuqueue.cluster.protocol import keys
from gpuqueue.cluster.scheduler.file_relay import FileRelay
from gpuqueue.cluster.transport.job_rows import INPUT
from gpuqueue.cluster.transport.row_file import Extent, FileAddress, RowFile, may_hold_more

REVIEW_S = 0.25


@dataclass
class _KeptRows:
    """One job's files, by name."""

    client: str
    addresses: dict[str, FileAddress]  # in the client
    files: dict[str, RowFile] = field(default_factory=dict)  # the client's very files, or a copy of the input
    is_requested: bool = False  # the client was asked for that copy
    arriving: RowFile | None = None


class RowKeeper:
    """Holds each job's row files open until Dask forgets the job.

    On the client's machine that costs nothing. From another, the rows stay with the client. The input is
    copied to a file here only if the job is to outlive the client, as after `fire_and_forget`.
    """

    def __init__(self, scheduler: Any, patches: dask_compat.Patches, relay: FileRelay) -> None:
        self._scheduler = scheduler
        self._relay = relay
        self._jobs: dict[str, _KeptRows] = {}
        patches.receive("gpuqueue-rows-hold", self._hold)
        patches.receive("gpuqueue-rows-leave", self._leave)
        patches.answer("gpuqueue_rows_find", self._find)
        patches.answer("gpuqueue_rows_read", self._read)
        patches.answer("gpuqueue_input_write", self._write_input)
        patches.every(REVIEW_S, self._request_copies)
        patches.callback(self._drop_all)

    def serves(self, rows_key: str) -> bool:
        """Whether a client still runs errands under this key."""
        return keys.job_of_rows(rows_key) in self._jobs

    def review(self, job: str) -> None:
        """A task that Dask has released but not forgotten may be computed again, for its dependents."""
        if job in self._jobs and dask_compat.task_facts(self._scheduler, job) is None:
            self._drop(job)

    def client_left(self, client: str) -> None:
        for job in [job for job, kept in self._jobs.items() if kept.client == client]:
            self.review(job)

    def _drop(self, job: str) -> None:
        kept = self._jobs.pop(job)
        self._relay.job_is_over(kept.client, keys.rows_of(job))

    def _drop_all(self) -> None:
        for job in list(self._jobs):
            self._drop(job)

    def _hold(self, job: str, client: str, addresses: dict[str, Any]) -> None:
        """Comes before the job's graph on the client's stream, so every driver finds it."""
        kept = _KeptRows(client, {name: FileAddress(*address) for name, address in addresses.items()})
        self._jobs[job] = kept
        if may_hold_more():
            kept.files = {name: file for name, address in kept.addresses.items() if (file := address.open())}

    def _request_copies(self) -> None:
        for job, kept in self._jobs.items():
            if kept.is_requested or INPUT in kept.files or INPUT not in kept.addresses:
                continue
            if dask_compat.clients_wanting(self._scheduler, job) - {kept.client}:
                kept.is_requested = True
                self._relay.post(kept.client, {"job": job, "hand_over": True})

    def _leave(self, client: str) -> None:
        """Follows any `fire_and_forget` on the client's stream."""
        self._request_copies()
        self._relay.post(client, {"may_leave": True})

    def _find(self, job: str) -> dict[str, list[tuple[Any, ...]]] | None:
        """The addresses of each file, here and in the client."""
        if (kept := self._jobs.get(job)) is None:
            return None
        found = {name: [tuple(address)] for name, address in kept.addresses.items()}
        for name, file in kept.files.items():
            found[name].insert(0, tuple(file.address))
        return found

    async def _read(self, job: str, name: str, extent: tuple[int, int]) -> bytes | None:
        if job not in self._jobs or name not in self._jobs[job].files:
            return None
        return bytes(await asyncio.to_thread(self._jobs[job].files[name].read, Extent(*extent)))

    async def _write_input(self, job: str, offset: int, data: bytes, size_bytes: int) -> bool:
        """Takes the blocks in order. Returns whether the job still needs the copy."""
        if (kept := self._jobs.get(job)) is None:
            return False
        if kept.arriving is None:
            kept.arriving = await asyncio.to_thread(RowFile.create, size_bytes, kept.addresses[INPUT].token)
        await asyncio.to_thread(kept.arriving.write, offset, data)
        if offset + len(data) == size_bytes:
            kept.files[INPUT] = kept.arriving
        return True
