import json
import signal
import socket
from unittest import mock

import numpy as np
import pyarrow.parquet as pq
import pytest

from gpuqueue import Service
from gpuqueue.monitor.state.fetch import fetch_status
from gpuqueue.streams.fingerprint import fingerprint
from tests.cli.processes import finish, started, wait_until


@pytest.fixture(scope="module")
def service():
    with Service(device="cpu", dashboard_address="127.0.0.1:0") as service:
        yield service


@pytest.fixture
def run(gpuqueue, service):
    return lambda line, **options: gpuqueue(
        f"run {line} --scheduler", service.client.scheduler.address, **options
    )


def test_quotes_can_be_ordinary_text(run, folder):
    (folder / "in.tsv").write_text('a\tb\ttitle\n6\t2\t"Heroes\n8\t2\t12"\n')
    run("units.py:divide in.tsv --no-quotes --keep title -o out.parquet")
    assert pq.read_table(folder / "out.parquet")["title"].to_pylist() == ['"Heroes', '12"']


def test_the_limits_of_recursion_and_lists_reach_the_workers(run, folder):
    (folder / "deep.py").write_text("def deep(n: int): return len([0] * 5 * n) + (n and deep(n - 1))\n")
    job = "deep.py:deep --grid n=1500 --on-error skip"
    assert "max_list_length=4096" in run(job).stdout
    assert "max_depth=1000" in run(f"{job} --max-list-length 7500 --checkpoint deep").stdout
    job += " --max-list-length 7500 --max-depth 1501"
    assert str(5 * 1500 * 1501 // 2) in run(job).stdout
    assert "max_depth (1000, not 1501)" in run(f"{job} --checkpoint deep", status=2).stderr


def test_a_grid_is_shown_or_written_in_c_order(run, folder):
    printed = run("units.py:divide --grid a=0:20:3 --grid b=3,0 --first-index 10 --on-error skip").stdout
    rows = [" ".join(line.split()) for line in printed.splitlines()[1:5]]
    assert rows == ["10 0 0", "11 failed failed", "12 3 1", "13 failed failed"]
    assert "item 11: ZeroDivisionError" in printed
    run("units.py:divide --grid name=u,v --grid a=7,9 --keep name --keep a -o out.csv")
    assert (
        folder / "out.csv"
    ).read_text() == 'name,a,whole,rest\n"u",7,1,3\n"u",9,2,1\n"v",7,1,3\n"v",9,2,1\n'


def test_a_random_seed_is_printed_and_resumed(run):
    first, again = (run("units.py:draw --count 2 --seed random --checkpoint saved").stdout for _ in range(2))
    seed_line, rows = first.split("\n\n")[:2]
    assert again.startswith(f"{seed_line}\n\n{rows}")
    assert run(f"units.py:draw --count 2 --seed {seed_line.removeprefix('Seed: ')}").stdout.startswith(rows)
    assert rows not in run("units.py:draw --count 2").stdout


def test_a_failed_item_fails_the_job_and_leaves_only_its_report(run, folder):
    message = run("units.py:divide in.csv -o out.csv --report r.html", status=1).stderr
    assert "item 1 failed" in message and "units.py:15" in message and "--on-error skip" in message
    assert sorted(path.name for path in folder.iterdir()) == ["in.csv", "r.html", "units.py"]


def test_skipped_items_kept_columns_and_stats(run, folder):
    printed = run("units.py:divide in.csv -o out.csv --keep id --on-error skip --stats s.json").stdout
    assert (folder / "out.csv").read_text() == 'id,whole,rest\n"007",3,1\n"\'=2+2",,\n"c",-4,1\n'
    assert "1 item failed" in printed and f"Wrote {folder / 'out.csv.failures.csv'}" in printed
    stats = json.loads((folder / "s.json").read_text())
    assert (stats["items"], stats["failed"], stats["device"]) == (3, 1, "cpu")


def test_without_an_output_the_rows_are_shown(run, folder):
    (folder / "de.csv").write_text("Größen\nA:B\n1.000:3\n5:0\n", encoding="cp1252")
    printed = run("units.py:divide de.csv --encoding cp1252 --delimiter : --decimal , --on-error skip").stdout
    rows = [line.split() for line in printed.splitlines()[:3]]
    assert rows == [["index", "whole", "rest"], ["0", "333", "1"], ["1", "failed", "failed"]]


def test_the_input_is_digested_once_for_a_checkpoint(run):
    with mock.patch("gpuqueue.streams.source.fingerprint", wraps=fingerprint) as digest:
        run("units.py:divide in.csv --on-error skip --checkpoint saved")
    assert digest.call_count == 1


def test_constants_of_each_form(run, folder):
    np.save(folder / "w.npy", np.array([1, 2], np.int8))
    line = "units.py:weigh --count 1e2 --set scale=0.5"
    assert "sums = [25., 50.]" in run(f"{line} --set weights=w.npy --set sums=zeros:2").stdout
    run(f"{line} --set weights=1,2 --set sums=full:2:-1.5 --set odd=true -o sums.npy")
    assert np.load("sums.npy").tolist() == [73.5, 98.5]


def test_the_seed_and_a_folder_of_parts(run):
    def draws(seed):
        run(f"units.py:draw --count 50 --seed {seed} -o parts/ --overwrite")
        return pq.read_table("parts")["draw"].to_pylist()

    first = draws(1)
    assert len(set(first)) == 50 and draws(2) != first == draws(1)


def test_max_steps_and_the_time_limit(run):
    line = "units.py:stall --count 3 --set stuck_at=2"
    assert "item 2 failed" in run(f"{line} --max-steps 1e3", status=1).stderr
    assert "Nothing was saved" in run(f"{line} --timeout-s 0.2", status=1).stderr
    assert "resume from saved" in run(f"{line} --timeout-s 0.2 --checkpoint saved", status=75).stderr


def test_status(gpuqueue, run, service):
    run("units.py:draw --count 12345")
    address = service.client.scheduler.address
    status = json.loads(gpuqueue("status --json", address).stdout)
    assert ("draw", 12345) in [(job["unit"], job["items_done"]) for job in status["jobs"]]
    assert "draw" in gpuqueue("status", address).stdout


def test_no_scheduler_at_the_address(gpuqueue):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        assert "cannot connect" in gpuqueue("status --connect-timeout-s 0.3", address, status=1).stderr
        assert "tcp://HOST:PORT" in gpuqueue("status", f"http://{address}", status=2).stderr


def test_ctrl_c_stops_the_job_on_a_shared_cluster(folder, service):
    def states():
        return [job["status"] for job in fetch_status(service.client)["jobs"] if job["items"] == 77]

    line = "run units.py:stall --count 77 --set stuck_at=0 -o out.csv --scheduler"
    with started(*line.split(), service.client.scheduler.address) as process:
        assert any("% of 77 items" in said for said in process.stdout)
        process.send_signal(signal.SIGINT)
        assert "stopped by a signal" in finish(process, 1)
    assert states() == ["stopped"]
    assert sorted(path.name for path in folder.iterdir()) == ["in.csv", "units.py"]


def test_sigterm_leaves_a_checkpoint_that_the_same_job_takes_up(folder, run):
    # The last item never ends, so the signal always comes first.
    (folder / "slow.py").write_text(
        "import gpuqueue\n"
        "def slow(last: int) -> int:\n"
        "    x = gpuqueue.index()\n"
        "    while x == last:\n"
        "        pass\n"
        "    return 2 * x\n"
    )
    line = "slow.py:slow --count 2e6 --set last=1999999 -o out.npy --checkpoint saved"
    with started("run", *line.split(), "--device", "cpu") as process:
        wait_until(lambda: list(folder.glob("saved/**/*.parquet")))
        process.terminate()
        assert "resume from saved" in finish(process, 75)
    assert sorted(path.name for path in folder.iterdir()) == ["in.csv", "saved", "slow.py", "units.py"]
    parts = {path: path.stat().st_mtime_ns for path in folder.glob("saved/**/*.parquet")}
    assert "seed" in run(f"{line} --seed 1", status=2).stderr
    run(f"{line} --timeout-s 0.5", status=75)
    assert any(path.exists() and path.stat().st_mtime_ns == at for path, at in parts.items())


def test_a_bare_yield_shows_the_items_that_it_picks(run, folder):
    (folder / "hits.py").write_text("def hit(n: int):\n    if n % 2:\n        yield\n")
    job = "hits.py:hit --grid n=2,3,4,5 --first-index 70 --device python"
    assert run(job).stdout.split()[:3] == ["index", "71", "73"]
    assert "index" not in run(f"{job} -o hits.csv").stdout.split()
