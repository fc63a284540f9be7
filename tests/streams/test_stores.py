"""Inputs and outputs in an object store: a local S3 server, and fsspec's file system in memory."""

import contextlib
import io
import itertools
import logging
import pickle
import secrets
import subprocess
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path

import dask
import dask.dataframe as dd
import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from distributed import Client
from moto.server import ThreadedMotoServer
from pyarrow import fs

import gpuqueue
from gpuqueue import InputError, OutputError, Tally
from gpuqueue.cli.main import main
from gpuqueue.core.output_column import OutputColumn
from gpuqueue.streams.open import open_stream
from gpuqueue.streams.outputs.open import open_output
from gpuqueue.streams.stores.address import hide_credentials, without_credentials
from gpuqueue.streams.stores.location import Location
from tests.cluster.support import threaded_cluster
from tests.streams.reading import as_lists, read, scalar

KEY, SECRET = "FAKEKEYID", "fake/S3+cret!"
N = scalar("n", int)


@dataclass
class Bucket:
    filesystem: fs.FileSystem
    root: str
    pattern: str

    def address(self, name):
        return self.pattern.format(f"{self.root}/{name}")

    def write(self, name, **columns):
        pq.write_table(pa.table(columns), f"{self.root}/{name}", filesystem=self.filesystem)

    def read(self, name):
        with self.filesystem.open_input_file(f"{self.root}/{name}") as file:
            return file.read()

    def table(self, name):
        return pq.read_table(f"{self.root}/{name}", filesystem=self.filesystem).to_pydict()

    def files(self):
        found = self.filesystem.get_file_info(fs.FileSelector(self.root, recursive=True))
        return sorted(info.path.partition(f"{self.root}/")[2] for info in found if info.is_file)


