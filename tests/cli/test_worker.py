import json
import shutil
import subprocess

import pytest

from tests.cli.processes import finish, started, wait_until


@pytest.mark.skipif(shutil.which("openssl") is None, reason="needs openssl to make a certificate")
def test_a_worker_joins_over_tls_and_ends_on_sigterm(gpuqueue, folder):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -keyout key.pem -out cert.pem"
    subprocess.run(make.split(), check=True, capture_output=True)
    tls = "--scheduler-file s.json --tls-ca-file cert.pem --tls-cert cert.pem --tls-key key.pem"
    listen = "--host 127.0.0.1 --port 0 --protocol tls --dashboard-address 127.0.0.1:0 --no-dashboard"
    with (
        started("scheduler", *listen.split(), *tls.split(), module="dask"),
        started("worker", "--device", "cpu", *tls.split()) as worker,
    ):
        wait_until((folder / "s.json").exists)
        gpuqueue(f"run units.py:divide --count 2 --set a=9 -o out.csv --timeout-s 120 {tls}")
        assert (folder / "out.csv").read_text() == "whole,rest\n2,1\n2,1\n"
        (only,) = json.loads(gpuqueue(f"status --json {tls}").stdout)["workers"]
        assert only["worker"].startswith("tls://127.0.0.1:")
        assert "TLS settings" in gpuqueue("status --scheduler-file s.json", status=1).stderr
        worker.terminate()
        finish(worker, 0)
