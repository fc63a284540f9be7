"""What an open page is left with when its local cluster ends."""

import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.monitor.browser import console_errors, each, eventually, open_page, tiles

# It runs a job when it reads a line, and then ends at once.
SCRIPT = """
import gpuqueue

def double(x: int) -> int:
    return 2 * x

service = gpuqueue.Service(workers=1, device="python", dashboard_address="127.0.0.1:0")
print(service.dashboard_link, flush=True)
input()
{opening}
    service.submit(double, {{"x": range(1000)}}).result()
"""


@pytest.fixture
def watch(browser, tmp_path):
    """Starts a script, and opens its cluster's page."""
    with ExitStack() as stack:

        def start(opening):
            (tmp_path / "script.py").write_text(SCRIPT.format(opening=opening))
            command = [sys.executable, tmp_path / "script.py"]
            process = stack.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            )
            stack.callback(process.kill)
            open_page(browser, process.stdout.readline().strip())
            return process

        yield start


@pytest.mark.parametrize("opening", ["with service:", "if True:"], ids=["closed", "left open"])
def test_the_page_ends_on_done_with_a_notice(watch, browser, opening):
    process = watch(opening)
    process.communicate("\n", timeout=120)
    assert process.returncode == 0
    eventually(lambda: each(browser, ".notice"))
    assert each(browser, ".notice b") == ["The cluster has closed."]
    assert tiles(browser)["Progress"] == ("100%", "1,000 of 1,000 items")
    assert tiles(browser)["Time taken"][1] == "done"
    assert console_errors(browser) == []


def test_the_page_of_a_killed_cluster_says_that_it_is_stale(watch, browser):
    watch("with service:").kill()
    assert eventually(lambda: each(browser, ".notice b")) == ["The cluster has closed, or cannot be reached."]
