"""Times StringZilla on the GPU. `benchmarks.align` runs it in a process of its own, which may crash alone.

python -m benchmarks.align_peer MEASURE INPUT.json OUTPUT.npz
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import stringzilla as sz
import stringzillas as szs

RUNS = 3


def open_engine(measure: str, scoring: list[int], scope: szs.DeviceScope) -> object:
    if measure == "edit_distance":
        return szs.LevenshteinDistances(capabilities=scope)
    match, mismatch, gap_open, gap_extend = scoring
    classes = np.arange(256, dtype=np.uint8) % 32
    costs = np.where(np.eye(32, dtype=bool), match, mismatch).astype(np.int8)
    # Its `open` is the whole cost of a gap's first letter.
    return szs.NeedlemanWunschScores(
        classes, costs, open=-gap_open - gap_extend, extend=-gap_extend, capabilities=scope
    )


def main(measure: str, given: str, output: str) -> None:
    inputs = json.loads(Path(given).read_text())
    scope = szs.DeviceScope(gpu_device=0)
    engine = open_engine(measure, inputs["scoring"], scope)
    queries, targets = sz.Strs(inputs["queries"]), sz.Strs(inputs["targets"])
    times_s = []
    for _ in range(RUNS + 1):  # the first call moves the strings to the GPU
        began_s = time.perf_counter()
        scores = engine(queries, targets, device=scope)
        times_s.append(time.perf_counter() - began_s)
    np.savez(output, scores=scores.ravel().astype(np.int64), times_s=times_s[1:])


if __name__ == "__main__":
    main(*sys.argv[1:])
