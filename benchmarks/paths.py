"""examples/paths.py beside a CuPy frontier loop launched from the host. Needs a GPU.

    python -m benchmarks.paths [--data FOLDER]

Both sides start with the graph on the GPU, and end with the distances there. Times are wall times.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import cupy
import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

import gpuqueue
from benchmarks.frontier_loop import FrontierLoop
from benchmarks.table import print_heading, print_row
from examples.paths_files import read_edges
from examples.paths_frontier import Graph, make_graph, search_job, with_infinities

REAL_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
GRID_SIDE = 2000
POWER_LAW_BITS = 22
EDGES_PER_VERTEX = 16
QUADRANT_SHARES = (0.57, 0.19, 0.19)  # Graph500's R-MAT; the fourth has the rest
MOST_WEIGHT = 100
RUNS = 5


def undirected(vertices: int, one: cupy.ndarray, other: cupy.ndarray) -> Graph:
    weights = cupy.random.default_rng(1).integers(1, MOST_WEIGHT + 1, len(one), np.int32)
    sources, targets = cupy.concatenate([one, other]), cupy.concatenate([other, one])
    return make_graph(vertices, sources, targets, cupy.concatenate([weights, weights]))


def grid(side: int) -> Graph:
    places = cupy.arange(side * side, dtype=np.int32).reshape(side, side)
    one = cupy.concatenate([places[:, :-1].ravel(), places[:-1].ravel()])
    return undirected(side * side, one, cupy.concatenate([places[:, 1:].ravel(), places[1:].ravel()]))


def power_law(bits: int) -> tuple[Graph, int]:
    """The graph, with its vertices shuffled, and an end of a random edge to start from."""
    random = cupy.random.default_rng(2)
    one, other = cupy.zeros((2, EDGES_PER_VERTEX // 2 << bits), np.int32)
    a, b, c = np.cumsum(QUADRANT_SHARES).tolist()
    for _ in range(bits):
        draw = random.random(len(one), np.float32)
        one, other = 2 * one + (draw >= b), 2 * other + ((draw >= a) ^ (draw >= b) ^ (draw >= c))
    names = cupy.asarray(np.random.default_rng(3).permutation(1 << bits).astype(np.int32))
    return undirected(1 << bits, names[one], names[other]), int(names[one[0]])


def cases(data: Path) -> Iterator[tuple[str, Graph, int]]:
    def both(name: str, graph: Graph, source: int) -> Iterator[tuple[str, Graph, int]]:
        yield f"{name}, weights", graph, source
        yield f"{name}, levels", graph._replace(weights=graph.weights[:0], window=0), source

    if (malta := data / "graphs" / "malta_roads.mtx.gz").exists():
        vertices, *arrays = read_edges(malta)
        yield from both("Malta", make_graph(vertices, *map(cupy.asarray, arrays)), 0)
    else:
        print(f"Malta is left out: there is no {malta}")
    yield from both(f"{GRID_SIDE:,} x {GRID_SIDE:,} grid", grid(GRID_SIDE), 0)
    yield from both(f"Power law, 2^{POWER_LAW_BITS}", *power_law(POWER_LAW_BITS))


def timed(run: Callable[[], object]) -> tuple[object, list[float]]:
    """The last answer, and the milliseconds of each run after a warm-up."""
    times_ms = []
    for _ in range(RUNS + 1):
        cupy.cuda.Device().synchronize()
        began_s = time.perf_counter()
        answer = run()
        times_ms.append(1e3 * (time.perf_counter() - began_s))
    return answer, times_ms[1:]


def spread(times_ms: list[float]) -> str:
    return f"{statistics.median(times_ms):.2f} ({min(times_ms):.2f} to {max(times_ms):.2f})"


def scipy_distances(graph: Graph, source: int) -> np.ndarray:
    starts, targets, weights = (array.get().astype(np.int32) for array in graph[:3])
    weights = weights if len(weights) else np.ones(len(targets))
    return dijkstra(csr_array((weights, targets, starts), (len(starts) - 1,) * 2), indices=source)


def compare(queue: gpuqueue.WorkQueue, name: str, graph: Graph, source: int) -> None:
    result, ours_ms = timed(lambda: queue.consume(**search_job(graph, source)))
    distances, stats = result["distances"], result.stats
    ours = (name, spread(ours_ms), 1e3 * stats.kernel_s, stats.passes, f"{stats.items + stats.spawned:,}")
    if len(distances) < 10**6 and (with_infinities(distances.get()) != scipy_distances(graph, source)).any():
        raise SystemExit(f"the distances of {name} are not SciPy's")
    loop = FrontierLoop(graph)
    expected, loop_ms = timed(lambda: loop.search(source))
    if (distances != expected).any():
        raise SystemExit(f"the distances of {name} are not the loop's")
    print_row(*ours, spread(loop_ms), loop.passes, statistics.median(loop_ms) / statistics.median(ours_ms))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=REAL_DATA, help="the folder that holds graphs/")
    data = parser.parse_args().data
    queue = gpuqueue.WorkQueue(device="gpu")
    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode())
    print_heading(
        "Graph", "gpuqueue, ms", "Kernel, ms", "Passes", "Items", "CuPy loop, ms", "Passes", "Speed-up"
    )
    for case in cases(data):
        compare(queue, *case)


if __name__ == "__main__":
    main()
