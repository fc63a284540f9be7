"""A worker preload that keeps a job in mid-run for as long as the file `hold` exists.

The worker finishes two chunks, and then no more. Each finished chunk is noted in `chunks.ATTEMPT`.
"""

import itertools
import os
import time
from pathlib import Path

from gpuqueue.engine.cpu.engine import CpuEngine


def dask_setup(worker):
    run, begun = CpuEngine.run, itertools.count(1)

    def held_run(engine, work, batch, options, stop):
        is_held = next(begun) > 2
        while is_held and Path("hold").exists():
            stop.raise_if_set()
            time.sleep(0.1)
        outcome = run(engine, work, batch, options, stop)
        with open(f"chunks.{os.environ.get('SLURM_RESTART_COUNT', 0)}", "a") as log:
            print(batch.start, batch.stop, file=log)
        return outcome

    CpuEngine.run = held_run
