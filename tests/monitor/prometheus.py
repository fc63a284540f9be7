"""A real Prometheus, on the loopback address, with the configuration that the project ships."""

import json
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest
import yaml

from tests.monitor.browser import eventually
from tests.monitor.clusters import get

DEPLOY = Path(__file__).resolve().parents[2] / "deploy" / "prometheus"


def program(name):
    return shutil.which(name) or pytest.skip(f"needs {name} on PATH")


@contextmanager
def scraping(metrics_url, folder):
    """Yields a function that runs a query and returns its (labels, value) pairs."""
    config = yaml.safe_load((DEPLOY / "prometheus.yml").read_text())
    config["global"]["scrape_interval"] = "1s"
    config["rule_files"] = [str(DEPLOY / name) for name in config["rule_files"]]
    target = urlsplit(metrics_url)
    config["scrape_configs"][0] |= {
        "metrics_path": target.path,
        "static_configs": [{"targets": [target.netloc]}],
    }
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"]
    log = folder / "log"
    with (
        log.open("w") as output,
        subprocess.Popen([program("prometheus"), *flags], cwd=folder, stderr=output) as server,
    ):
        try:
            eventually(lambda: "ready to receive" in log.read_text())
            port = re.search(r'"Listening on".*address=127.0.0.1:(\d+)', log.read_text())[1]

            def query(expression):
                answer = json.loads(
                    get(f"http://127.0.0.1:{port}/api/v1/query?{urlencode({'query': expression})}")
                )
                return [(series["metric"], float(series["value"][1])) for series in answer["data"]["result"]]

            yield query
        finally:
            server.kill()
