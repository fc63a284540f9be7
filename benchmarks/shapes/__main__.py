"""Times many shapes of work against a plain CUDA kernel and numba-cuda, or on the CPU against Numba."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path

from benchmarks.precompile import empty_cache
from benchmarks.shapes.case import Case, Size
from benchmarks.shapes.inputs import folder_cases, own_cases

_SAMPLE_ITEMS = 256
_SHARE_FOR_THE_CPU = 32


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.shapes", description=__doc__)
    parser.add_argument("names", nargs="*", help="the shapes to run; the default is all")
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    parser.add_argument("--folder", type=Path, help="other shapes: units.py, inputs.py, frame.cu, plain.cu")
    parser.add_argument("--every-kind", action="store_true", help="also time each kind of queue")
    parser.add_argument("--no-numba-cuda", action="store_true", help="leave numba-cuda out")
    options = parser.parse_args()

    def cases(size: Size) -> Iterator[Case]:
        every = folder_cases(options.folder, size) if options.folder else own_cases(size)
        return (case for case in every if not options.names or case.name in options.names)

    try:
        samples = list(cases(lambda power: _SAMPLE_ITEMS))
    except FileNotFoundError as error:
        parser.error(f"{error.filename} is missing; see --help for what a folder holds")
    if unknown := set(options.names) - {case.name for case in samples}:
        parser.error(f"no shape is called {min(unknown)!r}; give no name to run all")
    with empty_cache():
        if options.device == "cpu":
            from benchmarks.shapes import on_cpu

            on_cpu.compare(cases(lambda power: 2**power // _SHARE_FOR_THE_CPU), cases(lambda power: 2**power))
        else:
            from benchmarks.shapes import on_gpu

            on_gpu.compare(
                samples, cases(lambda power: 2**power), options.every_kind, not options.no_numba_cuda
            )


if __name__ == "__main__":
    main()
