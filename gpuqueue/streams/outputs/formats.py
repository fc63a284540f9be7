"""Which format a path asks for, and the columns that it then holds."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from gpuqueue.core.errors import InputError
from gpuqueue.core.output_column import INDEX_NAME, OutputColumn
from gpuqueue.streams.outputs.writers import WRITERS
from gpuqueue.streams.stores.address import local_path, without_credentials
from gpuqueue.streams.stores.location import Location

FORMAT_VERSION = 1


def choose_format(path: str | os.PathLike[str]) -> tuple[Path, bool]:
    """The output's real path, and whether it is a folder of Parquet parts."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise InputError(
            f"output={path!r} is not a local path; name a .csv, .parquet or .npy file, or a folder"
        )
    final = Path(os.path.realpath(local_path(path)))
    is_folder = os.fspath(path).endswith(os.sep) or not final.suffix or os.path.isdir(final)
    if not final.name or not (is_folder or final.suffix.lower() in WRITERS):
        raise InputError(
            f"the output {path} has no known format; end it in .csv, .parquet or .npy, "
            "or in / for a folder of Parquet parts"
        )
    return final, is_folder


def remote_folder(address: str | os.PathLike[str]) -> Location:
    """The folder of Parquet parts at an address such as s3://bucket/results/."""
    shown = without_credentials(address)
    is_in_bucket = "/" in shown.rpartition("://")[2].rstrip("/")
    if not is_in_bucket or (Path(shown).suffix and not shown.endswith("/")):
        raise InputError(
            f"the output {shown} is not a folder inside a bucket, and an address takes nothing else; "
            "name one as in s3://bucket/results/"
        )
    return Location.of(address)


def output_schema(
    columns: Sequence[OutputColumn], kept: pa.Table | None, suffix: str, yields: bool = False
) -> pa.Schema:
    """The index of yielded rows, then the kept columns, then the unit's."""
    fields = [] if kept is None else [pa.field(field.name, field.type) for field in kept.schema]
    for field in fields:
        if any(column.name == field.name for column in columns):
            raise InputError(
                f"the kept column {field.name!r} has the name of one of the unit's results; "
                "rename the result, or do not keep the column"
            )
        if yields and field.name == INDEX_NAME:
            raise InputError(
                f"the kept column {INDEX_NAME!r} has the name of the column that gives each yielded row's "
                "item; rename it in the input, or do not keep it"
            )
        if not WRITERS[suffix].holds(field.type):
            raise InputError(
                f"a {suffix} file cannot hold the kept column {field.name!r} of type {field.type}; "
                "write another format, or do not keep the column"
            )
    for column in columns:
        if not column.row_values:
            raise InputError(
                f"a {suffix} file cannot hold the result {column.name!r}, whose arrays of shape "
                f"{column.shape} are empty; check the constants that give its shape, or leave out the output"
            )
    fields = [pa.field(INDEX_NAME, pa.int64())] * yields + fields + [column.field() for column in columns]
    schema = pa.schema(fields, metadata={"gpuqueue.format": str(FORMAT_VERSION)})
    WRITERS[suffix].check(schema)
    return schema
