"""Bad usage and input get a message and status 2, before any cluster starts."""

import shutil
from pathlib import Path

import pytest

import gpuqueue.service as service_module


@pytest.fixture(autouse=True)
def _no_cluster(monkeypatch):
    monkeypatch.setattr(service_module, "Service", lambda *_, **__: pytest.fail("a cluster was started"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run units.py:divide", "either an INPUT file or --count"),
        ("run units.py:divide in.csv --count 3", "either an INPUT file or --count"),
        ("run units.py in.csv", "where NAME is one of divide, weigh"),
        ("run units.py:divid in.csv", "has no function 'divid'"),
        ("run absent.py:divide in.csv", "cannot read absent.py"),
        ("run in.csv units.py:divide", "name the unit first"),
        ("run units.py:reads in.csv", "return open(a)\n           ^"),
        ("run units.py:divide absent.csv", "cannot read absent.csv"),
        ("run units.py:divide --count 3", "--set a=VALUE"),
        ("run units.py:draw --count 2.5", "not a whole number"),
        ("run units.py:draw --count many", "'many' is not a whole number"),
        ("run units.py:draw --count 1e15", "count=1000000000000000 is not allowed"),
        ("run units.py:draw --count 1 --decimal ,", "describes a CSV file"),
        ("run units.py:draw --count 1 --kind fast", "--kind"),
        ("run units.py:draw --count 1 --min-utilization 75", "from 0 to 1"),
        ("run units.py:draw --count 1 --seed -1", "not a whole number from 0"),
        ("run units.py:divide --count 1 --set a", "NAME=VALUE"),
        ("run units.py:divide --count 1 --set c=1", "the unit has a, b"),
        ("run units.py:divide --count 1 --set a=1 --set a=2", "twice"),
        ("run units.py:divide --count 1 --set a=1,5", "'1,5' is not a number"),
        ("run units.py:divide --count 1 --set a=1.5", "constant 'a' is 1.5, which is not a whole number"),
        ("run units.py:divide in.csv --set a=1", "both a column and a constant"),
        ("run units.py:weigh --count 1 --set scale=1e999", "cannot hold"),
        ("run units.py:weigh --count 1 --set weights=open('ran','w')", "is not an array"),
        ("run units.py:weigh --count 1 --set weights=absent.npy", "cannot read absent.npy"),
        ("run units.py:weigh --count 1 --set sums=zeros:99999999999x99999999999", "too large"),
        ("run units.py:divide in.csv --keep id", "add -o OUTPUT"),
        ("run units.py:divide in.csv --keep ids -o out.csv", "is 'id' meant?"),
        ("run units.py:divide --count 1 --no-quotes", "--no-quotes describes a CSV file"),
        ("run units.py:divide in.csv --delimiter ;", "Line 1 was read as the header"),
        ("run units.py:divide in.csv --encoding klingon", "is not known"),
        ("run units.py:divide in.csv -o in.csv --overwrite", "would replace or change the input"),
        ("run units.py:divide in.csv -o out.txt", "no known format"),
        ("run units.py:divide in.csv -o . --overwrite", "would replace or change the input"),
        ("run units.py:draw --count 1 -o in.csv", "already exists"),
        ("run units.py:divide in.csv --stats in.csv", "already this job's"),
        ("run units.py:divide in.csv --report absent/r.html", "cannot write the file"),
        ("run units.py:draw --count 1 --checkpoint s3://bucket/saved", "a checkpoint needs locks"),
        ("run units.py:divide absent.csv --checkpoint s3://bucket/saved", "a checkpoint needs locks"),
        ("run units.py:draw --count 1 --checkpoint=", "is not a local path; name a folder"),
        ("run units.py:draw --count 1 --checkpoint in.csv", "is a file, or lies in one"),
        ("run units.py:draw --count 1 --checkpoint . -o out.csv", "so it is not a checkpoint"),
        ("run units.py:draw --count 1 --checkpoint out/saved -o out/", "is in the output's place"),
        ("run units.py:mark --count 1 --set seen=zeros:1 --checkpoint saved", "takes no checkpoint"),
        ("run units.py:draw --count 1 --timeout-s 0", "--timeout-s 0 is not a time limit"),
        ("run units.py:draw --count 1 --timeout-s nan", "--timeout-s nan is not a time limit"),
        ("run units.py:draw --count 1 --priority 10000000000", "priority=10000000000 is not allowed"),
        ("run units.py:draw --count 1e12", "-o on the command line"),
        ("run units.py:draw --count 1e14 -o out.npy", "would take at least"),
        ("run units.py:draw --count 1 --scheduler a --scheduler-file b", "not both"),
        ("show units.py:reads", "units.py:"),
        ("status", "give the scheduler's ADDRESS"),
        ("status --scheduler-file absent.json --connect-timeout-s 0.1", "gave no scheduler address"),
        ("worker", "give the scheduler's ADDRESS"),
        ("worker --scheduler-file absent.json --tls-key in.csv", "needs both"),
        ("worker --scheduler-file absent.json --tls-ca-file in.csv --tls-cert in.csv", "give PEM files"),
    ],
)
def test_refused(gpuqueue, folder, line, message):
    assert message in gpuqueue(line, status=2).stderr
    assert sorted(path.name for path in folder.iterdir()) == ["in.csv", "units.py"]


def test_another_jobs_checkpoint(gpuqueue, folder):
    shutil.copytree(Path(__file__).parents[1] / "cluster/checkpoint_v1/npz", folder / "saved")
    refusal = gpuqueue("run units.py:divide in.csv --checkpoint saved", status=2).stderr
    assert "was written for another unit, input" in refusal


def test_a_checkpoints_address_is_quoted_without_its_credentials(gpuqueue):
    refusal = gpuqueue("run units.py:draw --count 1 --checkpoint s3://KEY:SECRET@bucket/a", status=2).stderr
    assert "bucket/a is not a local path" in refusal and "SECRET" not in refusal


def test_the_cpu_with_no_compiler(gpuqueue, monkeypatch):
    monkeypatch.setattr("gpuqueue.engine.devices.cpu_problem", lambda: "there is no compiler")
    assert "cannot run here" in gpuqueue("run units.py:draw --count 1 --device cpu", status=1).stderr


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"x = 1\ndef f(:\n", "bad.py:2:"),
        (b"\nimport no_such_module\n", "bad.py:2: loading the file raised ModuleNotFoundError"),
        (b"raise SystemExit(3)\n", "bad.py:1: loading the file raised SystemExit"),
        (b"\0\xff", "bad.py"),
    ],
)
def test_a_file_that_does_not_load(gpuqueue, folder, source, message):
    (folder / "bad.py").write_bytes(source)
    assert message in gpuqueue("show bad.py:f", status=2).stderr
