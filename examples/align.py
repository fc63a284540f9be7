"""Aligns record i of one FASTA or FASTQ file with record i of another, end to end.

    python examples/align.py queries.fastq.gz targets.fasta.gz -o scores.csv

The output has each pair's edit distance and its affine score: match +2, mismatch -4, and 4 + 2L for a gap of
length L.
"""

import argparse
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from align_files import read_pairs
from align_tiles import affine_job, edit_job, lengths

import gpuqueue

JOBS = {"edit_distance": edit_job, "affine_score": affine_job}
# The borders between tiles take 8 bytes a letter. A job runs on one device, so a cluster needs many.
LOCAL_BATCH_LETTERS = 1 << 28
CLUSTER_BATCH_LETTERS = 1 << 23


def batches(pairs: pa.RecordBatch, letters: int) -> Iterator[tuple[pa.Array, pa.Array]]:
    batch_of_pair = np.cumsum(lengths(pairs["query"]) + lengths(pairs["target"])) // letters
    firsts = np.flatnonzero(np.diff(batch_of_pair, prepend=-1))
    for first, last in pairwise([*firsts, len(pairs)]):
        yield pairs["query"][first:last], pairs["target"][first:last]


def align_here(pairs: pa.RecordBatch, queue: gpuqueue.WorkQueue) -> dict[str, list[int]]:
    if queue.device == "gpu":
        from cupy import zeros
    else:
        from numpy import zeros
    scores: dict[str, list[int]] = {name: [] for name in JOBS}
    for batch in batches(pairs, LOCAL_BATCH_LETTERS):
        for name, job in JOBS.items():
            scores[name] += queue.consume(**job(*batch, zeros))["results"].tolist()
    return scores


def align_on_cluster(pairs: pa.RecordBatch, service: "gpuqueue.Service", device: str) -> dict[str, list[int]]:
    scores: dict[str, list[int]] = {name: [] for name in JOBS}
    running: list[tuple[str, Any]] = []
    most_running = 2 * max(len(service.client.nthreads()), 1)

    def collect(keep: int) -> None:
        while len(running) > keep:
            name, future = running.pop(0)
            scores[name] += future.result()["results"].tolist()

    for batch in batches(pairs, CLUSTER_BATCH_LETTERS):
        running += [(name, service.submit(**job(*batch), device=device)) for name, job in JOBS.items()]
        collect(keep=most_running)
    collect(keep=0)
    return scores


def align(pairs: pa.RecordBatch, device: str, scheduler: str | None) -> dict[str, list[int]]:
    if scheduler is None:
        return align_here(pairs, gpuqueue.WorkQueue(device=device))
    from distributed import Client

    with Client(scheduler) as client, gpuqueue.Service(client) as service:
        return align_on_cluster(pairs, service, device)


def check_output(path: Path, inputs: list[Path]) -> None:
    """A mistyped path must not cost an input, or come to light only after a long run."""
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"cannot write {path}; name a file in a folder that exists")
    if path.exists() and any(map(path.samefile, inputs)):
        raise ValueError(f"{path} is an input; give the output another name")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("queries", type=Path, help="FASTA or FASTQ, plain or .gz")
    parser.add_argument("targets", type=Path, help="the same, with as many records")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the .csv or .csv.gz file to write")
    parser.add_argument("--device", default="auto", choices=["auto", "gpu", "cpu", "python"])
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    options = parser.parse_args(arguments)
    try:
        check_output(options.output, [options.queries, options.targets])
        pairs = read_pairs(options.queries, options.targets)
        scores = align(pairs, options.device, options.scheduler)
        # A spreadsheet would run a name that starts like a formula.
        names = {
            side: pc.replace_substring_regex(pairs[f"{side}_name"], "^([-+=@])", r"'\1")
            for side in ("query", "target")
        }
        with pa.output_stream(options.output) as file:
            pyarrow.csv.write_csv(pa.table(names | scores), file)
    except (OSError, ValueError, gpuqueue.GpuQueueError) as error:
        parser.exit(2 if isinstance(error, OSError | ValueError) else 1, f"error: {error}\n")


if __name__ == "__main__":
    main()
