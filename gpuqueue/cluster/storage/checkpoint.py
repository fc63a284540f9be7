"""A folder from which a job resumes. Reading it never unpickles.

    manifest.json        the format's version, and what the job is
    START-STOP.npz       a finished range: its tallies, failures and stats, and its rows if they are gathered
    START-STOP.parquet   its rows, if they go to an output; the .npz file holds their checksum
    lock, owner          held by the running job, and that job's key

Each file appears by an atomic rename, and carries checksums, so nothing has to be synced or closed tidily.
"""

from __future__ import annotations

import errno
import hashlib
import json
import os
import re
import secrets
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from gpuqueue.cluster.policy.ranges import RangeSet, Span
from gpuqueue.cluster.protocol.events import decode_stats, encode_stats
from gpuqueue.cluster.protocol.report import Origin, Report
from gpuqueue.core.errors import InputError, ItemError, OutputError
from gpuqueue.core.outcome import Outcome
from gpuqueue.units.work import Work

if TYPE_CHECKING:
    import pyarrow as pa

    from gpuqueue.streams.outputs.output import Output

FORMAT_VERSION = 1
_PART_NAME = re.compile(r"([0-9]+)-([0-9]+)\.npz")
_DAMAGE = (
    OSError,
    ValueError,
    KeyError,
    TypeError,
    EOFError,
    NotImplementedError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)
_LABELS = {"rows": "kind of result (one has an output, and the other has none)"}


def job_identity(work: Work, input_fingerprint: str, has_output: bool) -> dict[str, Any]:
    """All that the answers depend on."""
    return {
        "unit": work.program.identity,
        "seed": work.options.seed,
        "max_steps": work.options.max_steps,
        "input": input_fingerprint,
        "rows": "parquet" if has_output and work.program.outputs else "npz",
        "constants": {name: _digest(value) for name, value in work.constants.items()},
    }


def _digest(value: Any) -> str:
    array = np.ascontiguousarray(value)
    digest = hashlib.sha256(repr((array.dtype.str, array.shape)).encode())
    digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


