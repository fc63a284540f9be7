"""Lists a table's folder on a disk. Arrow's listing would drop a broken link, and go round a looped one."""

from __future__ import annotations

import heapq
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from gpuqueue.core.errors import InputError
from gpuqueue.streams.columns.binding import warn_caller
from gpuqueue.streams.parquet.names import HIDDEN, is_parquet_name


def files_under(table: Path) -> Iterator[str]:
    """The path from `table` of each file that is not hidden."""
    listed: defaultdict[Path, list[set[str]]] = defaultdict(list)
    # Real folders come before links, and then those with more NAME=VALUE words, so an alias comes last.
    waiting = [(False, 0, "")]
    while waiting:
        is_linked, _, subpath = heapq.heappop(waiting)
        folder = table / subpath
        real, words = folder.resolve(), {word for word in subpath.split("/") if "=" in word}
        is_loop = is_linked and folder.parent.resolve().is_relative_to(real)
        # A second way to a folder gives new rows only if it gives them a new NAME=VALUE.
        if is_loop or any(words <= earlier for earlier in listed[real]):
            warn_caller(f"{folder} is skipped, since through a link it would give the same rows twice")
            continue
        if listed[real] and folder.is_symlink():
            warn_caller(
                f"{folder} repeats the rows of {real} under another NAME=VALUE; "
                "if it is only an alias, start its name with _"
            )
        listed[real].append(words)
        for entry in list(os.scandir(folder)):
            if HIDDEN.match(entry.name):
                continue
            path = subpath + entry.name
            if entry.is_dir():
                heapq.heappush(waiting, (is_linked or entry.is_symlink(), -path.count("="), f"{path}/"))
            elif entry.is_file():
                yield path
            elif not os.path.exists(entry) and _may_hold_rows(entry.name):
                raise InputError(
                    f"{entry.path} is a link to nothing, so rows may be missing; mend or remove it"
                )


def _may_hold_rows(name: str) -> bool:
    return is_parquet_name(name) or "=" in name or not Path(name).suffix
