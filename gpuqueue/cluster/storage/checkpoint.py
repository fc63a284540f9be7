"""A folder from which a job resumes. Reading it never unpickles.

    manifest.json        the format's version, and what the job is
    START-STOP.npz       a finished range: its failures and stats, small tallies, and rows that are gathered
    START-STOP.parquet   its rows, if they go to an output; the .npz file holds their checksum
    tallies-ITEMS.npz    large tallies, summed over the ranges that it lists; the last two are kept
    running/             the lock, with the drafts of the job that holds it

Each file appears by an atomic rename, and carries checksums, so nothing has to be closed tidily.
"""

from __future__ import annotations

import errno
import json
import os
import re
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpuqueue.cluster.policy.ranges import RangeSet, Span
from gpuqueue.cluster.protocol.events import decode_stats, encode_stats
from gpuqueue.cluster.protocol.report import Origin, Report
from gpuqueue.cluster.storage.manifest import FORMAT_VERSION, MANIFEST_NAME, check_manifest, encode_manifest
from gpuqueue.cluster.storage.shared_folder import wait_for_folder
from gpuqueue.core.atomic_file import atomic_file
from gpuqueue.core.errors import InputError, ItemError, OutputError
from gpuqueue.core.outcome import Outcome
from gpuqueue.core.stop import StopSignal

if TYPE_CHECKING:
    import pyarrow as pa

    from gpuqueue.streams.outputs.output import Output

PART_TALLY_BYTES = 8 * 2**10  # tallies up to this size are saved with each part, and larger ones summed
_SUMS_KEPT = 2  # if the last is damaged, the one before still saves most of the work
_SUMS_NAME = re.compile(r"tallies-([0-9]+)\.npz")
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


@dataclass(frozen=True)
class TallySums:
    """Tallies that are summed over the items of `counted`."""

    tallies: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    counted: RangeSet = field(default_factory=RangeSet)


def are_summed(tallies: Mapping[str, Any]) -> bool:
    """Whether a checkpoint keeps these tallies as `TallySums`, and not in each part."""
    return sum(tally.nbytes for tally in tallies.values()) > PART_TALLY_BYTES