@dataclass(frozen=True)
class Checkpoint:
    folder: Path

    @property
    def _manifest(self) -> Path:
        return self.folder / "manifest.json"

    def rows_path(self, span: Span) -> Path:
        return self.folder / f"{span.start}-{span.stop}.parquet"

    def check(self, identity: Mapping[str, Any]) -> None:
        """Refuses a folder that is another job's checkpoint, or is something else."""
        if not self._manifest.exists():
            self._check_unused()
            return
        try:
            manifest = json.loads(self._manifest.read_bytes())
            version = manifest["version"]
            differences = _differences(manifest["job"], identity) if version == FORMAT_VERSION else []
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{self._manifest} cannot be read ({error!r}), so nothing says whose parts these are; "
                "remove the folder to start over"
            ) from None
        if version != FORMAT_VERSION:
            raise InputError(
                f"the checkpoint {self.folder} has format {version!r}, and this gpuqueue reads format "
                f"{FORMAT_VERSION}; resume it with the gpuqueue that wrote it"
            )
        if differences:
            raise InputError(
                f"the checkpoint {self.folder} was written for another {', '.join(differences)}; "
                "run the job as it was, or give a new checkpoint folder"
            )

    def _check_unused(self) -> None:
        if not self.folder.exists():
            return
        if not self.folder.is_dir():
            raise InputError(f"the checkpoint {self.folder} is a file; name a folder")
        names = [p.name for p in self.folder.iterdir() if p.suffix != ".tmp"]
        if strangers := set(names) - {"lock", "owner", "lost+found", self._manifest.name}:
            raise InputError(
                f"the folder {self.folder} holds {min(strangers)!r} but no manifest.json, so it is not a "
                "checkpoint; give a new or empty folder"
            )

    def begin(self, identity: Mapping[str, Any]) -> None:
        """For the job that holds the lock."""
        self.check(identity)
        if not self._manifest.exists():
            with self._new_file(self._manifest) as file:
                file.write(json.dumps({"version": FORMAT_VERSION, "job": identity}, indent=2).encode())
                file.flush()
                os.fsync(file.fileno())  # a damaged part is redone, but a damaged manifest loses all

    def write_rows(self, output: Output, table: pa.Table, span: Span) -> None:
        self._check_visible()
        replace(output, path=self.folder, working_folder=self.folder).write_part(table, *span)

    def write_part(self, report: Report) -> None:
        self._check_visible()
        outcome, rows = report.outcome, self.rows_path(report.span)
        facts = {
            "span": list(report.span),
            "worker": report.worker,
            "started_at": report.started_at,
            "ended_at": report.ended_at,
            "origin": report.origin,
            "stats": encode_stats(outcome.stats),
            "failures": [[int(failure.index), failure.message] for failure in outcome.failures],
            "columns": list(outcome.columns),
            "tallies": list(outcome.tallies),
            "rows_crc32": _crc32(rows) if rows.exists() else None,
        }
        arrays: dict[str, Any] = {
            "facts": np.frombuffer(json.dumps(facts).encode(), np.uint8),
            "failed_indices": outcome.failed_indices,
            **{f"column_{n}": column for n, column in enumerate(outcome.columns.values())},
            **{f"tally_{n}": tally for n, tally in enumerate(outcome.tallies.values())},
        }
        with self._new_file(rows.with_suffix(".npz")) as file:
            np.savez(file, **arrays)

    def read_parts(self, *, with_failures: bool = True) -> Iterator[Report]:
        """Sound parts that do not overlap. A damaged one is removed, so that its items are run again."""
        for unfinished in self.folder.glob("*.tmp"):
            unfinished.unlink(missing_ok=True)
        names = filter(None, map(_PART_NAME.fullmatch, os.listdir(self.folder)))
        spans = [Span(int(name[1]), int(name[2])) for name in names]
        kept = RangeSet()
        for span in sorted(spans, key=lambda span: span.items, reverse=True):
            if kept.overlaps(span):
                continue
            try:
                report = self._read_part(span)
            except _DAMAGE:
                self.rows_path(span).with_suffix(".npz").unlink(missing_ok=True)
                self.rows_path(span).unlink(missing_ok=True)
                continue
            if with_failures or not report.outcome.failures:
                kept.add(span)
                yield report

    def _read_part(self, span: Span) -> Report:
        rows = self.rows_path(span)
        with zipfile.ZipFile(rows.with_suffix(".npz")) as part:
            if part.testzip() is not None:
                raise ValueError("a checksum does not match")
        with np.load(rows.with_suffix(".npz"), allow_pickle=False) as part:
            facts = json.loads(part["facts"].tobytes())
            if facts["span"] != list(span) or facts["rows_crc32"] not in (
                None,
                rows.exists() and _crc32(rows),
            ):
                raise ValueError("the part is not what was written")
            outcome = Outcome(
                *span,
                columns={name: part[f"column_{n}"] for n, name in enumerate(facts["columns"])},
                tallies={name: part[f"tally_{n}"] for n, name in enumerate(facts["tallies"])},
                failed_indices=part["failed_indices"],
                failures=tuple(ItemError(*failure) for failure in facts["failures"]),
                stats=decode_stats(facts["stats"]),
            )
        origin = Origin(*facts["origin"]) if facts.get("origin") else None
        return Report(outcome, facts["worker"], facts["started_at"], facts["ended_at"], origin)

    def _check_visible(self) -> None:
        if not self._manifest.exists():
            raise InputError(
                f"a worker does not see the checkpoint {self.folder}; put it on a file system that all "
                "workers share, and leave it there while the job runs"
            )

    @contextmanager
    def _new_file(self, path: Path) -> Iterator[BinaryIO]:
        unfinished = self.folder / f"{secrets.token_hex(8)}.tmp"
        try:
            with unfinished.open("wb") as file:
                yield file
            unfinished.replace(path)
        except OSError as error:
            unfinished.unlink(missing_ok=True)
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            raise OutputError(
                f"cannot write the checkpoint {self.folder}: {error.strerror}. Its finished parts are kept; "
                f"{'free some space, and ' if is_full else ''}run the job again to resume"
            ) from None


def _differences(stored: Mapping[str, Any], identity: Mapping[str, Any]) -> list[str]:
    found = [_LABELS.get(name, name) for name in ("unit", "input", "rows") if stored[name] != identity[name]]
    for name in ("seed", "max_steps"):
        if stored[name] != identity[name]:
            found.append(f"{name} ({stored[name]}, not {identity[name]})")
    before, now = stored["constants"], identity["constants"]
    return found + [
        f"constant {name!r}" for name in sorted({*before, *now}) if before.get(name) != now.get(name)
    ]


def _crc32(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum
