"""Rows that are far longer than the first ones are still read a bounded number of bytes at a time."""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gpuqueue import InputError, Ragged
from gpuqueue.cluster.policy import sizing
from gpuqueue.cluster.protocol import events
from gpuqueue.streams import fingerprint
from gpuqueue.streams.open import open_stream
from gpuqueue.streams.parquet.table import ParquetTable
from gpuqueue.units.unit import as_unit
from tests.cluster.support import WAIT_S, job_events

LIMIT_BYTES = 2**17
LENGTHS = [1] * 5000 + [1000] * 1500 + [1] * 500


def length(read: Ragged[np.uint8]) -> int:
    return len(read)


def save(path, lengths):
    pq.write_table(pa.table({"read": [b"A" * n for n in lengths]}), path)
    return path


@pytest.fixture
def reads(monkeypatch):
    """The bytes of each read of a Parquet file that came to its end."""
    sizes, read = [], ParquetTable.read

    def noting(*arguments):
        columns = read(*arguments)
        sizes.append(columns["read"].nbytes)
        return columns

    monkeypatch.setattr(ParquetTable, "read", noting)
    monkeypatch.setattr(sizing, "READ_BYTES", LIMIT_BYTES // 2)
    monkeypatch.setattr(fingerprint, "_BLOCK_BYTES", LIMIT_BYTES)
    return sizes


def test_neither_the_client_nor_a_worker_reads_too_much_and_the_checkpoint_resumes(service, reads, tmp_path):
    path, saved = save(tmp_path / "in.parquet", LENGTHS), tmp_path / "saved"
    assert list(service.submit(length, path, checkpoint=saved).result(WAIT_S)["length"]) == LENGTHS
    again = service.submit(length, path, checkpoint=saved)
    assert list(again.result(WAIT_S)["length"]) == LENGTHS
    assert job_events(again, events.JobStarted)[0].items_done == len(LENGTHS)
    assert max(reads) <= LIMIT_BYTES
    save(path, [*LENGTHS[:6000], 999, *LENGTHS[6001:]])
    with pytest.raises(InputError, match="written for another input"):
        service.submit(length, path, checkpoint=saved)


def test_one_row_past_the_limit_is_read_alone(service, reads, tmp_path):
    lengths = [1, 3 * LIMIT_BYTES, 2] * 3
    future = service.submit(length, save(tmp_path / "in.parquet", lengths), checkpoint=tmp_path / "saved")
    assert list(future.result(WAIT_S)["length"]) == lengths


def test_a_released_fingerprint_of_long_rows_still_matches(reads, tmp_path):
    offsets = np.cumsum([0, *LENGTHS])
    released = hashlib.sha256(
        f"({len(LENGTHS)}, ['read'])read".encode() + offsets.tobytes() + b"A" * sum(LENGTHS)
    )
    source = open_stream(save(tmp_path / "in.parquet", LENGTHS), as_unit(length).parameters, ())
    assert source.fingerprint(released.hexdigest()) == released.hexdigest()
    in_memory = open_stream({"read": [b"A" * n for n in LENGTHS]}, as_unit(length).parameters, ())
    assert in_memory.fingerprint() == released.hexdigest()
    assert in_memory.fingerprint(cut := source.fingerprint()) == cut != released.hexdigest()