@dataclass(frozen=True)
class Checkpoint:
    """Reads and writes a checkpoint folder. Every change goes through `drafts`, and so needs the lock."""

    folder: Path
    drafts: Path | None = None  # that of the driver's `FolderLock`

    def rows_path(self, span: Span) -> Path:
        return self.folder / f"{span.start}-{span.stop}.parquet"

    def check(self, identity: Mapping[str, Any]) -> None:
        """Refuses a folder that is another job's checkpoint, or is something else."""
        check_manifest(self.folder, identity)

    def begin(self, identity: Mapping[str, Any]) -> None:
        """Makes the folder this job's, in today's format, and clears away what killed writers left."""
        if check_manifest(self.folder, identity) != FORMAT_VERSION:
            # A damaged part is run again, but a damaged manifest loses all.
            with self._new_file(self.folder / MANIFEST_NAME, sync=True) as draft:
                draft.write_bytes(encode_manifest(identity))
        for scrap in list(self.folder.glob("*.tmp")):
            self._remove(scrap)

    def wait_until_visible(self, stop: StopSignal) -> None:
        assert self.drafts is not None
        if not wait_for_folder(self.drafts, stop):
            raise InputError(
                f"a worker does not see the checkpoint {self.folder}; put it on a file system that all "
                "workers share, and leave it there while the job runs"
            )

    def write_rows(self, output: Output, table: pa.Table, span: Span) -> int:
        """Returns the checksum that `write_part` takes."""
        with self._new_file(self.rows_path(span)) as draft:
            output.write_parquet(table, draft)
            return _crc32(draft)

    def write_part(self, report: Report, rows_crc32: int | None = None) -> None:
        outcome, is_summed = report.outcome, are_summed(report.outcome.tallies)
        if is_summed:
            outcome = replace(outcome, tallies={})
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
            "is_summed": is_summed,
            "rows_crc32": rows_crc32,
        }
        arrays: dict[str, Any] = {
            "failed_indices": outcome.failed_indices,
            **{f"column_{n}": column for n, column in enumerate(outcome.columns.values())},
            **{f"tally_{n}": tally for n, tally in enumerate(outcome.tallies.values())},
        }
        if outcome.index is not None:
            arrays["index"] = outcome.index
        self._save(self.rows_path(report.span).with_suffix(".npz"), facts, arrays)

    def write_sums(self, sums: TallySums) -> None:
        facts = {"tallies": list(sums.tallies), "counted": list(sums.counted)}
        arrays = {f"tally_{n}": tally for n, tally in enumerate(sums.tallies.values())}
        self._save(self.folder / f"tallies-{sums.counted.items}.npz", facts, arrays, sync=True)
        for older in self._sums_paths()[_SUMS_KEPT:]:
            self._remove(older)

    def read_sums(self) -> TallySums:
        """The sound sums of the most items. Damaged ones are removed."""
        for path in self._sums_paths():
            try:
                with _opened(path) as (facts, arrays):
                    tallies = {name: arrays[f"tally_{n}"] for n, name in enumerate(facts["tallies"])}
                    return TallySums(tallies, RangeSet(facts["counted"]))
            except _DAMAGE:
                self._remove(path)
        return TallySums()

    def read_parts(self, summed: RangeSet | None = None, *, with_failures: bool = True) -> Iterator[Report]:
        """Sound parts that do not overlap, and whose tallies are either all in `summed` or all their own.

        Any other is left out, so that its items are run again.
        """
        names = filter(None, map(_PART_NAME.fullmatch, os.listdir(self.folder)))
        spans = [Span(int(name[1]), int(name[2])) for name in names]
        kept, summed = RangeSet(), summed or RangeSet()
        for span in sorted(spans, key=lambda span: span.items, reverse=True):
            if kept.overlaps(span):
                continue
            try:
                report = self._read_part(span, summed)
            except _DAMAGE:
                self._remove(self.rows_path(span).with_suffix(".npz"))
                self._remove(self.rows_path(span))
                continue
            if with_failures or not report.outcome.failures:
                kept.add(span)
                yield report

    def _read_part(self, span: Span, summed: RangeSet) -> Report:
        rows = self.rows_path(span)
        with _opened(rows.with_suffix(".npz")) as (facts, part):
            rows_crc32 = facts["rows_crc32"]
            if facts["span"] != list(span) or (rows_crc32 is not None and rows_crc32 != _crc32(rows)):
                raise ValueError("the part is not what was written")
            if not summed.covers(span) and (facts.get("is_summed") or summed.overlaps(span)):
                raise ValueError("the part's tallies were not saved")
            outcome = Outcome(
                *span,
                columns={name: part[f"column_{n}"] for n, name in enumerate(facts["columns"])},
                tallies={name: part[f"tally_{n}"] for n, name in enumerate(facts["tallies"])},
                failed_indices=part["failed_indices"],
                failures=tuple(ItemError(*failure) for failure in facts["failures"]),
                stats=decode_stats(facts["stats"]),
                index=part.get("index"),
            )
        origin = Origin(*facts["origin"]) if facts.get("origin") else None
        return Report(outcome, facts["worker"], facts["started_at"], facts["ended_at"], origin)

    def _sums_paths(self) -> list[Path]:
        """That of the most items first."""
        names = filter(None, map(_SUMS_NAME.fullmatch, os.listdir(self.folder)))
        return [self.folder / name[0] for name in sorted(names, key=lambda name: -int(name[1]))]

    def _save(self, path: Path, facts: object, arrays: Mapping[str, Any], *, sync: bool = False) -> None:
        with self._new_file(path, sync=sync) as draft, draft.open("wb") as file:
            np.savez(file, facts=np.frombuffer(json.dumps(facts).encode(), np.uint8), **arrays)

    def _remove(self, path: Path) -> None:
        """By way of the drafts, so that a driver that has lost the lock removes nothing."""
        if self.drafts is None:
            return
        with suppress(OSError):
            scrap = path.rename(self.drafts / secrets.token_hex(8))
            if scrap.is_dir():
                shutil.rmtree(scrap)
            else:
                scrap.unlink()

    @contextmanager
    def _new_file(self, path: Path, *, sync: bool = False) -> Iterator[Path]:
        assert self.drafts is not None
        try:
            with atomic_file(path, drafts=self.drafts, sync=sync) as draft:
                yield draft
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else error
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            raise OutputError(
                f"cannot write the checkpoint {self.folder}: {reason}. Its finished parts are kept; "
                f"{'free some space, and ' if is_full else ''}run the job again to resume"
            ) from None


@contextmanager
def _opened(path: Path) -> Iterator[tuple[dict[str, Any], Any]]:
    """The facts and the arrays of a file that `_save` wrote, once its checksums hold."""
    with zipfile.ZipFile(path) as archive:
        if archive.testzip() is not None:
            raise ValueError("a checksum does not match")
    with np.load(path, allow_pickle=False) as arrays:
        yield json.loads(arrays["facts"].tobytes()), arrays


def _crc32(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum
