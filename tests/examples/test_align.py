import gzip
import os
import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gpuqueue
from examples import align_tiles
from examples.align_files import read_pairs, read_records
from tests.cluster.support import threaded_cluster
from tests.examples.scripts import load_script, refusal

script = load_script("align")

FASTA = ">a first\nACGTAC\nGT\n>b\nNNAC\n"
FASTQ = "@a first\nACGTACGT\n+\nIIIIIIII\n@b\nNNAC\n+\n@III\n"
RECORDS = [("a", "ACGTACGT"), ("b", "NNAC")]


def best_score(query, target, match, mismatch, gap_open, gap_extend):
    """Gotoh's recurrence, a row at a time."""
    letters = np.frombuffer(target.encode(), np.uint8)
    ramp = gap_extend * np.arange(len(target) + 1)
    row = np.where(ramp, -gap_open - ramp, 0)
    down = np.full_like(row, -(10**9))
    for letter in query.encode():
        down = np.maximum(down, row - gap_open) - gap_extend
        diagonal = row[:-1] + np.where(letters == letter, match, mismatch)
        row = np.maximum(down, np.append(down[0], diagonal))
        row = np.maximum(row, np.maximum.accumulate(row + ramp) - ramp - gap_open)
    return row[-1]


def expected_scores(pairs):
    return {
        "edit_distance": [-best_score(*pair, 0, -1, 0, 1) for pair in pairs],
        "affine_score": [best_score(*pair, 2, -4, 4, 2) for pair in pairs],
    }


def table(pairs):
    return pa.record_batch({"query": [pair[0] for pair in pairs], "target": [pair[1] for pair in pairs]})


def pairs_around_the_seams():
    draw = random.Random(1)
    seams = (align_tiles.STRIP, align_tiles.WORD, align_tiles.AFFINE_TILE, align_tiles.EDIT_TILE)
    sizes = [0, 1, 700, *(seam + step for seam in seams for step in (-1, 0, 1))]
    pairs = []
    for rows in sizes:
        for columns in sizes:
            alphabet = draw.choice(["AC", "ACGTN", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"])
            query = "".join(draw.choices(alphabet, k=rows))
            # Related sequences, so that long gaps and long matches cross the seams.
            cut, gap = draw.randint(0, rows), draw.randint(0, 150)
            target = (
                query[:cut] + "".join(draw.choices(alphabet, k=draw.choice([0, gap]))) + query[cut + gap :]
            )
            pairs.append((query, (target + "".join(draw.choices(alphabet, k=columns)))[:columns]))
    return pairs


@pytest.fixture
def run(tmp_path):
    def run(queries, targets, *options):
        for name, text in (("queries", queries), ("targets", targets)):
            (tmp_path / name).write_text(text)
        files = [str(tmp_path / name) for name in ("queries", "targets", "out.csv")]
        script.main([*files[:2], "-o", files[2], *options])
        return pd.read_csv(files[2])

    return run


def test_known_pairs(run, compiled_device):
    long = "ACGT" * 5000
    queries, targets = f">long\n{long}\n>empty\n>none\n", f">long\n{long}\n>two\nAA\n>none\n"
    scores = run(queries, targets, "--device", compiled_device)
    assert scores.to_numpy().tolist() == [
        ["long", "long", 0, 40_000],
        ["empty", "two", 2, -8],
        ["none", "none", 0, 0],
    ]
    assert list(scores) == ["query", "target", "edit_distance", "affine_score"]


def test_lengths_around_every_seam(compiled_device, monkeypatch):
    monkeypatch.setattr(script, "LOCAL_BATCH_LETTERS", 20_000)
    pairs = pairs_around_the_seams()
    assert script.align_here(table(pairs), gpuqueue.WorkQueue(device=compiled_device)) == expected_scores(
        pairs
    )


@pytest.mark.filterwarnings("ignore:overflow")
def test_the_python_device_agrees():
    pairs = [("GATTACA" * 15, "GCATGCT" * 16), ("", "AA"), ("AC", "")]
    assert script.align_here(table(pairs), gpuqueue.WorkQueue(device="python")) == expected_scores(pairs)


def test_a_large_pair_runs_as_passes_of_short_items(compiled_device):
    letters = pa.array(["A" * 10 * align_tiles.AFFINE_TILE])
    stats = (
        gpuqueue.WorkQueue(device=compiled_device).consume(**align_tiles.affine_job(letters, letters)).stats
    )
    assert stats.pass_sizes == (*range(1, 11), *range(9, 0, -1))


def test_real_pairs(real_data, compiled_device):
    pairs = read_pairs(real_data / "reads/queries.fastq.gz", real_data / "reads/targets.fasta.gz")
    answers = pd.read_csv(real_data / "reads/answers.csv.gz")
    assert pairs["query_name"].to_pylist() == answers["query"].tolist()
    queue = gpuqueue.WorkQueue(device=compiled_device)
    distances = queue.consume(**align_tiles.edit_job(pairs["query"], pairs["target"]))["results"]
    assert distances.tolist() == answers["edit_distance"].tolist()
    if compiled_device == "cpu":  # all 9 billion cells would take 20 s
        answers = answers[(answers["kind"] != "long") | (answers.index % 8 == 0)]
    scores = script.align_here(pairs.take(answers.index.to_numpy()), queue)
    assert scores["affine_score"] == answers["affine_score"].tolist()


def test_batches_on_a_cluster_keep_their_order(run, monkeypatch):
    monkeypatch.setattr(script, "CLUSTER_BATCH_LETTERS", 3000)
    pairs = pairs_around_the_seams()[::6]
    queries, targets = ("".join(f">r\n{pair[side]}\n" for pair in pairs) for side in (0, 1))
    with threaded_cluster(2) as cluster:
        scores = run(queries, targets, "--scheduler", cluster.scheduler_address, "--device", "cpu")
    assert scores[["edit_distance", "affine_score"]].to_dict("list") == expected_scores(pairs)


@pytest.mark.parametrize("text", [FASTA, FASTQ, "@a\nACGT\nACGT\n+a\nIIII\n@III\n@b\nNNAC\n+\n+III\n"])
@pytest.mark.parametrize(
    "saved",
    [
        str,
        str.lower,
        str.rstrip,
        "\ufeff{}".format,
        "\n\n{}\n\n".format,
        lambda text: text.replace("\n", "\r\n"),
    ],
)
@pytest.mark.parametrize(("name", "pack"), [("reads.txt", bytes), ("reads.GZ", gzip.compress)])
def test_files_as_people_save_them(tmp_path, text, saved, name, pack):
    (tmp_path / name).write_bytes(pack(saved(text).encode()))
    assert list(read_records(tmp_path / name)) == RECORDS


def test_real_wrapped_fastq(real_data):
    path = real_data / "reads/wrapped_sample.fastq.gz"
    records = list(read_records(path))
    text = gzip.decompress(path.read_bytes()).decode().replace("\n", "")
    assert len(records) == 5
    assert all(len(sequence) > 80 and f"{sequence}+" in text for _, sequence in records)


@pytest.mark.parametrize(
    ("queries", "cause"),
    [
        (FASTQ[:-3], "Lengths of sequence and quality"),
        (FASTQ[:-8], "without quality"),
        (FASTA + ">c\nA\n", "has 3 records and"),
        ("", "has 0 records and"),
        ("ACGT\n", "starts with 'A'"),
        (">a\nAC-T\n>b\nA\n", "record 'a' holds '-'"),
    ],
)
def test_bad_files_are_refused(run, capsys, tmp_path, queries, cause):
    assert cause in refusal(lambda: run(queries, FASTA), capsys)
    assert not (tmp_path / "out.csv").exists()


def test_a_cut_gzip_is_refused(tmp_path):
    (tmp_path / "reads.gz").write_bytes(gzip.compress(FASTA.encode())[:-10])
    with pytest.raises(ValueError, match=r"reads\.gz: Compressed file ended"):
        list(read_records(tmp_path / "reads.gz"))


def test_a_sequence_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(align_tiles, "MAX_LETTERS", 3)
    with pytest.raises(ValueError, match="has 4 letters"):
        align_tiles.affine_job(pa.array(["ACGT"]), pa.array(["A"]))


def test_no_records_give_a_header(run):
    assert run("", "").shape == (0, 4)


def test_names_stay_text_in_a_spreadsheet(run):
    assert run('>=1+"1",2\nA\n', ">b\nA\n")["query"].tolist() == ['\'=1+"1",2']


@pytest.mark.parametrize(
    ("output", "cause"), [("targets", "is an input"), (".", "name a file"), ("no/out.csv", "name a file")]
)
def test_a_bad_output_is_refused(run, capsys, tmp_path, output, cause):
    assert cause in refusal(lambda: run(FASTQ, FASTA, "-o", str(tmp_path / output)), capsys)
    assert (tmp_path / "targets").read_text() == FASTA


def test_a_pipe_in_and_gzip_out(tmp_path):
    (tmp_path / "targets").write_text(FASTA)
    reader, writer = os.pipe()
    with open(reader):
        with open(writer, "w") as pipe:
            pipe.write(f"\n{FASTQ}")
        script.main([f"/dev/fd/{reader}", str(tmp_path / "targets"), "-o", str(tmp_path / "out.csv.gz")])
    assert pd.read_csv(tmp_path / "out.csv.gz")["affine_score"].tolist() == [16, 8]
