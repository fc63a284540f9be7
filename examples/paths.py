"""Shortest paths in a Matrix Market graph, from one vertex or several.

    python examples/paths.py roads.mtx.gz --source 0 -o distances.csv

The output has a row for each vertex, and inf where no path leads. Several sources give a column each, named
distance_V, and spread over the workers.
"""

import argparse
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from paths_files import read_edges
from paths_frontier import make_graph, search_job, with_infinities

import gpuqueue


def run_jobs(jobs: list[dict], device: str, scheduler: str | None) -> list[gpuqueue.Result]:
    if len(jobs) == 1 and scheduler is None:
        return [gpuqueue.WorkQueue(device=device).consume(**jobs[0])]
    from distributed import Client

    with ExitStack() as stack:
        client = scheduler and stack.enter_context(Client(scheduler))
        service = stack.enter_context(gpuqueue.Service(client) if client else gpuqueue.Service(device=device))
        futures = [service.submit(**job, device=device) for job in jobs]
        return [future.result() for future in futures]


def check_output(path: Path, inputs: list[Path]) -> None:
    """A mistyped path must not cost an input, or come to light only after a long run."""
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"cannot write {path}; name a file in a folder that exists")
    if path.exists() and any(map(path.samefile, inputs)):
        raise ValueError(f"{path} is an input; give the output another name")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graph", type=Path, help="a .mtx or .mtx.gz file")
    parser.add_argument(
        "--source", type=int, nargs="+", action="extend", required=True, metavar="V", help="counted from 0"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, help="the .csv or .csv.gz file to write")
    parser.add_argument("--levels", action="store_true", help="count edges, and ignore their weights")
    parser.add_argument("--device", default="auto", choices=["auto", "gpu", "cpu", "python"])
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    options = parser.parse_args(arguments)
    sources = list(dict.fromkeys(options.source))
    try:
        check_output(options.output, [options.graph])
        graph = make_graph(*read_edges(options.graph, weighted=not options.levels))
        results = run_jobs([search_job(graph, v) for v in sources], options.device, options.scheduler)
        columns = {"vertex": np.arange(len(graph.starts) - 1)}
        for source, result in zip(sources, results, strict=True):
            distances = with_infinities(result["distances"])
            columns["distance" if len(sources) == 1 else f"distance_{source}"] = distances
            reached = np.isfinite(distances).sum()
            print(f"{source} reaches {reached:,} vertices in {result.stats.passes:,} passes", file=sys.stderr)
        with pa.output_stream(options.output) as file:
            pyarrow.csv.write_csv(pa.table(columns), file)
    except (OSError, ValueError, gpuqueue.GpuQueueError) as error:
        parser.exit(2 if isinstance(error, OSError | ValueError) else 1, f"error: {error}\n")


if __name__ == "__main__":
    main()
