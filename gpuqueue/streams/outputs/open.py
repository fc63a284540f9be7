"""Checks that an output can be written, before a job starts."""

from __future__ import annotations

import os
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from gpuqueue.core.errors import InputError, OutputError
from gpuqueue.core.output_column import OutputColumn
from gpuqueue.core.types import Role
from gpuqueue.streams.outputs.formats import choose_format, output_schema, remote_folder
from gpuqueue.streams.outputs.output import Output
from gpuqueue.streams.outputs.remote import WORKING_PREFIX, RemoteOutput
from gpuqueue.streams.outputs.writers import NpyWriter
from gpuqueue.streams.source import Source
from gpuqueue.streams.stores.address import is_remote
from gpuqueue.streams.stores.location import Location
from gpuqueue.units.work import Work


def open_output(
    path: str | os.PathLike[str],
    columns: Sequence[OutputColumn],
    array_names: Sequence[str] = (),
    *,
    count: int,
    kept: pa.Table | None = None,
    overwrite: bool = False,
    input_path: Path | Location | None = None,
    yields: bool = False,
    first_index: int = 0,
) -> Output:
    """Checks that the output can be written, and makes its working folder. Publish or abandon it.

    `columns` are the unit's, `array_names` its tallies and atomics, and `kept` any range of the kept
    columns, even an empty one.
    """
    final: Any
    kind: type[Output]
    if is_remote(path):
        kind, final, is_folder = RemoteOutput, remote_folder(path), True
        working_folder = final / f"{WORKING_PREFIX}{secrets.token_hex(4)}"
    else:
        kind, (final, is_folder) = Output, choose_format(path)
        working_folder = final.with_name(f".{final.name}.partial-{secrets.token_hex(4)}")
    suffix = ".parquet" if is_folder else final.suffix.lower()
    schema = output_schema(columns, kept, suffix, yields)
    output = kind(
        final,
        is_folder,
        schema,
        tuple(array_names),
        count,
        bool(overwrite),
        working_folder,
        columns=tuple(columns),
        yields=yields,
        first_index=first_index,
    )
    if not output.has_rows and not array_names:
        raise InputError("the unit returns nothing and has no tally, so there is nothing to write")
    if "valid" in array_names and output.has_rows and suffix == ".npy":
        raise InputError(
            f"the tally 'valid' clashes with {NpyWriter.valid_path(final)}; rename the parameter"
        )
    if isinstance(input_path, type(final)):
        _check_apart(output, input_path.resolve() if isinstance(input_path, Path) else input_path)
    try:
        output.check_free()
        output.create()
    except OutputError as error:  # from a store
        raise InputError(f"{error}; check the bucket and the credentials") from None
    except OSError as error:
        raise InputError(
            f"cannot write in {final.parent}: {error.strerror}; create that folder, or choose another output"
        ) from None
    return output


def open_job_output(
    path: str | os.PathLike[str], overwrite: bool, work: Work, source: Source | None
) -> Output:
    """`open_output` for a program's results. A Dask stream has no `source`: its driver measures it later."""
    program = work.program
    return open_output(
        path,
        work.outputs,
        [parameter.name for parameter in program.parameters if parameter.role in (Role.TALLY, Role.ATOMIC)],
        count=source.count if source else 0,
        kept=source.kept(0, min(source.count, 1)) if source else None,
        overwrite=overwrite,
        input_path=source.path if source else None,
        yields=program.yields,
        first_index=work.options.first_index,
    )


def _check_apart(output: Output, input_path: Any) -> None:
    for path in output.paths:
        if path.is_relative_to(input_path) or input_path.is_relative_to(path):
            raise InputError(
                f"the output {path} would replace or change the input {input_path}; choose another"
            )
