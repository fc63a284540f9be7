import gzip
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

import gpuqueue
from examples.paths_frontier import make_graph, search_job, with_infinities
from tests.cluster.support import threaded_cluster
from tests.examples.scripts import EXAMPLES, load_script, refusal

script = load_script("paths")
INF = np.inf


def matrix(kind, *lines):
    return "\n".join([f"%%MatrixMarket matrix {kind}", *lines, ""])


# Parallel edges, a loop, an edge of weight 0, and a vertex that nothing reaches.
SAMPLE = matrix(
    "coordinate integer general", "5 5 7", "1 2 7", "1 2 3", "2 2 1", "2 3 0", "1 4 9", "3 4 2", "5 1 1"
)
FROM_0 = [0, 3, 3, 5, INF]


@pytest.fixture
def run(tmp_path):
    def run(graph, *options):
        if isinstance(graph, str):
            (tmp_path / "graph.mtx").write_bytes(graph.encode())
            graph = tmp_path / "graph.mtx"
        script.main([str(graph), "-o", str(tmp_path / "out.csv"), *options])
        return pd.read_csv(tmp_path / "out.csv")

    return run


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (SAMPLE, [], FROM_0),
        (SAMPLE, ["--levels"], [0, 1, 2, 1, INF]),
        (matrix("coordinate pattern symmetric", "3 3 2", "2 1", "3 2"), [], [0, 1, 2]),
        (matrix("coordinate real general", "3 3 2", "1 2 0.25", "2 3 5E-1"), [], [0, 0.25, 0.75]),
        (
            matrix("coordinate integer general", "3 3 2", "1 2 2000000000", "2 3 2000000000"),
            [],
            [0, 2e9, 4e9],
        ),
        (matrix("coordinate real general", "2 2 0"), [], [0, INF]),
    ],
)
def test_small_graphs(run, device, text, options, expected):
    table = run(text, "--source", "0", "--device", device, *options)
    assert table.to_dict("list") == {"vertex": list(range(len(expected))), "distance": expected}


@pytest.mark.parametrize("name", ["malta_roads.mtx.gz", "wiki_vote.mtx.gz", "cryg2500.mtx.gz"])
def test_real_graphs(run, real_data, compiled_device, capsys, name):
    path = real_data / "graphs" / name
    for source, answers in json.loads(path.with_name("answers.json").read_text())[name]["sources"].items():
        for key, options in (("bfs", ["--levels"]), ("sssp", [])):
            arguments = (path, "--source", source, "--device", compiled_device, *options)
            if isinstance(answers[key], str):
                assert "negative" in refusal(lambda arguments=arguments: run(*arguments), capsys)
                continue
            reached = run(*arguments)["distance"].replace(INF, np.nan).dropna()
            found = {"reached": len(reached), "max": reached.max(), "sum": reached.sum()}
            assert found == {figure: answers[key][figure] for figure in found}


@pytest.mark.parametrize("scale", [1, 0.37])
def test_hubs_are_cut_into_short_items(compiled_device, scale):
    random, vertices = np.random.default_rng(1), 40_000
    sources = np.append(np.zeros(vertices, int), vertices * random.random(100_000) ** 6).astype(int)
    targets = np.append(np.arange(vertices), random.integers(vertices, size=100_000))
    sources, targets = np.unique([sources, targets], axis=1)
    weights = scale * random.integers(1, 1000, len(sources))
    job = search_job(make_graph(vertices, sources, targets, weights), 0)
    result = gpuqueue.WorkQueue(device=compiled_device).consume(**job)
    expected = dijkstra(csr_array((weights, (sources, targets)), (vertices, vertices)), indices=0)
    np.testing.assert_array_equal(with_infinities(result["distances"]), expected)
    assert result.stats.steps_max < 50 * result.stats.passes


def grid_edges(side, draw):
    places = np.arange(side * side).reshape(side, side)
    one = np.append(places[:, :-1], places[:-1])
    other = np.append(places[:, 1:], places[1:])
    return np.append(one, other), np.append(other, one), np.tile(draw(len(one)), 2)


@pytest.mark.parametrize("scale", [1, 0.37])
def test_far_items_wait_on_a_large_mesh(compiled_device, scale):
    side, random = 512, np.random.default_rng(2)
    sources, targets, weights = grid_edges(side, lambda count: scale * random.integers(1, 101, count))
    job = search_job(make_graph(side * side, sources, targets, weights), 0)
    result = gpuqueue.WorkQueue(device=compiled_device).consume(**job)
    expected = dijkstra(csr_array((weights, (sources, targets))), indices=0)
    np.testing.assert_array_equal(with_infinities(result["distances"]), expected)
    assert result.stats.spawned < 6 * side * side
    assert result.stats.passes < 2.3 * side