@pytest.fixture(scope="module")
def endpoint():
    """With the keys, the region and the endpoint all given, nothing looks for a real cloud."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    endpoint = f"127.0.0.1:{server.get_host_and_port()[1]}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ACCESS_KEY_ID", KEY)
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_ENDPOINT_URL", f"http://{endpoint}")
        yield endpoint
    server.stop()


@pytest.fixture
def s3(endpoint):
    options = {"region": "us-east-1", "scheme": "http", "endpoint_override": endpoint}
    filesystem = fs.S3FileSystem(access_key=KEY, secret_key=SECRET, allow_bucket_creation=True, **options)
    filesystem.create_dir(name := f"bucket-{secrets.token_hex(4)}")
    query = "&".join(map("=".join, options.items()))
    return Bucket(filesystem, name, f"s3://{KEY}:{SECRET}@{{}}?{query}")


@pytest.fixture
def memory():
    filesystem = fs.PyFileSystem(fs.FSSpecHandler(fsspec.filesystem("memory")))
    filesystem.create_dir(root := f"/bucket-{secrets.token_hex(4)}")
    yield Bucket(filesystem, root, "memory:/{}")
    filesystem.delete_dir(root)


@pytest.fixture(params=["s3", "memory"])
def bucket(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def service(endpoint):
    with (
        dask.config.set({"gpuqueue.device": "cpu"}),
        threaded_cluster() as cluster,
        Client(cluster) as client,
    ):
        yield gpuqueue.Service(client)


def share(n: int, seen: Tally[int]) -> int:
    seen[0] += 1
    return 60 // n


def submit(service, stream, output, **options):
    constants = {"seen": np.zeros(1, int)}
    return service.submit(share, stream, constants=constants, output=output, **options).result()


def test_a_file_and_a_folder_are_read(bucket):
    for k in (10, 2):
        bucket.write(f"my table/k={k}/part.parquet.gzip", n=[k, k + 1])
    bucket.write("my table/_temporary/part.parquet", n=[0])
    bucket.filesystem.open_output_stream(f"{bucket.root}/my table/README").close()
    source = pickle.loads(pickle.dumps(open_stream(bucket.address("my table"), [N, scalar("k", int)], ())))
    assert source.is_small and source.is_visible()
    assert as_lists(source.read(1, 4)) == {"n": [3, 10, 11], "k": [2, 10, 10]}
    assert read(bucket.address("my table/k=2/part.parquet.gzip"), N) == {"n": [2, 3]}
    bucket.write("my table/k=10/part.parquet.gzip", n=range(50))
    with pytest.raises(InputError, match=r"k=10/part\.parquet\.gzip changed or vanished"):
        source.read(2, 4)


def test_the_environment_may_give_the_credentials_and_the_endpoint(s3):
    s3.write("in.parquet", n=[1])
    assert read(f"s3://{s3.root}/in.parquet?region=us-east-1", N) == {"n": [1]}


def test_a_job_writes_a_folder_and_then_its_marker(service, bucket):
    for at, values in enumerate([[1, 2], [0], [5, 6]]):
        bucket.write(f"in/{at}.parquet", n=values)
    stream, output = bucket.address("in"), bucket.address("out/")
    submit(service, stream, output, keep=["n"], on_error="skip")
    assert bucket.table("out") == {"n": [1, 2, 0, 5, 6], "share": [60, 30, None, 12, 10]}
    assert read(output, scalar("share", int)) == {"share": [60, 30, None, 12, 10]}
    beside = [name for name in bucket.files() if not name.startswith(("in/", "out/part-"))]
    assert beside == ["out.failures.csv", "out.seen.npy", "out/_SUCCESS"]
    assert np.load(io.BytesIO(bucket.read("out.seen.npy")))[0] >= 4
    with pytest.raises(InputError, match="already exists"):
        submit(service, stream, output)
    with pytest.raises(InputError, match="would replace or change the input"):
        submit(service, stream, stream, overwrite=True)

    before = bucket.files()
    with pytest.raises(gpuqueue.ItemError):
        submit(service, stream, output, overwrite=True)
    assert [name for name in bucket.files() if "_partial" not in name] == before

    submit(service, dd.from_pandas(pd.DataFrame({"n": [3]}), 1), output, overwrite=True)
    assert bucket.table("out") == {"share": [20]} and "out.failures.csv" not in bucket.files()
    bucket.filesystem.delete_file(f"{bucket.root}/out/_SUCCESS")
    with pytest.raises(InputError, match="no _SUCCESS marker"):
        read(output, scalar("share", int))


def test_a_local_checkpoint_serves_a_remote_output(service, s3, tmp_path):
    for name in ("first", "resumed"):
        submit(service, {"n": [1, 2, 3]}, s3.address(name), checkpoint=tmp_path)
        assert s3.table(name) == {"share": [60, 30, 20]}


def test_an_output_with_no_rows_has_its_columns(service, s3):
    submit(service, {"n": np.empty(0, int)}, s3.address("out"))
    assert s3.table("out") == {"share": []}


def test_the_command_shows_no_credentials(service, s3, tmp_path):
    (tmp_path / "unit.py").write_text("def twice(n: int) -> int:\n    return 2 * n\n")
    s3.write("in.parquet", n=[1, 2])
    files = [s3.address("in.parquet"), "-o", s3.address("out/"), "--stats", str(tmp_path / "stats.json")]
    line = ["run", f"{tmp_path}/unit.py:twice", *files, "--scheduler", service.client.scheduler.address]
    ran = subprocess.run(
        [sys.executable, "-m", "gpuqueue", *line], capture_output=True, text=True, check=True
    )
    assert f"Wrote s3://{s3.root}/out\n" in ran.stdout and s3.table("out") == {"twice": [2, 4]}
    assert "cret" not in ran.stdout + ran.stderr + (tmp_path / "stats.json").read_text()


def test_an_address_in_the_wrong_place_is_refused_without_its_credentials(s3, tmp_path):
    (tmp_path / "unit.py").write_text("def twice(n: int) -> int:\n    return 2 * n\n")
    address = s3.address("x")
    for words in (
        ["--count", "1", "--stats", address],
        ["--count", "1", f"--report={address}"],
        ["--count", "1", "--set", f"n={address}"],
        ["--count", "1", "--set", address],
        ["--grid", f"n={address}"],
        ["--count", address],
        ["in.csv", address],
    ):
        ran = CliRunner().invoke(main, ["run", f"{tmp_path}/unit.py:twice", *words])
        assert ran.exit_code == 2 and f"{s3.root}/x" in ran.output
        assert "cret" not in ran.output and KEY not in ran.output
    with pytest.raises(InputError, match=f"^s3://{s3.root}/x is not a local path"):
        gpuqueue.write_report(None, address)


def test_a_file_address_is_a_local_path(tmp_path):
    pq.write_table(pa.table({"n": [1]}), tmp_path / "my table.parquet")
    assert read((tmp_path / "my table.parquet").as_uri(), N) == {"n": [1]}


def test_no_error_or_log_shows_credentials(service, s3, caplog):
    s3.write("in.parquet", n=[0])
    s3.write("mixed/notes.parquet", m=[1])
    s3.filesystem.open_output_stream(f"{s3.root}/empty.parquet").close()
    good, absent = s3.address("in.parquet"), s3.address("out").replace(s3.root, "no-such-bucket")
    for stream, output, options, message in [
        (s3.address("gone.parquet"), None, {}, "No such file"),
        (s3.address("empty.parquet"), None, {}, "as Parquet"),
        (s3.address("in.csv"), None, {}, "only Parquet"),
        (good + "&colour=red", None, {}, "cannot open"),
        (good.replace("@bucket", "@[bucket"), None, {}, "cannot open"),
        (good, s3.address("out.csv"), {}, "not a folder inside a bucket"),
        (good, s3.address(""), {}, "not a folder inside a bucket"),
        (good, s3.address("mixed"), {"overwrite": True}, "no part of an earlier output"),
        (good, absent, {}, "cannot write s3://no-such-bucket/out"),
        (good, None, {"checkpoint": s3.address("saved")}, r"checkpoint s3://.* not a local path"),
        (Path(good), None, {}, "one slash"),
        (good, Path(s3.address("out")), {}, "one slash"),
        (good, None, {"checkpoint": Path(s3.address("saved"))}, "one slash"),
        ([good, good], None, {}, "a list of files"),
        (good, s3.address("out"), {}, "item 0 failed"),
    ]:
        with pytest.raises(gpuqueue.GpuQueueError, match=message) as caught:
            submit(service, stream, output, **options)
        shown = "".join(traceback.format_exception(caught.value))
        assert "cret" not in shown and KEY not in shown
    cluster = service.client
    told = [caplog.text, cluster.get_events(), cluster.get_scheduler_logs(), cluster.get_worker_logs()]
    assert "item 0 failed" in str(told) and "cret" not in str(told)


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("s3://user:pass/wo?rd@bucket/a", "s3://bucket/a"),
        ("s3://bucket/ann@home/a?token=password", "s3://bucket/ann@home/a"),
        ("cache::sftp://user:p@ssword@host:22/a", "cache::sftp://host:22/a"),
        ("zip://a::https://password@host/a.zip", "zip://a::https://host/a.zip"),
    ],
)
def test_an_address_is_shown_without_credentials(address, shown):
    assert without_credentials(address) == shown
    assert hide_credentials(f"cannot parse '{address}'", address) == f"cannot parse '{shown}'"


def test_a_gs_address_gets_googles_file_system(endpoint):
    location = Location.of(f"gs://anonymous@bucket/a/?scheme=http&endpoint_override={endpoint}")  # no request
    assert (location.filesystem.type_name, location.path, str(location)) == (
        "gcs",
        "bucket/a",
        "gs://bucket/a",
    )


class NoFailures:
    failures = ()


def started(bucket, values, **options):
    output = open_output(
        bucket.address("out/"), [OutputColumn("n", np.dtype(int))], count=len(values), **options
    )
    parts = [
        output.write_part(pa.table({"n": [n]}, output.schema), at, at + 1) for at, n in enumerate(values)
    ]
    output.assemble(parts)
    return output


def test_a_writer_that_dies_at_any_step_leaves_no_marker_on_mixed_parts(memory, monkeypatch):
    class Killed(BaseException):
        pass

    def dying(step):
        def call(*arguments):
            if next(steps_left) <= 0:
                raise Killed
            return step(*arguments)

        return call

    for last_step in itertools.count():
        started(memory, [1, 2, 3], overwrite=True).publish(NoFailures)
        output, steps_left = started(memory, [7, 8], overwrite=True), itertools.count(last_step, -1)
        with monkeypatch.context() as patch, contextlib.suppress(Killed):
            patch.setattr(Location, "write", dying(Location.write))
            patch.setattr(Location, "remove", dying(Location.remove))
            patch.setattr(fs.FSSpecHandler, "copy_file", dying(fs.FSSpecHandler.copy_file))
            output.place(NoFailures)
            break
        assert "out/_SUCCESS" not in memory.files() or memory.table("out") == {"n": [1, 2, 3]}
        successor = output.take_over(1)
        with pytest.raises(OutputError, match="a later driver"):
            output.place(NoFailures)
        assert successor.is_whole()
        successor.publish(NoFailures)
        assert memory.table("out") == {"n": [7, 8]} and len(memory.files()) == 3
    assert last_step >= 6


def test_of_two_jobs_with_one_output_the_first_to_end_wins(bucket):
    first, second = started(bucket, [1, 2]), started(bucket, [3])
    first.publish(NoFailures)
    with pytest.raises(OutputError, match="did another job write there"):
        second.publish(NoFailures)
    assert read(bucket.address("out"), N) == {"n": [1, 2]} and len(bucket.files()) == 3
