"""Commands as processes of their own."""

import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil

from tests import waiting

BOUND_S = 120


@contextmanager
def started(*words, module="gpuqueue"):
    """The command's process, with both its outputs in `stdout`. It and its children end with the block."""
    command = [sys.executable, "-m", module, *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                for member in [*psutil.Process(process.pid).children(recursive=True), process]:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()


def finish(process, status):
    output, _ = process.communicate(timeout=BOUND_S)
    assert process.returncode == status and "Traceback" not in output, output
    return output


def wait_until(condition):
    return waiting.wait_until(condition, BOUND_S, poll_s=0.05)
