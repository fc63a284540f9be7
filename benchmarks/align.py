"""examples/align.py beside StringZilla, and on real reads. Needs a GPU, and the package stringzillas-cuda.

    python -m benchmarks.align [--data FOLDER] [--sequences N]

StringZilla aligns all against all, from strings that are on the GPU already. gpuqueue gets the same pairs
written out one by one, and its wall time includes their upload.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cupy
import numpy as np
import pyarrow as pa
import pyarrow.csv

import gpuqueue
from benchmarks.table import print_heading, print_row
from examples import align_tiles
from examples.align_files import read_pairs
from examples.align_tiles import affine_job, edit_job, lengths

ROOT = Path(__file__).resolve().parents[1]
REAL_DATA = ROOT.parent / "shared" / "data"
JOBS = {"edit_distance": edit_job, "affine_score": affine_job}
SHORTEST, LONGEST = 50, 5000
RUNS = 3
PEER_LIMIT_S = 60


def random_sequences(count: int, seed: int) -> list[str]:
    random = np.random.default_rng(seed)
    sizes = np.exp(random.uniform(np.log(SHORTEST), np.log(LONGEST), count)).astype(int)
    return [random.choice(np.frombuffer(b"ACGT", np.uint8), size).tobytes().decode() for size in sizes]


def all_against_all(queries: list[str], targets: list[str]) -> tuple[pa.Array, pa.Array]:
    rows, columns = np.divmod(np.arange(len(queries) * len(targets)), len(targets))
    return pa.array(queries, pa.large_string()).take(rows), pa.array(targets, pa.large_string()).take(columns)


def timed(
    queue: gpuqueue.WorkQueue, job: Callable, queries: pa.Array, targets: pa.Array, runs: int = RUNS
) -> tuple[np.ndarray, list[float], gpuqueue.Stats]:
    """The scores, the seconds of each run after a warm-up, and the last run's figures."""
    times_s = []
    for _ in range(runs + 1):
        began_s = time.perf_counter()
        result = queue.consume(**job(queries, targets, cupy.zeros))
        scores = result["results"].get()
        times_s.append(time.perf_counter() - began_s)
    return scores, times_s[1:], result.stats


def run_peer(measure: str, queries: list[str], targets: list[str]) -> tuple[np.ndarray, np.ndarray]:
    scoring = [align_tiles.MATCH, align_tiles.MISMATCH, align_tiles.GAP_OPEN, align_tiles.GAP_EXTEND]
    with tempfile.TemporaryDirectory() as folder:
        given, output = Path(folder, "input.json"), Path(folder, "output.npz")
        given.write_text(json.dumps({"queries": queries, "targets": targets, "scoring": scoring}))
        command = [sys.executable, "-m", "benchmarks.align_peer", measure, given, output]
        subprocess.run(command, cwd=ROOT, timeout=PEER_LIMIT_S, check=True)
        with np.load(output) as saved:
            return saved["scores"], saved["times_s"]


def compare_with_peer(queue: gpuqueue.WorkQueue, count: int) -> None:
    queries, targets = random_sequences(count, 1), random_sequences(count, 2)
    pairs = all_against_all(queries, targets)
    billions = int(lengths(pairs[0]) @ lengths(pairs[1])) / 1e9

    def rate(times_s: list[float]) -> str:
        low, middle, high = (billions / pick(times_s) for pick in (max, statistics.median, min))
        return f"{middle:.0f} ({low:.0f} to {high:.0f})"

    print(f"\n{count} x {count} sequences of {SHORTEST} to {LONGEST:,} letters: {billions:.0f} billion cells")
    print_heading("Billion cells/s", "gpuqueue", "Its kernel", "Lanes busy", "StringZilla", "Speed-up")
    for measure, job in JOBS.items():
        scores, times_s, stats = timed(queue, job, *pairs)
        ours = (measure, rate(times_s), f"{billions / stats.kernel_s:.0f}", f"{stats.lane_utilization:.0%}")
        try:
            expected, peer_s = run_peer(measure, queries, targets)
        except subprocess.SubprocessError as error:
            print_row(*ours, f"failed: {error}", "unchecked")
            continue
        ratio = float(statistics.median(peer_s) / statistics.median(times_s))
        if wrong := np.count_nonzero(scores != expected):
            raise SystemExit(f"{wrong:,} answers of {measure} are not StringZilla's")
        print_row(*ours, rate(peer_s), ratio)


def time_real_reads(queue: gpuqueue.WorkQueue, folder: Path) -> None:
    pairs = read_pairs(folder / "queries.fastq.gz", folder / "targets.fasta.gz")
    answers = pyarrow.csv.read_csv(folder / "answers.csv.gz")
    print_heading(f"{len(pairs):,} real pairs", "Wall, ms", "Kernel, ms", "Passes")
    total_ms = 0.0
    for measure, job in JOBS.items():
        scores, times_s, stats = timed(queue, job, pairs["query"], pairs["target"])
        if (scores != answers[measure].to_numpy()).any():
            raise SystemExit(f"wrong answers in the real pairs' {measure}")
        total_ms += (wall_ms := 1e3 * statistics.median(times_s))
        print_row(measure, wall_ms, 1e3 * stats.kernel_s, stats.passes)
    print_row("both", total_ms, "", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=REAL_DATA, help="the folder that holds reads/")
    parser.add_argument("--sequences", type=int, default=256, help="on each side")
    options = parser.parse_args()
    queue = gpuqueue.WorkQueue(device="gpu")
    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode())
    if (reads := options.data / "reads").is_dir():
        time_real_reads(queue, reads)
    else:
        print(f"The real pairs are left out: there is no {reads}")
    compare_with_peer(queue, options.sequences)


if __name__ == "__main__":
    main()