@pytest.mark.parametrize("heavy", [0, 10**6, 10**9, INF])
def test_a_narrow_window_still_reaches_everything(device, heavy):
    side, random = 16, np.random.default_rng(3)
    sources, targets, weights = grid_edges(side, lambda count: random.choice([1, 9, heavy], count))
    job = search_job(make_graph(side * side, sources, targets, weights)._replace(window=1), 0)
    result = gpuqueue.WorkQueue(device=device).consume(**job)
    expected = dijkstra(csr_array((weights, (sources, targets))), indices=0)
    np.testing.assert_array_equal(with_infinities(result["distances"]), expected)


def test_several_sources_on_a_cluster(run):
    with threaded_cluster(2) as cluster:
        options = ("--scheduler", cluster.scheduler_address, "--device", "cpu")
        table = run(SAMPLE, "--source", "0", "4", "--source", "3", *options)
    assert table.drop(columns="vertex").to_dict("list") == {
        "distance_0": FROM_0,
        "distance_4": [1, 4, 4, 6, 0],
        "distance_3": [INF, INF, INF, 0, INF],
    }


def test_the_command_starts_its_own_cluster_for_several_sources(tmp_path):
    (tmp_path / "graph.mtx.gz").write_bytes(gzip.compress(SAMPLE.encode()))
    options = ["graph.mtx.gz", "--source", "0", "4", "-o", "out.csv", "--device", "cpu"]
    subprocess.run([sys.executable, EXAMPLES / "paths.py", *options], cwd=tmp_path, check=True)
    assert pd.read_csv(tmp_path / "out.csv")["distance_0"].tolist() == FROM_0


@pytest.mark.parametrize(
    "text",
    [
        SAMPLE.rstrip(),
        SAMPLE.replace("1 2 3", "% a note\n\n1 2 +0.3e1"),
        SAMPLE.rstrip() + " ",
        SAMPLE.rstrip() + "\r",
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.replace("\n", "\r"),
        SAMPLE.replace(" ", "\t"),
        f"\ufeff{SAMPLE}\n\n",
    ],
)
def test_files_as_people_save_them(run, text):
    assert run(text, "--source", "0")["distance"].tolist() == FROM_0


@pytest.mark.parametrize(
    ("text", "source", "cause"),
    [
        (SAMPLE.replace("3 4 2", "3 4 -2"), 0, "entry (3, 4) has weight -2"),
        (matrix("coordinate real general", "2 2 1", "1 2 nan"), 0, "has weight nan"),
        (matrix("coordinate complex general", "2 2 1", "1 2 1 1"), 0, "complex general matrix"),
        (matrix("coordinate real skew-symmetric", "2 2 1", "2 1 1"), 0, "skew-symmetric matrix"),
        (matrix("coordinate pattern general", "2 3 1", "1 2"), 0, "is 2 by 3"),
        (matrix("array real general", "1 1", "1"), 0, "dense array"),
        (SAMPLE.removesuffix("5 1 1\n"), 0, "promises 7 entries, and 6 follow"),
        (SAMPLE.replace("5 1 1", "6 1 1"), 0, "entry (6, 1) is outside"),
        (SAMPLE.replace("5 1 1", "0 1 1"), 0, "entry (0, 1) is outside"),
        (SAMPLE.replace("1 2 7", "1 2 7,5"), 0, "'7,5'"),
        (SAMPLE.replace("1 2 7", "1 2 7\0x"), 0, "could not convert"),
        (SAMPLE.replace("1 2 7", "1 2"), 0, "write each entry as 'row column weight'"),
        (SAMPLE.replace("5 5 7", "5 7"), 0, "and '5 7', not"),
        ("1 2\n2 3\n", 0, "it starts with '1 2'"),
        ("", 0, "%%MatrixMarket matrix"),
        (SAMPLE, 5, "source 5 is not a vertex"),
        (SAMPLE, -1, "source -1 is not a vertex"),
    ],
)
def test_bad_input_is_refused(run, capsys, tmp_path, text, source, cause):
    assert cause in refusal(lambda: run(text, "--source", str(source)), capsys)
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(
    ("output", "cause"), [("graph.mtx", "is an input"), (".", "name a file"), ("no/out.csv", "name a file")]
)
def test_a_bad_output_is_refused(run, capsys, tmp_path, output, cause):
    assert cause in refusal(lambda: run(SAMPLE, "--source", "0", "-o", str(tmp_path / output)), capsys)
    assert (tmp_path / "graph.mtx").read_text() == SAMPLE


def test_an_output_named_gz_is_gzip(tmp_path):
    (tmp_path / "graph.mtx").write_text(SAMPLE)
    script.main([str(tmp_path / "graph.mtx"), "--source", "0", "-o", str(tmp_path / "out.csv.gz")])
    assert pd.read_csv(tmp_path / "out.csv.gz")["distance"].tolist() == FROM_0
