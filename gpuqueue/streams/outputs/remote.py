"""A folder of Parquet parts in an object store, which cannot rename. It is whole once it has its marker.

Until then the rows wait in a hidden working folder inside it:

    writers/EPOCH       one for each driver of the job; only the latest may go on
    START-STOP.parquet  the rows of a range
    parts.json          which of those make the output, under which names
    copying             the earlier output's marker is gone, and the parts are going to their names

Every driver copies the same parts to the same names, so a step that is repeated or late does no harm.
"""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pyarrow.parquet as pq

from gpuqueue.core.errors import GpuQueueError, InputError, OutputError
from gpuqueue.core.result import Result
from gpuqueue.streams.outputs.output import Output, part_name
from gpuqueue.streams.stores.location import REQUESTS_AT_ONCE, SUCCESS_MARKER, Location

WORKING_PREFIX = "_partial-"
_PART = re.compile(r"part-[^/]*\.parquet")


@dataclass(frozen=True)
class RemoteOutput(Output):
    """An output that every worker writes straight to a store. Its paths are Locations."""

    path: Any
    working_folder: Any

    def is_visible(self) -> bool:
        with suppress(OutputError), self._writing():
            return bool(self._epochs())
        return False

    def create(self) -> None:
        with self._writing():
            self.path.filesystem.create_dir(self._writers.path)
            (self._writers / str(self.epoch)).write(b"")

    def take_over(self, epoch: int) -> Self:
        taken = replace(self, epoch=epoch)
        with self._writing():
            taken._check_turn()
            taken.create()
        return taken

    @contextmanager
    def new_file(self, path: Any) -> Iterator[Path]:
        with self._writing(), tempfile.TemporaryDirectory(prefix="gpuqueue-") as folder:
            yield (draft := Path(folder, path.name))
            self._check_turn()
            path.upload(draft)
            if not self._epochs():  # the job ended meanwhile, and nobody else would remove this
                self.abandon()

    def is_whole(self) -> bool:
        with self._writing():
            return bool(self._part_list.exists())

    def assemble(self, parts: Sequence[Any]) -> None:
        """`parts` are in the working folder, or else on this machine's disk, as a checkpoint's are."""
        with self._writing(), ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
            self._check_turn()
            names, row = {}, 0
            for staged, rows in threads.map(self._stage, parts):
                if rows:
                    names[part_name(row)] = staged
                    row += rows
            self._check_rows(row)
            if not names:  # readers still need the columns
                names[part_name(0)] = self.write_part(self.schema.empty_table(), 0, 0).name
            self._part_list.write(json.dumps(names).encode())

    def place(self, result: Result) -> list[Any]:
        marker, copying = self.path / SUCCESS_MARKER, self.working_folder / "copying"
        with self._writing():
            self._check_turn()
            parts = json.loads(self._part_list.read()) if self.has_rows else {}
            if not copying.exists():
                self.check_free()
                self._check_turn()
                marker.remove()
                copying.write(b"")
            if not marker.exists():
                self._make_room_for(parts)
                self._copy(parts)
                self._upload_side_files(result)
                self._check_turn()
                if self._visible_names() != parts.keys():
                    raise OutputError(
                        f"{self.path} changed while it was being written, so it is not published"
                    )
                marker.write(b"")
            return [path for path in reversed(self.paths) if path.exists()]

    def abandon(self) -> None:
        for folder in (self._writers, self.working_folder):  # the writers first, which stops them
            with suppress(OutputError), self._writing():
                folder.remove()

    def array_path(self, name: str) -> Any:
        return self.path.with_name(f"{self.path.name}.{name}.npy")

    @property
    def paths(self) -> list[Any]:
        return [*map(self.array_path, self.array_names), self.failures_path, self.path]

    def check_free(self) -> None:
        with self._writing():
            self._check_free()

    def _check_free(self) -> None:
        if self.path.info().is_file:
            raise InputError(
                f"{self.path} exists and is not a folder, so it is not replaced; choose another output"
            )
        names = self._visible_names()
        if strangers := [name for name in names if name != SUCCESS_MARKER and not _PART.fullmatch(name)]:
            raise InputError(
                f"the folder {self.path} holds {min(strangers)!r}, which is no part of an earlier output, so "
                "it is not replaced; choose another output, or remove the folder yourself"
            )
        taken = [self.path] if names else [path for path in self.paths[:-1] if path.exists()]
        if not taken or self.overwrite:
            return
        # A try that was killed while it copied leaves parts that are nobody's output.
        if SUCCESS_MARKER in names or not any(
            (folder / "copying").exists() for folder in self._other_tries()
        ):
            raise InputError(
                f"{taken[0]} already exists; choose another output, or replace it with --overwrite "
                "(overwrite=True)"
            )

    @property
    def _writers(self) -> Location:
        return self.working_folder / "writers"

    @property
    def _part_list(self) -> Location:
        return self.working_folder / "parts.json"

    def _epochs(self) -> list[int]:
        return [int(name) for name in self._writers.contents()]

    def _check_turn(self) -> None:
        if not (epochs := self._epochs()):
            raise OutputError(
                f"cannot write {self.path}: its working folder is gone; did another job write there?"
            )
        if max(epochs) > self.epoch:
            raise OutputError(f"cannot write {self.path}: a later driver of the job writes it")

    def _visible_names(self) -> set[str]:
        return {name for name in self.path.contents() if not name.startswith(WORKING_PREFIX)}

    def _other_tries(self) -> list[Location]:
        names = self.path.contents().keys() - {self.working_folder.name}
        return [self.path / name for name in names if name.startswith(WORKING_PREFIX)]

    def _stage(self, part: Path | Location) -> tuple[str, int]:
        """The part's name in the working folder, and its rows."""
        if isinstance(part, Path):
            (self.working_folder / part.name).upload(part)
            return part.name, pq.read_metadata(part).num_rows
        with part.open() as file:
            return part.name, pq.read_metadata(file).num_rows

    def _make_room_for(self, parts: dict[str, str]) -> None:
        for folder in self._other_tries():  # one that still runs then fails, and cannot mix its parts in
            folder.remove()
        outdated = [
            self.path / name for name in self._visible_names() - parts.keys() if _PART.fullmatch(name)
        ]
        self._check_turn()
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
            list(threads.map(Location.remove, [*outdated, self.failures_path]))

    def _copy(self, parts: dict[str, str]) -> None:
        def copy(name: str) -> None:
            self.path.filesystem.copy_file((self.working_folder / parts[name]).path, (self.path / name).path)

        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
            list(threads.map(copy, parts))

    def _upload_side_files(self, result: Result) -> None:
        with tempfile.TemporaryDirectory(prefix="gpuqueue-") as folder:
            self._write_side_files(result, Path(folder))
            for file in Path(folder).iterdir():
                self.path.with_name(file.name).upload(file)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (GpuQueueError, MemoryError):
            raise
        except Exception as error:  # each of fsspec's file systems has errors of its own
            raise OutputError(f"cannot write {self.path}: {self.path.reason(error)}") from None
